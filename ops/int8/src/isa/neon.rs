//! NEON with its dot product, which takes signed bytes on both sides. All else is the portable code.

use std::arch::aarch64::int32x4_t;
use std::arch::asm;

use bytemuck::cast;
use wide::{f32x4, i32x4};

use super::{Isa, Portable};

#[derive(Clone, Copy)]
pub(crate) struct NeonDot(());

impl NeonDot {
    pub(crate) fn detect() -> Option<&'static Self> {
        std::arch::is_aarch64_feature_detected!("dotprod").then_some(&Self(()))
    }
}

/// The intrinsic is not stable yet.
#[target_feature(enable = "dotprod")]
#[inline]
fn signed_dot(mut sum: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: it only computes in registers.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sum, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}

impl Isa for NeonDot {
    type Ints = i32x4;
    type Floats = f32x4;
    const LANES: usize = 4;
    const TILE: (usize, usize) = (6, 4);
    const LEVEL_BIAS: i32 = 128;

    #[inline(always)]
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "dotprod")]
        #[inline(never)]
        fn compiled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves that the processor has it.
        unsafe { compiled(kernel) }
    }

    #[inline(always)]
    fn dot(self, sum: i32x4, levels: i32x4, weights: i32x4) -> i32x4 {
        let signed = levels ^ i32x4::splat(0x8080_8080u32.cast_signed());
        // SAFETY: `self` proves the instruction.
        cast(unsafe { signed_dot(cast(sum), cast(signed), cast(weights)) })
    }

    #[inline(always)]
    fn splat(self, value: i32) -> i32x4 {
        Portable.splat(value)
    }

    #[inline(always)]
    fn tap(self, sum: i32x4, level: i32x4, weight: i32x4) -> i32x4 {
        Portable.tap(sum, level, weight)
    }

    #[inline(always)]
    fn to_floats(self, ints: i32x4) -> f32x4 {
        Portable.to_floats(ints)
    }

    #[inline(always)]
    fn splat_float(self, value: f32) -> f32x4 {
        Portable.splat_float(value)
    }

    #[inline(always)]
    fn mul(self, a: f32x4, b: f32x4) -> f32x4 {
        Portable.mul(a, b)
    }

    #[inline(always)]
    fn mul_add(self, a: f32x4, b: f32x4, c: f32x4) -> f32x4 {
        Portable.mul_add(a, b, c)
    }

    #[inline(always)]
    fn max(self, a: f32x4, b: f32x4) -> f32x4 {
        Portable.max(a, b)
    }

    #[inline(always)]
    fn min(self, a: f32x4, b: f32x4) -> f32x4 {
        Portable.min(a, b)
    }

    #[inline(always)]
    unsafe fn widen(self, bytes: *const u8) -> i32x4 {
        // SAFETY: the caller's promise is the same.
        unsafe { Portable.widen(bytes) }
    }

    #[inline(always)]
    unsafe fn narrow(self, levels: f32x4, bytes: *mut u8) {
        // SAFETY: the caller's promise is the same.
        unsafe { Portable.narrow(levels, bytes) }
    }
}
