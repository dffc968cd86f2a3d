use std::arch::x86_64::*;

use super::{Simd, intrinsics};

#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(crate) fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx512f").then_some(Self(()))
    }
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl Simd for Avx512 {
    type T = f32;
    type V = __m512;
    const LANES: usize = 16;
    const TILE_VECTORS: usize = 4;

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f")]
        #[inline(never)]
        fn compiled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves that the processor has AVX-512F.
        unsafe { compiled(kernel) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> __m512 {
        // SAFETY: `self` proves the instructions.
        unsafe { _mm512_set1_ps(value) }
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> __m512 {
        // SAFETY: `self` proves the instructions, and the mask leaves out the lanes past the slice's end.
        unsafe {
            match values.len() {
                16.. => _mm512_loadu_ps(values.as_ptr()),
                len => _mm512_maskz_loadu_ps(first_lanes(len), values.as_ptr()),
            }
        }
    }

    #[inline(always)]
    fn store(self, vector: __m512, values: &mut [f32]) {
        // SAFETY: as for `load`.
        unsafe {
            match values.len() {
                16.. => _mm512_storeu_ps(values.as_mut_ptr(), vector),
                len => _mm512_mask_storeu_ps(values.as_mut_ptr(), first_lanes(len), vector),
            }
        }
    }

    #[inline(always)]
    unsafe fn stream(self, vector: __m512, values: &mut [f32]) {
        if values.len() >= 16 && values.as_ptr().cast::<__m512>().is_aligned() {
            // SAFETY: `self` proves the instructions, the place is whole and aligned, and the caller will wait for it.
            unsafe { _mm512_stream_ps(values.as_mut_ptr(), vector) }
        } else {
            self.store(vector, values);
        }
    }

    intrinsics! {
        fn add(a, b) = _mm512_add_ps(a, b);
        fn sub(a, b) = _mm512_sub_ps(a, b);
        fn mul(a, b) = _mm512_mul_ps(a, b);
        fn mul_add(a, b, c) = _mm512_fmadd_ps(a, b, c);
        fn max(a, b) = _mm512_max_ps(a, b);
        fn min(a, b) = _mm512_min_ps(a, b);
        fn if_greater(a, b, then, otherwise) = _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_GT_OQ>(a, b), otherwise, then);
        fn if_equal(a, b, then, otherwise) = _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b), otherwise, then);
    }

    #[inline(always)]
    fn interleave(self, a: __m512, b: __m512) -> (__m512, __m512) {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            (_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b))
        }
    }
}
