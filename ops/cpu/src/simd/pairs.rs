//! Two bfloat16 in each lane of 32 bits. They travel as f32, and nothing computes on them but these methods.

use bytemuck::{cast_slice, cast_slice_mut};
use mxrs_base::number::Float;

use super::{MAX_LANES, Simd};

const HIGH_HALF: u32 = 0xFFFF_0000;

/// An instruction set's work on pairs. Without instructions for them, each half is widened and multiplied by itself.
pub(crate) trait Pairs: Simd {
    /// Whether it has [`dot`](Self::dot).
    const IS_NATIVE: bool = false;

    /// The low or the high half of each lane, as f32.
    #[inline(always)]
    fn half<const HIGH: bool>(self, pairs: Self::V) -> Self::V {
        let mut lanes = self.lanes(pairs);
        bits_mut::<Self>(&mut lanes).iter_mut().for_each(|it| *it = if HIGH { *it & HIGH_HALF } else { *it << 16 });
        self.load(&lanes)
    }

    /// Adds both products of each lane to `sum`.
    #[inline(always)]
    fn dot(self, a: Self::V, b: Self::V, sum: Self::V) -> Self::V {
        let sum = self.mul_add(self.half::<true>(a), self.half::<true>(b), sum);
        self.mul_add(self.half::<false>(a), self.half::<false>(b), sum)
    }

    /// Rounds two vectors into the low and the high halves of one.
    #[inline(always)]
    fn pair(self, low: Self::V, high: Self::V) -> Self::V {
        let (mut low, mut high) = (self.lanes(low), self.lanes(high));
        for (low, high) in bits_mut::<Self>(&mut low).iter_mut().zip(bits_mut::<Self>(&mut high)) {
            *low = rounded(*low) >> 16 | rounded(*high) & HIGH_HALF;
        }
        self.load(&low)
    }

    /// Rounds `values` into half as many pairs of neighbours. One that is left over pairs with zero.
    #[inline(always)]
    fn narrow(self, values: &[Self::T], pairs: &mut [Self::T]) {
        let (halves, spare) = cast_slice_mut::<_, u16>(pairs).split_at_mut(values.len());
        halves.iter_mut().zip(cast_slice(values)).for_each(|(half, &bits)| *half = (rounded(bits) >> 16) as u16);
        spare.iter_mut().take(1).for_each(|half| *half = 0);
    }
}

/// A closure that is generic over the instruction set.
pub(crate) trait PairKernel<T: Float> {
    fn run<S: Pairs<T = T>>(self, s: S);
}

#[inline(always)]
fn bits_mut<S: Simd>(lanes: &mut [S::T; MAX_LANES]) -> &mut [u32] {
    &mut cast_slice_mut(lanes)[..S::LANES]
}

/// Bits whose high half is the nearest bfloat16, with ties to even.
#[inline(always)]
fn rounded(bits: u32) -> u32 {
    const QUIET: u32 = 1 << 22;
    if f32::from_bits(bits).is_nan() { bits | QUIET } else { bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) }
}
