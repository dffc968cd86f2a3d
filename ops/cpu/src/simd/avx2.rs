use std::arch::x86_64::*;

use super::{MAX_LANES, PairKernel, Pairs, Simd, intrinsics};

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }

    #[inline(always)]
    fn first_lanes(self, count: usize) -> __m256i {
        // SAFETY: `self` proves the instructions.
        unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) }
    }
}

impl Simd for Avx2 {
    type T = f32;
    type V = __m256;
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 2;

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        #[inline(never)]
        fn compiled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves that the processor has AVX2 and FMA.
        unsafe { compiled(kernel) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> __m256 {
        // SAFETY: `self` proves the instructions.
        unsafe { _mm256_set1_ps(value) }
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> __m256 {
        // SAFETY: `self` proves the instructions, and the mask leaves out the lanes past the slice's end.
        unsafe {
            match values.len() {
                8.. => _mm256_loadu_ps(values.as_ptr()),
                len => _mm256_maskload_ps(values.as_ptr(), self.first_lanes(len)),
            }
        }
    }

    #[inline(always)]
    fn store(self, vector: __m256, values: &mut [f32]) {
        // SAFETY: as for `load`.
        unsafe {
            match values.len() {
                8.. => _mm256_storeu_ps(values.as_mut_ptr(), vector),
                len => _mm256_maskstore_ps(values.as_mut_ptr(), self.first_lanes(len), vector),
            }
        }
    }

    #[inline(always)]
    unsafe fn stream(self, vector: __m256, values: &mut [f32]) {
        if values.len() >= 8 && values.as_ptr().cast::<__m256>().is_aligned() {
            // SAFETY: `self` proves the instructions, the place is whole and aligned, and the caller will wait for it.
            unsafe { _mm256_stream_ps(values.as_mut_ptr(), vector) }
        } else {
            self.store(vector, values);
        }
    }

    intrinsics! {
        fn add(a, b) = _mm256_add_ps(a, b);
        fn sub(a, b) = _mm256_sub_ps(a, b);
        fn mul(a, b) = _mm256_mul_ps(a, b);
        fn div(a, b) = _mm256_div_ps(a, b);
        fn sqrt(a) = _mm256_sqrt_ps(a);
        fn estimate_inverse_sqrt(a) = _mm256_rsqrt_ps(a);
        fn to_exponent(bits) = _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(bits)));
        fn mul_add(a, b, c) = _mm256_fmadd_ps(a, b, c);
        fn max(a, b) = _mm256_max_ps(a, b);
        fn min(a, b) = _mm256_min_ps(a, b);
        fn if_greater(a, b, then, otherwise) = _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<_CMP_GT_OQ>(a, b));
        fn if_equal(a, b, then, otherwise) = _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b));
    }

    #[inline(always)]
    fn interleave(self, a: __m256, b: __m256) -> (__m256, __m256) {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            (_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high))
        }
    }

    /// Only the last of its three rounds crosses the vectors' halves, where each `interleave` would.
    #[inline(always)]
    fn transpose_square(self, block: &mut [__m256; MAX_LANES]) {
        // SAFETY: `self` proves the instructions.
        unsafe {
            for _ in 0..2 {
                let before = *block;
                for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
                    block[to] = _mm256_unpacklo_ps(before[from], before[from + 2]);
                    block[to + 1] = _mm256_unpackhi_ps(before[from], before[from + 2]);
                }
            }
            for at in 0..4 {
                let (low, high) = (block[at], block[at + 4]);
                block[at] = _mm256_permute2f128_ps::<0x20>(low, high);
                block[at + 4] = _mm256_permute2f128_ps::<0x31>(low, high);
            }
        }
    }

    #[inline(always)]
    fn flush(self, x: __m256, least: f32) -> __m256 {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let size = _mm256_andnot_ps(self.splat(-0.0), x);
            _mm256_andnot_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(size, self.splat(least)), x)
        }
    }

    fn with_pairs(self, kernel: impl PairKernel<f32>) {
        kernel.run(self);
    }
}

/// Keeps the compiler from halving a pair before its broadcast, which then could not be a part of the load.
#[target_feature(enable = "avx")]
#[inline]
fn opaque(mut vector: __m256) -> __m256 {
    // SAFETY: it has no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) vector, options(pure, nomem, nostack, preserves_flags)) };
    vector
}

impl Pairs for Avx2 {
    #[inline(always)]
    fn half<const HIGH: bool>(self, pairs: __m256) -> __m256 {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let pairs = opaque(pairs);
            match HIGH {
                true => _mm256_and_ps(pairs, _mm256_castsi256_ps(_mm256_set1_epi32(-1 << 16))),
                false => _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_castps_si256(pairs))),
            }
        }
    }
}
