//! The vectors that every processor of the target has, through `wide`: SSE2 or NEON.

use bytemuck::cast;
use wide::{f32x4, i16x8, i32x4};

use super::Isa;

/// Adding it rounds a small float to a whole number, which is then the sum's last bits.
const ROUNDER: f32 = 12_582_912.0;

#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Isa for Portable {
    type Ints = i32x4;
    type Floats = f32x4;
    const LANES: usize = 4;
    const TILE: (usize, usize) = (4, 2);

    #[inline(never)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn splat(self, value: i32) -> i32x4 {
        i32x4::splat(value)
    }

    #[inline(always)]
    fn dot(self, sum: i32x4, levels: i32x4, weights: i32x4) -> i32x4 {
        let (levels, weights, byte): (i16x8, i16x8, _) = (cast(levels), cast(weights), i16x8::splat(0xFF));
        sum + (levels & byte).dot((weights << 8) >> 8) + ((levels >> 8i32) & byte).dot(weights >> 8)
    }

    #[inline(always)]
    fn tap(self, sum: i32x4, level: i32x4, weight: i32x4) -> i32x4 {
        sum + cast::<_, i16x8>(level).dot(cast(weight))
    }

    #[inline(always)]
    fn to_floats(self, ints: i32x4) -> f32x4 {
        ints.round_float()
    }

    #[inline(always)]
    fn splat_float(self, value: f32) -> f32x4 {
        f32x4::splat(value)
    }

    #[inline(always)]
    fn mul(self, a: f32x4, b: f32x4) -> f32x4 {
        a * b
    }

    #[inline(always)]
    fn mul_add(self, a: f32x4, b: f32x4, c: f32x4) -> f32x4 {
        a.mul_add(b, c)
    }

    #[inline(always)]
    fn max(self, a: f32x4, b: f32x4) -> f32x4 {
        a.simd_gt(b).select(a, b)
    }

    #[inline(always)]
    fn min(self, a: f32x4, b: f32x4) -> f32x4 {
        b.simd_gt(a).select(a, b)
    }

    #[inline(always)]
    unsafe fn widen(self, bytes: *const u8) -> i32x4 {
        // SAFETY: the caller has four bytes there.
        unsafe { bytes.cast::<[u8; 4]>().read() }.map(i32::from).into()
    }

    #[inline(always)]
    unsafe fn narrow(self, levels: f32x4, bytes: *mut u8) {
        let levels = cast::<_, [u32; 4]>(levels + ROUNDER).map(|bits| bits as u8);
        // SAFETY: as for `widen`.
        unsafe { bytes.cast::<[u8; 4]>().write(levels) }
    }
}

#[cfg(test)]
pub(crate) use twin::Twin;

#[cfg(test)]
mod twin {
    use std::array::from_fn;

    use super::Isa;

    /// Another instruction set's lanes, tiles and arithmetic in plain code, so that any machine can test those.
    #[derive(Clone, Copy)]
    pub(crate) struct Twin<const LANES: usize, const VECTORS: usize, const BIAS: i32>;

    impl<const LANES: usize, const VECTORS: usize, const BIAS: i32> Isa for Twin<LANES, VECTORS, BIAS> {
        type Ints = [i32; LANES];
        type Floats = [f32; LANES];
        const LANES: usize = LANES;
        const TILE: (usize, usize) = (6, VECTORS);
        const LEVEL_BIAS: i32 = BIAS;

        fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
            kernel()
        }

        fn splat(self, value: i32) -> Self::Ints {
            [value; LANES]
        }

        #[inline(never)]
        fn dot(self, sum: Self::Ints, levels: Self::Ints, weights: Self::Ints) -> Self::Ints {
            from_fn(|at| {
                let pairs = levels[at].to_ne_bytes().into_iter().zip(weights[at].to_ne_bytes());
                pairs.fold(sum[at], |sum, (a, b)| sum.wrapping_add((i32::from(a) - BIAS) * i32::from(b as i8)))
            })
        }

        #[inline(never)]
        fn tap(self, sum: Self::Ints, level: Self::Ints, weight: Self::Ints) -> Self::Ints {
            from_fn(|at| sum[at] + level[at] * i32::from(weight[at] as i16))
        }

        fn to_floats(self, ints: Self::Ints) -> Self::Floats {
            ints.map(|it| it as f32)
        }

        fn splat_float(self, value: f32) -> Self::Floats {
            [value; LANES]
        }

        fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
            from_fn(|at| a[at] * b[at])
        }

        #[inline(never)]
        fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
            from_fn(|at| a[at].mul_add(b[at], c[at]))
        }

        fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
            from_fn(|at| if a[at] > b[at] { a[at] } else { b[at] })
        }

        fn min(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
            from_fn(|at| if a[at] < b[at] { a[at] } else { b[at] })
        }

        unsafe fn widen(self, bytes: *const u8) -> Self::Ints {
            // SAFETY: the caller has a byte for each lane there.
            unsafe { bytes.cast::<[u8; LANES]>().read() }.map(i32::from)
        }

        #[inline(never)]
        unsafe fn narrow(self, levels: Self::Floats, bytes: *mut u8) {
            // SAFETY: as for `widen`.
            unsafe { bytes.cast::<[u8; LANES]>().write(levels.map(|it| it.round_ties_even() as u8)) }
        }
    }
}
