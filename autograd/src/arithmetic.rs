//! `+`, `-`, `*`, `/` and comparisons between arrays, which broadcast, and with numbers. Each gives a `Result`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use mxrs_ops::Result;
use mxrs_ops::op::{Arithmetic, ScalarKind, Unary};

use crate::ndarray::NDArray;

macro_rules! implement {
    ($trait:ident $method:ident, $($left:ty, $right:ty);* => |$a:ident, $b:ident| $body:expr) => {$(
        impl $trait<$right> for $left {
            type Output = Result<NDArray>;

            #[allow(clippy::needless_borrow)]
            fn $method(self, $b: $right) -> Result<NDArray> {
                let $a = self;
                $body
            }
        }
    )*};
}

macro_rules! operator {
    ($trait:ident $method:ident, $by_number:ident, $of_number:ident) => {
        implement!($trait $method, NDArray, NDArray; NDArray, &NDArray; &NDArray, NDArray; &NDArray, &NDArray
            => |a, b| a.with_array(Arithmetic::$trait, &b));
        implement!($trait $method, NDArray, f64; &NDArray, f64
            => |array, number| array.with_number(ScalarKind::$by_number, number));
        implement!($trait $method, f64, NDArray; f64, &NDArray
            => |number, array| array.with_number(ScalarKind::$of_number, number));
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

mod sealed {
    use super::*;

    pub trait Operand {
        fn combine(self, first: &NDArray, with_array: Arithmetic, with_number: ScalarKind) -> Result<NDArray>;
    }

    impl Operand for &NDArray {
        fn combine(self, first: &NDArray, kind: Arithmetic, _: ScalarKind) -> Result<NDArray> {
            first.with_array(kind, self)
        }
    }

    impl Operand for f64 {
        fn combine(self, first: &NDArray, _: Arithmetic, kind: ScalarKind) -> Result<NDArray> {
            first.with_number(kind, self)
        }
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident = $kind:ident;)*) => {
        /// In these, `other` is an `&NDArray`, which is broadcast, or an `f64`. Truth is one or zero, in this array's
        /// data type.
        impl NDArray {$(
            $(#[$doc])*
            pub fn $name(&self, other: impl sealed::Operand) -> Result<Self> {
                other.combine(self, Arithmetic::$kind, ScalarKind::$kind)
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
