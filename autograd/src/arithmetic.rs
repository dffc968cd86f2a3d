//! `+`, `-`, `*`, `/` and comparisons between arrays, which broadcast, and with numbers. Each gives a `Result`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use mxrs_ops::Result;
use mxrs_ops::op::{Arithmetic, ScalarKind, Unary};

use crate::ndarray::NDArray;
use crate::operand::Operand;
use crate::operand::sealed::Value;

impl NDArray {
    fn combine(&self, other: Result<Value>, with_array: Arithmetic, with_number: ScalarKind) -> Result<Self> {
        match other? {
            Value::Array(array) => self.with_array(with_array, &array),
            Value::Number(number) => self.with_number(with_number, number),
        }
    }
}

macro_rules! implement {
    ($trait:ident $method:ident, $($left:ty, $right:ty);* => |$a:ident, $b:ident| $body:expr) => {$(
        impl $trait<$right> for $left {
            type Output = Result<NDArray>;

            fn $method(self, $b: $right) -> Result<NDArray> {
                let $a = self;
                $body
            }
        }
    )*};
}

// On the left, one type for each kind of literal keeps the result's type known.
macro_rules! operator {
    ($trait:ident $method:ident, $by_number:ident, $of_number:ident) => {
        impl<T: Operand> $trait<T> for &NDArray {
            type Output = Result<NDArray>;

            fn $method(self, other: T) -> Result<NDArray> {
                self.combine(other.value(), Arithmetic::$trait, ScalarKind::$by_number)
            }
        }

        impl<T: Operand> $trait<T> for NDArray {
            type Output = Result<NDArray>;

            fn $method(self, other: T) -> Result<NDArray> {
                (&self).$method(other)
            }
        }

        implement!($trait $method, Result<NDArray>, NDArray; Result<NDArray>, &NDArray => |a, b| a?.$method(b));
        implement!($trait $method, f64, NDArray; f64, &NDArray; i32, NDArray; i32, &NDArray
            => |number, array| array.with_number(ScalarKind::$of_number, number as f64));
    };
}

operator!(Add add, Plus, Plus);
operator!(Sub sub, Minus, RMinus);
operator!(Mul mul, Mul, Mul);
operator!(Div div, Div, RDiv);

impl Neg for &NDArray {
    type Output = Result<NDArray>;

    fn neg(self) -> Result<NDArray> {
        self.apply(Unary::Negative, &[])
    }
}

impl Neg for NDArray {
    type Output = Result<NDArray>;

    fn neg(self) -> Result<NDArray> {
        -&self
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident = $kind:ident;)*) => {
        /// In these, `other` is an array, which is broadcast, or a number. Truth is one or zero, in this array's data
        /// type.
        impl NDArray {$(
            $(#[$doc])*
            pub fn $name(&self, other: impl Operand) -> Result<Self> {
                self.combine(other.value(), Arithmetic::$kind, ScalarKind::$kind)
            }
        )*}
    };
}

methods! {
    /// Each element to the power of `other`.
    power = Power;
    /// The remainders of division, which have the sign of `other`.
    modulo = Mod;
    /// The larger of each pair.
    maximum = Maximum;
    /// The smaller of each pair.
    minimum = Minimum;
    /// Where `self == other`.
    equal = Equal;
    /// Where `self != other`.
    not_equal = NotEqual;
    /// Where `self > other`.
    greater = Greater;
    /// Where `self >= other`.
    greater_equal = GreaterEqual;
    /// Where `self < other`.
    lesser = Lesser;
    /// Where `self <= other`.
    lesser_equal = LesserEqual;
    /// Where neither is zero.
    logical_and = LogicalAnd;
    /// Where either is not zero.
    logical_or = LogicalOr;
    /// Where exactly one is zero.
    logical_xor = LogicalXor;
}
