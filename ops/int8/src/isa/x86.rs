use std::arch::x86_64::*;

use mxrs_engine::fork::Lazy;

use super::Isa;

/// Defines methods that each are one expression of intrinsics.
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $result {
            // SAFETY: `self` proves that the processor has these instructions, and they touch no memory.
            unsafe { $body }
        }
    )*};
}

/// AVX2 and FMA, with or without AVX-VNNI. Short sums are for a processor that [has one multiplier](has_one_multiplier).
#[derive(Clone, Copy)]
pub(crate) struct Avx2<const VNNI: bool, const SHORT_SUMS: bool = false>(());

/// Whether only one of the vector units multiplies integers, as in AMD's cores up to Zen 2.
pub(crate) fn has_one_multiplier() -> bool {
    const ZEN_3: u32 = 0x19;
    // A virtual machine takes microseconds to answer.
    static ANSWER: Lazy<bool> = Lazy::new(|| {
        let (vendor, version) = (__cpuid(0).ebx.to_le_bytes(), __cpuid(1).eax);
        let family = ((version >> 8) & 0xF) + ((version >> 20) & 0xFF);
        matches!(&vendor, b"Auth" | b"Hygo") && family < ZEN_3
    });
    *ANSWER
}

impl<const VNNI: bool, const SHORT_SUMS: bool> Avx2<VNNI, SHORT_SUMS> {
    pub(crate) fn detect() -> Option<&'static Self> {
        let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        (has_avx2 && (!VNNI || is_x86_feature_detected!("avxvnni"))).then_some(&Self(()))
    }
}

impl<const VNNI: bool, const SHORT_SUMS: bool> Isa for Avx2<VNNI, SHORT_SUMS> {
    type Ints = __m256i;
    type Floats = __m256;
    const LANES: usize = 8;
    // Without VNNI a sum is ready again after one cycle, and the products need registers of their own.
    const TILE: (usize, usize) = (if VNNI { 6 } else { 4 }, 2);
    const SUMS_PAIRS: bool = !VNNI;
    // So many lower bytes sum to less than 2^15.
    const SHORT_STEPS: Option<usize> = if SHORT_SUMS { Some(128) } else { None };

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        #[inline(never)]
        fn plain<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "avx2,fma,avxvnni")]
        #[inline(never)]
        fn with_vnni<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves that the processor has these.
        unsafe { if const { VNNI } { with_vnni(kernel) } else { plain(kernel) } }
    }

    intrinsics! {
        fn splat(value: i32) -> __m256i = _mm256_set1_epi32(value);
        fn dot(sum: __m256i, levels: __m256i, weights: __m256i) -> __m256i = match VNNI {
            true => _mm256_dpbusd_avx_epi32(sum, levels, weights),
            false if SHORT_SUMS => in_place::dot(sum, levels, weights),
            false => _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_maddubs_epi16(levels, weights), _mm256_set1_epi16(1))),
        };
        fn dot_short(short: [__m256i; 2], levels: __m256i, weights: __m256i) -> [__m256i; 2] =
            in_place::dot_short(short, levels, weights);
        fn add_short(sum: __m256i, short: [__m256i; 2]) -> __m256i = {
            let [wrapped, upper] = short;
            let lower = _mm256_madd_epi16(_mm256_sub_epi16(wrapped, _mm256_slli_epi16::<8>(upper)), _mm256_set1_epi16(1));
            _mm256_add_epi32(_mm256_add_epi32(sum, lower), _mm256_madd_epi16(upper, _mm256_set1_epi16(256)))
        };
        fn tap(sum: __m256i, level: __m256i, weight: __m256i) -> __m256i = match VNNI {
            true => _mm256_dpwssd_avx_epi32(sum, level, weight),
            false => _mm256_add_epi32(sum, _mm256_madd_epi16(level, weight)),
        };
        fn to_floats(ints: __m256i) -> __m256 = _mm256_cvtepi32_ps(ints);
        fn splat_float(value: f32) -> __m256 = _mm256_set1_ps(value);
        fn mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        fn max(a: __m256, b: __m256) -> __m256 = _mm256_max_ps(a, b);
        fn min(a: __m256, b: __m256) -> __m256 = _mm256_min_ps(a, b);
    }

    #[inline(always)]
    unsafe fn widen(self, bytes: *const u8) -> __m256i {
        // SAFETY: `self` proves the instructions, and the caller has eight bytes there.
        unsafe { _mm256_cvtepu8_epi32(_mm_loadl_epi64(bytes.cast())) }
    }

    #[inline(always)]
    unsafe fn narrow(self, levels: __m256, bytes: *mut u8) {
        // SAFETY: as for `widen`.
        unsafe {
            let ints = _mm256_cvtps_epi32(levels);
            let shorts = _mm_packs_epi32(_mm256_castsi256_si128(ints), _mm256_extracti128_si256::<1>(ints));
            _mm_storel_epi64(bytes.cast(), _mm_packus_epi16(shorts, shorts));
        }
    }

    #[inline(always)]
    unsafe fn narrow_two(self, [a, b]: [__m256; 2], bytes: *mut u8) {
        // SAFETY: `self` proves the instructions, and the caller has 16 bytes there.
        unsafe {
            let shorts = _mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b));
            let mixed = _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256::<1>(shorts));
            _mm_storeu_si128(bytes.cast(), _mm_shuffle_epi32::<0b11_01_10_00>(mixed));
        }
    }

    #[inline(always)]
    unsafe fn narrow_four(self, [a, b, c, d]: [__m256; 4], bytes: *mut u8) {
        // SAFETY: `self` proves the instructions, and the caller has 32 bytes there.
        unsafe {
            let low = _mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b));
            let high = _mm256_packs_epi32(_mm256_cvtps_epi32(c), _mm256_cvtps_epi32(d));
            // Packing works within each 128 bits, which leaves groups of four in another order.
            let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
            _mm256_storeu_si256(bytes.cast(), _mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), order));
        }
    }
}

/// A tile with short sums takes all 16 registers. Given intrinsics, the compiler keeps some of its sums in memory.
mod in_place {
    use std::arch::asm;
    use std::arch::x86_64::__m256i;

    // SAFETY: any bits are a vector.
    static ONES: __m256i = unsafe { std::mem::transmute([1i16; 16]) };

    #[target_feature(enable = "avx2")]
    #[inline]
    pub(super) fn dot(mut sum: __m256i, levels: __m256i, weights: __m256i) -> __m256i {
        // SAFETY: it reads only its operands, and a constant.
        unsafe {
            asm!(
                "vpmaddubsw {pairs}, {levels}, {weights}",
                "vpmaddwd {pairs}, {pairs}, [{ones}]",
                "vpaddd {sum}, {sum}, {pairs}",
                sum = inout(ymm_reg) sum, pairs = out(ymm_reg) _, levels = in(ymm_reg) levels,
                weights = in(ymm_reg) weights, ones = in(reg) &ONES, options(readonly, nostack, preserves_flags),
            );
        }
        sum
    }

    /// The pairs' sum wraps at 16 bits, and the sum of their upper bytes tells how often.
    #[target_feature(enable = "avx2")]
    #[inline]
    pub(super) fn dot_short([mut wrapped, mut upper]: [__m256i; 2], levels: __m256i, weights: __m256i) -> [__m256i; 2] {
        // SAFETY: it reads only its operands.
        unsafe {
            asm!(
                "vpmaddubsw {pairs}, {levels}, {weights}",
                "vpaddw {wrapped}, {wrapped}, {pairs}",
                "vpsraw {pairs}, {pairs}, 8",
                "vpaddw {upper}, {upper}, {pairs}",
                wrapped = inout(ymm_reg) wrapped, upper = inout(ymm_reg) upper, pairs = out(ymm_reg) _,
                levels = in(ymm_reg) levels, weights = in(ymm_reg) weights, options(nomem, nostack, preserves_flags),
            );
        }
        [wrapped, upper]
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx512Vnni(());

impl Avx512Vnni {
    pub(crate) fn detect() -> Option<&'static Self> {
        let has_base = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
        (has_base && is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("avx512vnni"))
            .then_some(&Self(()))
    }
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl Isa for Avx512Vnni {
    type Ints = __m512i;
    type Floats = __m512;
    const LANES: usize = 16;
    const TILE: (usize, usize) = (6, 4);

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
        #[inline(never)]
        fn compiled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves that the processor has these.
        unsafe { compiled(kernel) }
    }

    intrinsics! {
        fn splat(value: i32) -> __m512i = _mm512_set1_epi32(value);
        fn dot(sum: __m512i, levels: __m512i, weights: __m512i) -> __m512i = _mm512_dpbusd_epi32(sum, levels, weights);
        fn tap(sum: __m512i, level: __m512i, weight: __m512i) -> __m512i = _mm512_dpwssd_epi32(sum, level, weight);
        fn to_floats(ints: __m512i) -> __m512 = _mm512_cvtepi32_ps(ints);
        fn splat_float(value: f32) -> __m512 = _mm512_set1_ps(value);
        fn mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        fn max(a: __m512, b: __m512) -> __m512 = _mm512_max_ps(a, b);
        fn min(a: __m512, b: __m512) -> __m512 = _mm512_min_ps(a, b);
        fn fold_lanes(all: [__m512; 3]) -> [f32; 3] =
            [_mm512_reduce_min_ps(all[0]), _mm512_reduce_max_ps(all[1]), _mm512_reduce_add_ps(all[2])];
    }

    #[inline(always)]
    unsafe fn widen(self, bytes: *const u8) -> __m512i {
        // SAFETY: `self` proves the instructions, and the caller has 16 bytes there.
        unsafe { _mm512_cvtepu8_epi32(_mm_loadu_si128(bytes.cast())) }
    }

    #[inline(always)]
    unsafe fn narrow(self, levels: __m512, bytes: *mut u8) {
        // SAFETY: as for `widen`.
        unsafe { _mm_storeu_si128(bytes.cast(), _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(levels))) }
    }

    #[inline(always)]
    unsafe fn widen_part(self, bytes: *const u8, lanes: usize) -> __m512i {
        // SAFETY: `self` proves the instructions, and the mask leaves out what the caller does not have.
        unsafe { _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(lanes), bytes.cast())) }
    }

    #[inline(always)]
    unsafe fn load_floats_part(self, floats: *const f32, lanes: usize) -> __m512 {
        // SAFETY: as for `widen_part`.
        unsafe { _mm512_maskz_loadu_ps(first_lanes(lanes), floats) }
    }

    #[inline(always)]
    unsafe fn narrow_part(self, levels: __m512, bytes: *mut u8, lanes: usize) {
        // SAFETY: as for `widen_part`.
        unsafe {
            _mm_mask_storeu_epi8(bytes.cast(), first_lanes(lanes), _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(levels)))
        }
    }

    #[inline(always)]
    unsafe fn store_floats_part(self, vector: __m512, floats: *mut f32, lanes: usize) {
        // SAFETY: as for `widen_part`.
        unsafe { _mm512_mask_storeu_ps(floats, first_lanes(lanes), vector) }
    }

    #[inline(always)]
    unsafe fn narrow_four(self, [a, b, c, d]: [__m512; 4], bytes: *mut u8) {
        // SAFETY: `self` proves the instructions, and the caller has 64 bytes there.
        unsafe {
            let low = _mm512_packs_epi32(_mm512_cvtps_epi32(a), _mm512_cvtps_epi32(b));
            let high = _mm512_packs_epi32(_mm512_cvtps_epi32(c), _mm512_cvtps_epi32(d));
            // Packing works within each 128 bits, which leaves groups of four in another order.
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            _mm512_storeu_si512(bytes.cast(), _mm512_permutexvar_epi32(order, _mm512_packus_epi16(low, high)));
        }
    }
}
