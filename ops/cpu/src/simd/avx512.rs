use std::arch::x86_64::*;
use std::mem::transmute;

use super::{PairKernel, Pairs, Simd, intrinsics};

/// AVX-512F, and for the kernels on pairs perhaps AVX-512 BF16 too.
#[derive(Clone, Copy)]
pub(crate) struct Avx512<const BF16: bool = false>(());

impl Avx512 {
    pub(crate) fn with_bf16(self) -> Option<Avx512<true>> {
        (is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512bf16")).then_some(Avx512(()))
    }

    pub(crate) fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx512f").then_some(Self(()))
    }
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl<const BF16: bool> Simd for Avx512<BF16> {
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
        #[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
        #[inline(never)]
        fn with_bf16<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves that the processor has these.
        unsafe { if const { BF16 } { with_bf16(kernel) } else { compiled(kernel) } }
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
        fn div(a, b) = _mm512_div_ps(a, b);
        fn sqrt(a) = _mm512_sqrt_ps(a);
        fn estimate_inverse_sqrt(a) = _mm512_rsqrt14_ps(a);
        fn to_exponent(bits) = _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(bits)));
        fn mul_add(a, b, c) = _mm512_fmadd_ps(a, b, c);
        fn max(a, b) = _mm512_max_ps(a, b);
        fn min(a, b) = _mm512_min_ps(a, b);
        fn if_greater(a, b, then, otherwise) = _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_GT_OQ>(a, b), otherwise, then);
        fn if_equal(a, b, then, otherwise) = _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b), otherwise, then);
    }

    #[inline(always)]
    fn flush(self, x: __m512, least: f32) -> __m512 {
        // SAFETY: `self` proves the instructions.
        unsafe { _mm512_maskz_mov_ps(_mm512_cmp_ps_mask::<_CMP_NLT_UQ>(_mm512_abs_ps(x), self.splat(least)), x) }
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

    fn with_pairs(self, kernel: impl PairKernel<f32>) {
        match Avx512(()).with_bf16() {
            Some(native) => kernel.run(native),
            None => kernel.run(Avx512::<false>(())),
        }
    }
}

impl Pairs for Avx512<false> {
    #[inline(always)]
    fn half<const HIGH: bool>(self, pairs: __m512) -> __m512 {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let bits = _mm512_castps_si512(pairs);
            _mm512_castsi512_ps(match HIGH {
                true => _mm512_and_si512(bits, _mm512_set1_epi32(-1 << 16)),
                false => _mm512_slli_epi32::<16>(bits),
            })
        }
    }
}

impl Avx512<true> {
    /// The 32 values as bfloat16, in their order.
    #[inline(always)]
    fn rounded(self, first: __m512, second: __m512) -> __m512 {
        // SAFETY: `self` proves the instructions, and both types are any 512 bits.
        unsafe { transmute::<__m512bh, __m512>(_mm512_cvtne2ps_pbh(second, first)) }
    }
}

impl Pairs for Avx512<true> {
    const IS_NATIVE: bool = true;

    #[inline(always)]
    fn half<const HIGH: bool>(self, pairs: __m512) -> __m512 {
        Avx512::<false>(()).half::<HIGH>(pairs)
    }

    intrinsics! {
        fn dot(a, b, sum) = _mm512_dpbf16_ps(sum, transmute::<__m512, __m512bh>(a), transmute::<__m512, __m512bh>(b));
    }

    #[inline(always)]
    fn pair(self, low: __m512, high: __m512) -> __m512 {
        // SAFETY: `self` proves the instructions.
        unsafe {
            // Lane `i` takes halves `i` and `16 + i`.
            let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            let order =
                _mm512_add_epi32(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x1_0001)), _mm512_set1_epi32(16 << 16));
            _mm512_castsi512_ps(_mm512_permutexvar_epi16(order, _mm512_castps_si512(self.rounded(low, high))))
        }
    }

    #[inline(always)]
    fn narrow(self, values: &[f32], pairs: &mut [f32]) {
        let ((whole, rest), pairs) = (values.as_chunks::<32>(), &mut pairs[..values.len().div_ceil(2)]);
        for (values, pairs) in whole.iter().zip(pairs.as_chunks_mut::<16>().0) {
            self.store(self.rounded(self.load(values), self.load(&values[16..])), pairs);
        }
        if !rest.is_empty() {
            let (first, second) = rest.split_at(rest.len().min(16));
            self.store(self.rounded(self.load(first), self.load(second)), &mut pairs[16 * whole.len()..]);
        }
    }
}
