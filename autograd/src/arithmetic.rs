//! `+`, `-`, `*` and `/` between arrays, which broadcast, and with numbers. Each gives a `Result`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use mxrs_ops::Result;
use mxrs_ops::op::{Arithmetic, Binary, Scalar, ScalarKind, Unary};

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
            => |a, b| a.apply(Binary::broadcast(Arithmetic::$trait), &[&b]));
        implement!($trait $method, NDArray, f64; &NDArray, f64
            => |array, number| array.apply(Scalar::new(ScalarKind::$by_number, number), &[]));
        implement!($trait $method, f64, NDArray; f64, &NDArray
            => |number, array| array.apply(Scalar::new(ScalarKind::$of_number, number), &[]));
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
