//! The vectors that every processor of the target has, through `wide`: SSE2 or NEON.

use wide::{f32x4, f64x2};

use super::{PairKernel, Pairs, Simd};

const IS_NEON: bool = cfg!(target_arch = "aarch64");
/// NEON has 32 vector registers and SSE2 has 16.
const NATIVE_TILE_VECTORS: usize = if IS_NEON { 4 } else { 2 };

/// Kept out of line: ragged ends are rare, and would double the size of every kernel.
#[inline(never)]
fn copy_ragged<T: Copy>(from: &[T], to: &mut [T]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
}

macro_rules! portable {
    ($(#[$doc:meta])* $name:ident, $element:ty, $vector:ty, $lanes:literal, $tile:expr, $by_lane:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(crate) struct $name;

        impl Simd for $name {
            type T = $element;
            type V = $vector;
            const LANES: usize = $lanes;
            const TILE_VECTORS: usize = $tile;
            const MULTIPLIES_BY_LANE: bool = $by_lane;

            #[inline(never)]
            fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
                kernel()
            }

            #[inline(always)]
            fn splat(self, value: $element) -> $vector {
                <$vector>::splat(value)
            }

            #[inline(always)]
            fn load(self, values: &[$element]) -> $vector {
                if let Some(whole) = values.first_chunk::<$lanes>() {
                    return <$vector>::from(*whole);
                }
                let mut lanes = [0.0; $lanes];
                copy_ragged(values, &mut lanes);
                <$vector>::from(lanes)
            }

            #[inline(always)]
            fn store(self, vector: $vector, values: &mut [$element]) {
                match values.first_chunk_mut::<$lanes>() {
                    Some(whole) => *whole = vector.to_array(),
                    None => copy_ragged(&vector.to_array(), values),
                }
            }

            #[inline(always)]
            fn add(self, a: $vector, b: $vector) -> $vector {
                a + b
            }

            #[inline(always)]
            fn sub(self, a: $vector, b: $vector) -> $vector {
                a - b
            }

            #[inline(always)]
            fn mul(self, a: $vector, b: $vector) -> $vector {
                a * b
            }

            #[inline(always)]
            fn div(self, a: $vector, b: $vector) -> $vector {
                a / b
            }

            #[inline(always)]
            fn sqrt(self, a: $vector) -> $vector {
                a.sqrt()
            }

            #[inline(always)]
            fn mul_add(self, a: $vector, b: $vector, c: $vector) -> $vector {
                a.mul_add(b, c)
            }

            #[inline(always)]
            fn if_greater(self, a: $vector, b: $vector, then: $vector, otherwise: $vector) -> $vector {
                a.simd_gt(b).select(then, otherwise)
            }

            #[inline(always)]
            fn if_equal(self, a: $vector, b: $vector, then: $vector, otherwise: $vector) -> $vector {
                a.simd_eq(b).select(then, otherwise)
            }

            #[inline(always)]
            fn interleave(self, a: $vector, b: $vector) -> ($vector, $vector) {
                let (a, b) = (a.to_array(), b.to_array());
                let (mut low, mut high) = (a, b);
                for lane in 0..$lanes / 2 {
                    (low[2 * lane], low[2 * lane + 1]) = (a[lane], b[lane]);
                    (high[2 * lane], high[2 * lane + 1]) = (a[lane + $lanes / 2], b[lane + $lanes / 2]);
                }
                (low.into(), high.into())
            }

            fn with_pairs(self, kernel: impl PairKernel<$element>) {
                if const { size_of::<$element>() == 4 } { kernel.run(self) } else { unreachable!("pairs are for f32") }
            }
        }

        impl Pairs for $name {
            const IS_NATIVE: bool = $lanes == 16;
        }
    };
}

portable!(Portable, f32, f32x4, 4, NATIVE_TILE_VECTORS, IS_NEON);
portable!(PortableF64, f64, f64x2, 2, NATIVE_TILE_VECTORS, IS_NEON);
#[cfg(all(test, target_arch = "x86_64"))]
portable!(
    /// AVX-512's lanes and tiles, and its products of pairs, so that they can be tested on a machine without it.
    Portable16, f32, wide::f32x16, 16, 4, false
);
#[cfg(test)]
portable!(
    /// NEON's, likewise.
    LikeNeon, f32, f32x4, 4, 4, true
);
