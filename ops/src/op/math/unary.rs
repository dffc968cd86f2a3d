//! Functions of one array: a table of formulas, for the CPU and for a GPU, and their derivatives.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E, PI};

use mxrs_cpu::elementwise::{map, map_vectorized};
use mxrs_cpu::tensor::special::erfinv;

use super::ScalarKind::{Minus, Mul, Plus, RDiv, RMinus};
use super::polygamma::Polygamma;
use super::rules::ops;
use crate::op::Gate;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    Unary::NAMES.iter().for_each(|&(function, name)| registry.add(&[name], move |_| Ok(function)));
}

macro_rules! functions {
    (
        on numbers { $($number:ident = $number_name:literal: |$n:ident| $number_formula:expr, $number_text:literal;)* }
        on vectors { $($(#[$doc:meta])* $vector:ident = $vector_name:literal: |$v:ident| $vector_formula:expr, $vector_text:literal;)* }
        on floats { $($float:ident = $float_name:literal: |$x:ident| $float_formula:expr, $float_text:literal;)* }
    ) => {
        /// A function that is applied to each element.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Unary {
            $(#[doc = concat!("`", $number_name, "`")] $number,)*
            $(#[doc = concat!("`", $vector_name, "`")] $(#[$doc])* $vector,)*
            $(#[doc = concat!("`", $float_name, "`")] $float,)*
        }

        impl Unary {
            const NAMES: &[(Self, &str)] = &[
                $((Self::$number, $number_name),)* $((Self::$vector, $vector_name),)* $((Self::$float, $float_name),)*
            ];

            /// In C++.
            const TEXTS: &[&str] = &[$($number_text,)* $($vector_text,)* $($float_text,)*];

            fn takes_integers(self) -> bool {
                matches!(self, $(Self::$number)|*) || self.rounds()
            }

            fn compute(self, mut call: Call<'_, '_>) -> Result<()> {
                match self {
                    $(Self::$number => with_number!(call.dtype(), T => {
                        map(call.input(0), call.output(), |$n: T| -> T { $number_formula })
                    }),)*
                    $(Self::$vector => with_float!(call.dtype(), T => {
                        map_vectorized(call.input(0), call.output(), #[inline(always)] |$v: T| $vector_formula)?
                    }),)*
                    $(Self::$float => with_float!(call.dtype(), T => {
                        map_calling::<T>(call.input(0), call.output(), |$x| $float_formula)
                    }),)*
                }
                Ok(())
            }
        }
    };
}

functions! {
    on numbers {
        Abs = "abs": |x| if x <= T::default() { T::default().minus(x) } else { x }, "a <= 0 ? minus(T(0), a) : a";
        LogicalNot = "logical_not": |x| T::from_bool(!x.is_true()), "T(a == 0)";
        Negative = "negative": |x| x.times(T::from_i64(-1)), "times(a, T(-1))";
        Relu = "relu": |x| x.at_least(T::default()), "at_least(a, T(0))";
        Sign = "sign": |x| sign(x), "sign(a)";
        Square = "square": |x| x.times(x), "times(a, a)";
    }
    on vectors {
        Ceil = "ceil": |x| x.ceil(), "ceil(a)";
        Degrees = "degrees": |x| x.to_degrees(), "a * T(57.29577951308232)";
        Erf = "erf": |x| x.fast_erf(), "erf(a)";
        Exp = "exp": |x| x.fast_exp(), "exp(a)";
        /// is the same as `trunc`.
        Fix = "fix": |x| x.trunc(), "trunc(a)";
        Floor = "floor": |x| x.floor(), "floor(a)";
        Log = "log": |x| x.fast_log(), "log(a)";
        Radians = "radians": |x| x.to_radians(), "a * T(0.017453292519943295)";
        Reciprocal = "reciprocal": |x| 1.0 / x, "1 / a";
        /// rounds halves down, as MXNet does.
        Rint = "rint": |x| if x - x.floor() <= x.ceil() - x { x.floor() } else { x.ceil() }, "a - floor(a) <= ceil(a) - a ? floor(a) : ceil(a)";
        /// rounds halves away from zero.
        Round = "round": |x| x.round(), "round(a)";
        Rsqrt = "rsqrt": |x| 1.0 / x.sqrt(), "1 / sqrt(a)";
        Sigmoid = "sigmoid": |x| x.sigmoid(), "sigmoid(a)";
        Softsign = "softsign": |x| x / (1.0 + x.abs()), "a / (1 + fabs(a))";
        Sqrt = "sqrt": |x| x.sqrt(), "sqrt(a)";
        Tanh = "tanh": |x| x.fast_tanh(), "tanh(a)";
        Trunc = "trunc": |x| x.trunc(), "trunc(a)";
    }
    on floats {
        Arccos = "arccos": |x| x.acos(), "acos(a)";
        Arccosh = "arccosh": |x| in_f64(libm::acosh, x), "acosh(a)";
        Arcsin = "arcsin": |x| x.asin(), "asin(a)";
        Arcsinh = "arcsinh": |x| in_f64(libm::asinh, x), "asinh(a)";
        Arctan = "arctan": |x| x.atan(), "atan(a)";
        Arctanh = "arctanh": |x| in_f64(libm::atanh, x), "atanh(a)";
        Cbrt = "cbrt": |x| x.cbrt(), "cbrt(a)";
        Cos = "cos": |x| x.cos(), "cos(a)";
        Cosh = "cosh": |x| x.cosh(), "cosh(a)";
        Erfinv = "erfinv": |x| in_f64(erfinv, x), "erfinv(a)";
        Expm1 = "expm1": |x| x.exp_m1(), "expm1(a)";
        Gamma = "gamma": |x| in_f64(libm::tgamma, x), "tgamma(a)";
        Gammaln = "gammaln": |x| in_f64(libm::lgamma, x), "lgamma(a)";
        Log10 = "log10": |x| x.log10(), "log10(a)";
        Log1p = "log1p": |x| x.ln_1p(), "log1p(a)";
        Log2 = "log2": |x| x.log2(), "log2(a)";
        Rcbrt = "rcbrt": |x| 1.0 / x.cbrt(), "1 / cbrt(a)";
        Sin = "sin": |x| x.sin(), "sin(a)";
        Sinh = "sinh": |x| x.sinh(), "sinh(a)";
        Tan = "tan": |x| x.tan(), "tan(a)";
    }
}

/// One loop for all the functions that are calls into the C library, which no compiler would vectorise.
fn map_calling<T: Float>(x: &[T], y: &mut [T], f: fn(T) -> T) {
    map(x, y, f);
}

fn in_f64<T: Float>(f: fn(f64) -> f64, x: T) -> T {
    T::from_f64(f(x.as_f64()))
}

fn sign<T: Number>(x: T) -> T {
    match x.partial_cmp(&T::default()) {
        Some(order) => T::from_i64(order as i64),
        None => x,
    }
}

impl Unary {
    fn rounds(self) -> bool {
        matches!(self, Self::Ceil | Self::Fix | Self::Floor | Self::Rint | Self::Round | Self::Trunc)
    }
}

impl Attributes for Unary {
    fn equals(&self, other: &dyn std::any::Any) -> bool {
        same_fields(self, other)
    }
}

impl Operator for Unary {
    fn name(&self) -> &'static str {
        Self::NAMES[*self as usize].1
    }

    fn properties(&self) -> Properties {
        Properties::ELEMENTWISE
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        match self {
            Self::LogicalNot => same_dtype(inputs)?,
            _ if self.takes_integers() => same_number(inputs)?,
            _ => same_float(inputs)?,
        };
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        if self.rounds() && !call.dtype().is_float() {
            return crate::op::Identity::new().run(call);
        }
        self.compute(call)
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        let is_whole = self.rounds() && !inputs[0].dtype().is_float();
        Some(Expression::new(inputs, if is_whole { "a" } else { Self::TEXTS[*self as usize] }))
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        use Unary::*;
        let (head, x, y) = (Head(0), Input(0), Output(0));
        let gradient = match self {
            LogicalNot | Sign | Ceil | Fix | Floor | Rint | Round | Trunc => return Ok(vec![None]),
            Negative => g.apply(Negative, &[head]),
            Relu => g.apply(Gate::Positive, &[head, y]),
            Abs => g.times_slope(x, ops![Sign]),
            Square => g.times_slope(x, ops![Mul.by(2.0)]),
            Degrees => g.scale(head, 180.0 / PI),
            Radians => g.scale(head, PI / 180.0),
            Reciprocal => g.times_slope(y, ops![Square, Negative]),
            Sqrt => g.times_slope(y, ops![RDiv.by(0.5)]),
            Rsqrt => g.div(y, x).and_then(|ratio| g.times_slope(ratio, ops![Mul.by(-0.5)])),
            Cbrt => g.times_slope(y, ops![Square, RDiv.by(1.0 / 3.0)]),
            Rcbrt => g.times_slope(y, ops![Square, Square, Mul.by(-1.0 / 3.0)]),
            Exp => g.mul(head, y),
            Expm1 => g.times_slope(x, ops![Exp]),
            Log => g.div(head, x),
            Log2 => g.times_slope(x, ops![RDiv.by(LOG2_E)]),
            Log10 => g.times_slope(x, ops![RDiv.by(LOG10_E)]),
            Log1p => g.times_slope(x, ops![Plus.by(1.0), Reciprocal]),
            Sin => g.times_slope(x, ops![Cos]),
            Cos => g.times_slope(x, ops![Sin, Negative]),
            Tan => g.times_slope(y, ops![Square, Plus.by(1.0)]),
            Arcsin => g.times_slope(x, ops![Square, RMinus.by(1.0), Rsqrt]),
            Arccos => g.times_slope(x, ops![Square, RMinus.by(1.0), Rsqrt, Negative]),
            Arctan => g.times_slope(x, ops![Square, Plus.by(1.0), Reciprocal]),
            Sinh => g.times_slope(x, ops![Cosh]),
            Cosh => g.times_slope(x, ops![Sinh]),
            Tanh => g.times_slope(y, ops![Square, RMinus.by(1.0)]),
            Arcsinh => g.times_slope(x, ops![Square, Plus.by(1.0), Rsqrt]),
            Arccosh => g.times_slope(x, ops![Square, Minus.by(1.0), Rsqrt]),
            Arctanh => g.times_slope(x, ops![Square, RMinus.by(1.0), Reciprocal]),
            Sigmoid => g.times_slope(y, ops![RMinus.by(1.0)]).and_then(|part| g.mul(part, y)),
            Softsign => g.times_slope(x, ops![Abs, Plus.by(1.0), Square, Reciprocal]),
            Erf => g.times_slope(x, ops![Square, Negative, Exp, Mul.by(FRAC_2_SQRT_PI)]),
            Erfinv => g.times_slope(y, ops![Square, Exp, Mul.by(1.0 / FRAC_2_SQRT_PI)]),
            Gamma => g.times_slope(x, ops![Polygamma(0)]).and_then(|part| g.mul(part, y)),
            Gammaln => g.times_slope(x, ops![Polygamma(0)]),
        };
        Ok(vec![Some(gradient?)])
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        (*self == Self::Relu).then_some(Kernel::Pointwise(PostOp::Relu))
    }
}
