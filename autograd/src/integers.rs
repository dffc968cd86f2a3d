//! Keeps arithmetic on integers from giving a wrong number, which MXNet's operators would.
//!
//! An answer that may be no integer is computed in floats. One that stays in its type is checked for overflow.

use std::ops::RangeInclusive;

use mxrs_ops::integers::{holds, integer_range};
use mxrs_ops::op::{Arithmetic, Binary, Clip, RangeCheck, Scalar, ScalarKind};
use mxrs_ops::{Op, Result};
use mxrs_storage::DType;

use crate::ndarray::NDArray;

/// The values of an integer type. Bool is none, as no arithmetic takes it.
fn range_of(dtype: DType) -> Option<RangeInclusive<i64>> {
    integer_range(dtype).filter(|_| dtype != DType::Bool)
}

/// The elements for which the result is within `range`, if some may give one that is not.
fn safe_elements(kind: ScalarKind, number: i64, range: &RangeInclusive<i64>) -> Option<RangeInclusive<i64>> {
    let [least, most, number] = [*range.start(), *range.end(), number].map(i128::from);
    // A product or a power grows with the distance from zero, so bisection finds the last element that is safe.
    let around_zero = |result: &dyn Fn(i128) -> Option<i128>| {
        [least - 1, most + 1].map(|mut too_far| {
            let mut safe = 0;
            while too_far.abs_diff(safe) > 1 {
                let middle = safe.midpoint(too_far);
                let fits = result(middle).is_some_and(|result| (least..=most).contains(&result));
                *(if fits { &mut safe } else { &mut too_far }) = middle;
            }
            safe
        })
    };
    let [low, high] = match kind {
        ScalarKind::Plus => [least - number, most - number],
        ScalarKind::Minus => [least + number, most + number],
        ScalarKind::RMinus => [number - most, number - least],
        ScalarKind::Mul => around_zero(&|x| Some(x * number)),
        ScalarKind::Power => around_zero(&|x| x.checked_pow(number.min(u32::MAX.into()) as u32)),
        _ => return None,
    };
    Some(low.max(least) as i64..=high.min(most) as i64).filter(|safe| safe != range)
}

impl NDArray {
    /// Integers in a floating-point type that is wide enough for them, and anything else as it is.
    pub(crate) fn in_floats(&self) -> Result<Self> {
        match self.dtype() {
            DType::U8 | DType::I8 => self.astype(DType::F32),
            DType::I32 | DType::I64 => self.astype(DType::F64),
            DType::F32 | DType::F64 | DType::F16 | DType::BF16 | DType::Bool => Ok(self.clone()),
        }
    }

    /// Arithmetic or a comparison with an array, which is broadcast.
    pub(crate) fn with_array(&self, kind: Arithmetic, other: &Self) -> Result<Self> {
        if kind == Arithmetic::Div && self.dtype() == other.dtype() {
            return self.in_floats()?.apply(Binary::broadcast(kind), &[&other.in_floats()?]);
        }
        if kind == Arithmetic::Power && range_of(other.dtype()).is_some() {
            let complaint = "is negative, and so gives no integer; cast the arrays first".into();
            let exponents = other.apply(RangeCheck::new(0..=i64::MAX, "exponent", complaint), &[])?;
            return self.apply(Binary::broadcast(kind), &[&exponents]);
        }
        self.apply(Binary::broadcast(kind), &[other])
    }

    /// Arithmetic or a comparison with a number.
    pub(crate) fn with_number(&self, kind: ScalarKind, number: f64) -> Result<Self> {
        use ScalarKind::*;
        let (dtype, op) = (self.dtype(), Scalar::new(kind, number));
        match kind {
            Maximum if self.keeps_type_between(number, f64::INFINITY) => self.apply(op, &[]),
            Minimum if self.keeps_type_between(f64::NEG_INFINITY, number) => self.apply(op, &[]),
            Equal | NotEqual | Greater | GreaterEqual | Lesser | LesserEqual | LogicalAnd | LogicalOr | LogicalXor
                if !holds(dtype, number) =>
            {
                self.astype(DType::F64)?.apply(op, &[])?.astype(dtype)
            }
            _ if matches!(kind, Div | RDiv) || (kind == Power && number < 0.0) || !holds(dtype, number) => {
                self.in_floats()?.apply(op, &[])
            }
            _ => match range_of(dtype).and_then(|range| safe_elements(kind, number as i64, &range)) {
                Some(safe) => {
                    let complaint =
                        format!("and {number} give a result that {dtype} cannot hold; cast the array first");
                    self.apply(RangeCheck::new(safe, "element", complaint), &[])?.apply(op, &[])
                }
                None => self.apply(op, &[]),
            },
        }
    }

    /// Whether each bound is a value of the type, or lies past all of them on its own side.
    fn keeps_type_between(&self, low: f64, high: f64) -> bool {
        let dtype = self.dtype();
        range_of(dtype).is_none_or(|range| {
            (holds(dtype, low) || low < *range.start() as f64) && (holds(dtype, high) || high >= *range.end() as f64)
        })
    }

    /// Each element, kept between two bounds.
    pub fn clip(&self, low: f64, high: f64) -> Result<Self> {
        let wide_enough = if self.keeps_type_between(low, high) { self.clone() } else { self.in_floats()? };
        wide_enough.apply(Clip::new(low, high), &[])
    }

    /// A sum or a product. That of bytes is int64, and that of int32 fails if it overflows.
    pub(crate) fn total(&self, op: impl Into<Op>) -> Result<Self> {
        match self.dtype() {
            DType::U8 | DType::I8 => self.astype(DType::I64)?.apply(op, &[]),
            DType::I32 => {
                let complaint = "is more than int32 can hold; cast the array first".into();
                let check = RangeCheck::new(i32::MIN.into()..=i32::MAX.into(), "the total", complaint);
                self.astype(DType::I64)?.apply(op, &[])?.apply(check, &[])?.astype(DType::I32)
            }
            DType::F32 | DType::F64 | DType::F16 | DType::BF16 | DType::I64 | DType::Bool => self.apply(op, &[]),
        }
    }
}
