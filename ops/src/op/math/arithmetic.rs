//! Functions of two elements: a table of names, and of formulas for the CPU and for a GPU.

use mxrs_cpu::strided::{RunKernel, combine_run};

use crate::op::prelude::*;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $elemwise:tt $broadcast:tt: |$a:ident, $b:ident| $formula:expr, $text:literal;)*) => {
        /// What a [`Binary`](super::Binary) computes. Integers wrap around, and their division by zero gives zero.
        /// Truth is one or zero, in the inputs' data type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Arithmetic {
            $($(#[$doc])* $kind,)*
        }

        impl Arithmetic {
            /// Each kind with its names: without broadcasting, and with.
            pub(super) const NAMES: &[(Self, [&[&str]; 2])] = &[$((Self::$kind, [&$elemwise, &$broadcast]),)*];

            /// In C++.
            pub(super) fn text(self) -> &'static str {
                [$($text,)*][self as usize]
            }

            pub(super) fn kernel<T: Number>(self) -> RunKernel<T> {
                match self {
                    $(Self::$kind => |steps, a, b, y| combine_run(steps, a, b, y, |$a: T, $b: T| $formula),)*
                }
            }
        }
    };
}

kinds! {
    /// `a + b`
    Add = ["elemwise_add", "_add", "_plus", "_Plus", "_grad_add"] ["broadcast_add", "broadcast_plus"]:
        |a, b| a.plus(b), "plus(a, b)";
    /// `a - b`
    Sub = ["elemwise_sub", "_sub", "_minus", "_Minus"] ["broadcast_sub", "broadcast_minus"]:
        |a, b| a.minus(b), "minus(a, b)";
    /// `a * b`
    Mul = ["elemwise_mul", "_mul", "_Mul"] ["broadcast_mul"]:
        |a, b| a.times(b), "times(a, b)";
    /// `a / b`
    Div = ["elemwise_div", "_div", "_Div"] ["broadcast_div"]:
        |a, b| a.over(b), "over(a, b)";
    /// The remainder of `a / b` that has the sign of `b`, or zero if `b` is zero.
    Mod = ["_mod", "_Mod"] ["broadcast_mod"]:
        |a, b| modulo(a, b), "modulo(a, b)";
    /// `a` to the power of `b`.
    Power = ["_power", "_Power"] ["broadcast_power"]:
        |a, b| power(a, b), "power(a, b)";
    /// The larger, or a NaN if either is one. In a tie the gradient goes to `a`.
    Maximum = ["_maximum", "_Maximum"] ["broadcast_maximum"]:
        |a, b| a.larger(b), "larger(a, b)";
    /// The smaller, or a NaN if either is one. In a tie the gradient goes to `a`.
    Minimum = ["_minimum", "_Minimum"] ["broadcast_minimum"]:
        |a, b| a.smaller(b), "smaller(a, b)";
    /// `sqrt(a² + b²)`
    Hypot = ["_hypot", "_Hypot"] ["broadcast_hypot"]:
        |a, b| T::from_f64(a.as_f64().hypot(b.as_f64())), "hypotenuse(a, b)";
    /// `a == b`
    Equal = ["_equal", "_Equal"] ["broadcast_equal"]:
        |a, b| T::from_bool(a == b), "T(a == b)";
    /// `a != b`
    NotEqual = ["_not_equal", "_Not_Equal"] ["broadcast_not_equal"]:
        |a, b| T::from_bool(a != b), "T(a != b)";
    /// `a > b`
    Greater = ["_greater", "_Greater"] ["broadcast_greater"]:
        |a, b| T::from_bool(a > b), "T(a > b)";
    /// `a >= b`
    GreaterEqual = ["_greater_equal", "_Greater_Equal"] ["broadcast_greater_equal"]:
        |a, b| T::from_bool(a >= b), "T(a >= b)";
    /// `a < b`
    Lesser = ["_lesser", "_Lesser"] ["broadcast_lesser"]:
        |a, b| T::from_bool(a < b), "T(a < b)";
    /// `a <= b`
    LesserEqual = ["_lesser_equal", "_Lesser_Equal"] ["broadcast_lesser_equal"]:
        |a, b| T::from_bool(a <= b), "T(a <= b)";
    /// Whether neither is zero.
    LogicalAnd = ["_logical_and", "_Logical_And"] ["broadcast_logical_and"]:
        |a, b| T::from_bool(a.is_true() & b.is_true()), "T(a != 0 && b != 0)";
    /// Whether either is not zero.
    LogicalOr = ["_logical_or", "_Logical_Or"] ["broadcast_logical_or"]:
        |a, b| T::from_bool(a.is_true() | b.is_true()), "T(a != 0 || b != 0)";
    /// Whether exactly one is zero.
    LogicalXor = ["_logical_xor", "_Logical_Xor"] ["broadcast_logical_xor"]:
        |a, b| T::from_bool(a.is_true() ^ b.is_true()), "T((a != 0) != (b != 0))";
}

impl Arithmetic {
    /// Those come last in the table.
    fn gives_truth(self) -> bool {
        self as usize >= Self::Equal as usize
    }

    pub(super) fn dtype_for(self, inputs: &[&Spec]) -> Result<DType> {
        if self.gives_truth() { same_dtype(inputs) } else { same_number(inputs) }
    }

    /// Whether it passes no gradient back: it gives truth, or has a slope that integers cannot hold.
    pub(super) fn is_flat(self, dtype: DType) -> bool {
        self.gives_truth() || !dtype.is_float() && matches!(self, Self::Mod | Self::Power | Self::Hypot)
    }
}

fn modulo<T: Number>(a: T, b: T) -> T {
    let zero = T::default();
    let rest = match b == zero {
        true => zero,
        false if T::DTYPE.is_float() => T::from_f64(a.as_f64() % b.as_f64()),
        false => a.minus(a.over(b).times(b)),
    };
    if rest != zero && (rest < zero) != (b < zero) { rest.plus(b) } else { rest }
}

fn power<T: Number>(base: T, exponent: T) -> T {
    match T::DTYPE {
        DType::F32 => T::from_f64((base.as_f64() as f32).powf(exponent.as_f64() as f32).into()),
        DType::F64 => T::from_f64(base.as_f64().powf(exponent.as_f64())),
        DType::F16 | DType::BF16 | DType::U8 | DType::I32 | DType::I8 | DType::I64 | DType::Bool => {
            let (one, exponent) = (T::from_i64(1), exponent.as_i64());
            let (mut result, mut bits) = (one, exponent.unsigned_abs());
            let mut factor = if exponent < 0 { one.over(base) } else { base };
            while bits > 0 {
                result = if bits & 1 == 1 { result.times(factor) } else { result };
                (factor, bits) = (factor.times(factor), bits >> 1);
            }
            result
        }
    }
}
