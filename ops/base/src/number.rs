//! The element types that kernels compute in, and the macros that pick one from a `DType`.

use bytemuck::Pod;
use mxrs_storage::{Element, bf16, f16};

use super::elementary;

/// Integer arithmetic wraps, and division by zero gives zero: no value makes a kernel panic.
pub trait Number: Element + Pod {
    /// What long sums and products are kept in.
    type Wide: Number;

    fn from_f64(value: f64) -> Self;
    fn from_i64(value: i64) -> Self;
    fn as_f64(self) -> f64;
    fn as_i64(self) -> i64;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, other: Self) -> Self;

    /// `self`, or `bound` if that is larger. A NaN in `self` stays.
    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        if bound > self { bound } else { self }
    }

    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        if bound < self { bound } else { self }
    }

    #[inline(always)]
    fn is_not_a_number(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// The larger, or a NaN if either is one.
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if (self >= other) | self.is_not_a_number() { self } else { other }
    }

    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        if (self <= other) | self.is_not_a_number() { self } else { other }
    }

    /// One or zero.
    #[inline(always)]
    fn from_bool(value: bool) -> Self {
        if value { Self::from_i64(1) } else { Self::default() }
    }

    #[inline(always)]
    fn is_true(self) -> bool {
        self != Self::default()
    }

    /// Converts as C does: a value that a narrow integer type cannot hold wraps around.
    #[inline(always)]
    fn convert<U: Number>(self) -> U {
        if Self::DTYPE.is_float() && U::DTYPE.is_float() {
            U::from_f64(self.as_f64())
        } else {
            U::from_i64(self.as_i64())
        }
    }
}

/// f32 and f64. Kernels get f16 and bf16 as f32.
///
/// The functions declared here are vectorised for f32, unlike `exp`, `ln` and `tanh`.
pub trait Float: Number + num_traits::Float {
    fn fast_exp(self) -> Self;
    fn fast_log(self) -> Self;
    fn fast_tanh(self) -> Self;
    fn sigmoid(self) -> Self;
    fn fast_erf(self) -> Self;

    /// Zero in place of a denormal, which would cost a hundred cycles in each multiplication.
    #[inline(always)]
    fn flushed(self) -> Self {
        if self.abs() < Self::min_positive_value() { Self::zero() } else { self }
    }

    /// A power of two by which values are multiplied when their squares overflow. Long sums of any then fit.
    fn shrink() -> f64 {
        0.5f64.powi(if size_of::<Self>() == 4 { 72 } else { 576 })
    }
}

macro_rules! floats {
    ($($name:ident: $single:expr, $double:expr;)*) => {
        impl Float for f32 {
            $(#[inline(always)] fn $name(self) -> Self { $single(self) })*
        }

        #[allow(clippy::redundant_closure_call)]
        impl Float for f64 {
            $(#[inline(always)] fn $name(self) -> Self { $double(self) })*
        }
    };
}

floats! {
    fast_exp: elementary::exp, f64::exp;
    fast_log: elementary::log, f64::ln;
    fast_tanh: elementary::tanh, f64::tanh;
    sigmoid: elementary::sigmoid, |x: f64| 1.0 / (1.0 + (-x).exp());
    fast_erf: elementary::erf, libm::erf;
}

/// An array's bytes as its elements.
pub fn typed<T: Pod>(bytes: &[u8]) -> &[T] {
    // An empty slice need not be aligned.
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

pub fn typed_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}

/// Stores f64 results in their own type.
pub fn narrow<T: Number>(wide: &[f64], narrow: &mut [T]) {
    narrow.iter_mut().zip(wide).for_each(|(narrow, &wide)| *narrow = T::from_f64(wide));
}

macro_rules! numbers {
    ($($type:ty),* => $wide:ty: $plus:expr, $minus:expr, $times:expr, $over:expr, $from_f64:expr, $from_i64:expr, $to_f64:expr, $to_i64:expr) => {$(
        #[allow(clippy::redundant_closure_call, clippy::unnecessary_cast)]
        impl Number for $type {
            type Wide = $wide;
            #[inline(always)] fn from_f64(value: f64) -> Self { $from_f64(value) }
            #[inline(always)] fn from_i64(value: i64) -> Self { $from_i64(value) }
            #[inline(always)] fn as_f64(self) -> f64 { $to_f64(self) }
            #[inline(always)] fn as_i64(self) -> i64 { $to_i64(self) }
            #[inline(always)] fn plus(self, other: Self) -> Self { $plus(self, other) }
            #[inline(always)] fn minus(self, other: Self) -> Self { $minus(self, other) }
            #[inline(always)] fn times(self, other: Self) -> Self { $times(self, other) }
            #[inline(always)] fn over(self, other: Self) -> Self { $over(self, other) }
        }
    )*};
}

numbers!(f32, f64 => f64: |a, b| a + b, |a, b| a - b, |a, b| a * b, |a, b| a / b,
    |x| x as Self, |x| x as Self, |x| x as f64, |x| x as i64);
numbers!(f16, bf16 => f64: |a, b| a + b, |a, b| a - b, |a, b| a * b, |a, b| a / b,
    Self::from_f64, |x| Self::from_f64(x as f64), Self::to_f64, |x: Self| x.to_f32() as i64);
numbers!(u8, i8, i32, i64 => i64: Self::wrapping_add, Self::wrapping_sub, Self::wrapping_mul,
    |a: Self, b| if b == 0 { 0 } else { a.wrapping_div(b) }, |x| x as Self, |x| x as Self, |x| x as f64, |x| x as i64);

/// Evaluates `$body` with `$T` as f64, or as f32 for the narrower floats, which kernels get widened.
#[macro_export]
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_type!($dtype, $T => $body, [F64 => f64, F32 | F16 | BF16 => f32], U8 | Bool | I8 | I32 | I64)
    };
}

/// Evaluates `$body` with `$T` as the element type: f32 for the floats that kernels get widened, and u8 for bool.
#[macro_export]
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_type!($dtype, $T => $body,
            [F32 | F16 | BF16 => f32, F64 => f64, U8 | Bool => u8, I8 => i8, I32 => i32, I64 => i64])
    };
}

/// Evaluates `$body` with `$T` as exactly what the array stores, which is u8 for bool.
#[macro_export]
macro_rules! with_stored {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_type!($dtype, $T => $body,
            [F32 => f32, F64 => f64, F16 => mxrs_storage::f16, BF16 => mxrs_storage::bf16,
             U8 | Bool => u8, I8 => i8, I32 => i32, I64 => i64])
    };
}

/// [`with_stored`] for floats.
#[macro_export]
macro_rules! with_stored_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_type!($dtype, $T => $body,
            [F16 => mxrs_storage::f16, BF16 => mxrs_storage::bf16, F32 => f32, F64 => f64], U8 | Bool | I8 | I32 | I64)
    };
}

/// Evaluates `$body` with `$T` as some type of the element's size, for kernels that only move data.
#[macro_export]
macro_rules! with_size {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_type!($dtype, $T => $body,
            [U8 | I8 | Bool => u8, F16 | BF16 => u16, F32 | I32 => u32, F64 | I64 => u64])
    };
}

/// It names every data type, so that a new one is a compile error here, and is never read as another.
#[macro_export]
macro_rules! with_type {
    ($dtype:expr, $T:ident => $body:expr, [$($($variant:ident)|+ => $type:ty),*] $(, $($refused:ident)|+)?) => {
        match $dtype {
            $($(mxrs_storage::DType::$variant)|+ => { type $T = $type; $body })*
            $($(mxrs_storage::DType::$refused)|+ => unreachable!("this type has been refused"),)?
        }
    };
}

pub use {with_float, with_number, with_size, with_stored};
