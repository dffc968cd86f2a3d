//! The small vector interface that every tuned kernel is written against, and the choice of its implementation.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod isa;
mod math;
mod pairs;
mod portable;

pub use isa::instruction_set;
pub(crate) use isa::{Isa, with_isa};
pub(crate) use math::{ABREAST, Vector, map_vectors, with_abreast};
pub(crate) use pairs::{PairKernel, Pairs};
#[cfg(test)]
pub(crate) use portable::LikeNeon;
#[cfg(all(test, target_arch = "x86_64"))]
pub(crate) use portable::Portable16;
pub(crate) use portable::{Portable, PortableF64};
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

use mxrs_base::epilogue::Clamp;
use mxrs_base::number::Float;

pub(crate) const MAX_LANES: usize = 16;

/// An instruction set. Holding a value proves that the processor has it.
///
/// The methods compile to single instructions only inside [`vectorize`](Self::vectorize), so every function and
/// closure between that call and them is `#[inline(always)]`.
pub(crate) trait Simd: Copy + Send + Sync + 'static {
    type T: Float;
    type V: Copy + Send + Sync;
    const LANES: usize;
    /// How many vectors wide the micro-kernel's tile is.
    const TILE_VECTORS: usize;
    /// Whether a product can take one factor from any lane of a register, as with NEON. Others take it from memory.
    const MULTIPLIES_BY_LANE: bool = false;
    /// How many columns a panel of a packed matrix has.
    const PANEL: usize = Self::LANES * Self::TILE_VECTORS;

    /// Calls `kernel` in a function that is compiled for this instruction set.
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R;
    fn splat(self, value: Self::T) -> Self::V;
    /// The first lanes of `values`, and zeros past its end.
    fn load(self, values: &[Self::T]) -> Self::V;
    /// Writes as many lanes as `values` has room for.
    fn store(self, vector: Self::V, values: &mut [Self::T]);
    fn add(self, a: Self::V, b: Self::V) -> Self::V;
    fn sub(self, a: Self::V, b: Self::V) -> Self::V;
    fn mul(self, a: Self::V, b: Self::V) -> Self::V;
    fn div(self, a: Self::V, b: Self::V) -> Self::V;
    fn sqrt(self, a: Self::V) -> Self::V;
    /// `a * b + c`
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    /// `then` where `a > b`, else `otherwise`.
    fn if_greater(self, a: Self::V, b: Self::V, then: Self::V, otherwise: Self::V) -> Self::V;
    /// `then` where `a == b`, else `otherwise`.
    fn if_equal(self, a: Self::V, b: Self::V, then: Self::V, otherwise: Self::V) -> Self::V;
    /// `a0 b0 a1 b1 ...`, as two vectors.
    fn interleave(self, a: Self::V, b: Self::V) -> (Self::V, Self::V);

    /// Runs a kernel on pairs of bfloat16, with the best that this processor has for those.
    fn with_pairs(self, kernel: impl PairKernel<Self::T>);

    /// As [`store`](Self::store), but past the cache if it can, which saves reading what is overwritten.
    ///
    /// # Safety
    /// This thread calls [`finish_streaming`] before anything else uses `values`.
    #[inline(always)]
    unsafe fn stream(self, vector: Self::V, values: &mut [Self::T]) {
        self.store(vector, values);
    }

    /// `1 / sqrt(a)` for a normal number, to at least 11 bits.
    #[inline(always)]
    fn estimate_inverse_sqrt(self, a: Self::V) -> Self::V {
        self.div(self.splat(num_traits::one()), self.sqrt(a))
    }

    /// Transposes the square of a block's first `LANES` vectors.
    #[inline(always)]
    fn transpose_square(self, block: &mut [Self::V; MAX_LANES]) {
        // A perfect shuffle, log2(lanes) times over, is a transposition.
        for _ in 0..Self::LANES.ilog2() {
            let before = *block;
            for at in 0..Self::LANES / 2 {
                (block[2 * at], block[2 * at + 1]) = self.interleave(before[at], before[at + Self::LANES / 2]);
            }
        }
    }

    /// The fold of all lanes, by halves, in each of them.
    #[inline(always)]
    fn fold_lanes(self, mut vector: Self::V, fold: impl Fn(Self, Self::V, Self::V) -> Self::V) -> Self::V {
        for _ in 0..Self::LANES.ilog2() {
            let (low, high) = self.interleave(vector, vector);
            vector = fold(self, low, high);
        }
        vector
    }

    /// One lane of `vector` in all of them.
    #[inline(always)]
    fn splat_lane(self, vector: Self::V, lane: usize) -> Self::V {
        self.splat(self.lanes(vector)[lane])
    }

    /// `b` if either is a NaN.
    #[inline(always)]
    fn max(self, a: Self::V, b: Self::V) -> Self::V {
        self.if_greater(a, b, a, b)
    }

    /// `b` if either is a NaN.
    #[inline(always)]
    fn min(self, a: Self::V, b: Self::V) -> Self::V {
        self.if_greater(b, a, a, b)
    }

    #[inline(always)]
    fn splat_clamp(self, Clamp { low, high, drops_nan }: Clamp<Self::T>) -> Clamp<Self::V> {
        Clamp { low: self.splat(low), high: self.splat(high), drops_nan }
    }

    #[inline(always)]
    fn clamp(self, x: Self::V, Clamp { low, high, drops_nan }: Clamp<Self::V>) -> Self::V {
        self.min(high, if drops_nan { self.max(x, low) } else { self.max(low, x) })
    }

    /// Shifts the bits of each f32 left by 23, into its exponent.
    #[inline(always)]
    fn to_exponent(self, bits: Self::V) -> Self::V {
        let mut lanes = self.lanes(bits);
        bytemuck::cast_slice_mut::<_, u32>(&mut lanes)[..Self::LANES].iter_mut().for_each(|lane| *lane <<= 23);
        self.load(&lanes)
    }

    #[inline(always)]
    fn zero(self) -> Self::V {
        self.splat(Self::T::default())
    }

    /// Zeroes what is nearer to zero than `least`.
    #[inline(always)]
    fn flush(self, x: Self::V, least: Self::T) -> Self::V {
        let if_below = self.if_greater(x, self.splat(-least), self.zero(), x);
        self.if_greater(self.splat(least), x, if_below, x)
    }

    #[inline(always)]
    fn lanes(self, vector: Self::V) -> [Self::T; MAX_LANES] {
        let mut lanes = [Self::T::default(); MAX_LANES];
        self.store(vector, &mut lanes);
        lanes
    }
}

/// Calls `body(start, lanes)` for each vector's worth of `0..len`. Whole vectors get a constant `lanes`.
#[inline(always)]
pub(crate) fn for_vectors<S: Simd>(len: usize, mut body: impl FnMut(usize, usize)) {
    for vector in 0..len / S::LANES {
        body(vector * S::LANES, S::LANES);
    }
    let rest = len % S::LANES;
    if rest > 0 {
        body(len - rest, rest);
    }
}

/// Waits for what this thread has [streamed](Simd::stream).
#[inline(always)]
pub(crate) fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Hints that a cache line will be needed: soon (`NEAR`, into L1), or later (into L2).
#[inline(always)]
pub fn prefetch<const NEAR: bool>(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if NEAR { _mm_prefetch::<_MM_HINT_T0>(address.cast()) } else { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        use std::arch::asm;
        match NEAR {
            true => asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)),
            false => asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)),
        }
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Eight values: `$body` for each index below the constant `$len`, and `$rest` after that.
///
/// The compiler does not unroll a loop with a large body, and then keeps the vectors that it indexes in memory.
macro_rules! unrolled {
    ($index:ident < $len:expr => $body:expr, $rest:expr) => {
        unrolled!($index < $len => $body, $rest; 0 1 2 3 4 5 6 7)
    };
    ($index:ident < $len:expr => $body:expr, $rest:expr; $($value:literal)*) => {
        [$(if const { $value < $len } {
            const $index: usize = $value;
            $body
        } else {
            $rest
        }),*]
    };
}

pub(crate) use unrolled;

/// Defines methods that each are one intrinsic expression.
#[cfg(target_arch = "x86_64")]
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident),*) = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: Self::V),*) -> Self::V {
            // SAFETY: `self` proves that the processor has these instructions, and they touch no memory.
            unsafe { $body }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
use intrinsics;
