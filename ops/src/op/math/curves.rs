//! Functions of one array that have attributes, or depend on its shape.

use mxrs_cpu::elementwise::map;

use super::rules::ops;
use super::{Clip, Gate, Scalar, ScalarKind};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_div_sqrt_dim"], DivSqrtDim::parse);
    registry.add(&["hard_sigmoid"], HardSigmoid::parse);
    registry.add(&["smooth_l1"], SmoothL1::parse);
}

macro_rules! curve {
    ($type:ty, $name:literal, |$op:ident, $T:ident| $function:expr, ($text:literal, $numbers:expr), |$g:ident| $gradient:expr) => {
        impl Operator for $type {
            fn name(&self) -> &'static str {
                $name
            }

            fn properties(&self) -> Properties {
                Properties::ELEMENTWISE
            }

            fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
                output(inputs[0].shape(), same_float(inputs)?)
            }

            fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
                let $op = self;
                with_float!(call.dtype(), $T => map::<$T, $T>(call.input(0), call.output(), $function));
                Ok(())
            }

            fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
                let $op = self;
                Some(Expression::new(inputs, $text).numbers($numbers))
            }

            fn gradient(&self, $g: &mut Rule<'_>) -> Result<Slots> {
                let $op = self;
                Ok(vec![Some($gradient?)])
            }
        }
    };
}

attributes! {
    /// `hard_sigmoid`: `alpha * x + beta`, kept between zero and one.
    HardSigmoid {
        optional {
            /// The default is 0.2.
            alpha: f64 = 0.2,
            /// The default is 0.5.
            beta: f64 = 0.5,
        }
    }
}

curve!(
    HardSigmoid,
    "hard_sigmoid",
    |op, T| {
        let (alpha, beta) = (T::from_f64(op.alpha), T::from_f64(op.beta));
        move |x| (alpha * x + beta).at_least(0.0).at_most(1.0)
    },
    ("within(p * a + q, T(0), T(1))", [op.alpha, op.beta]),
    |g| {
        let (head, rest) = (g.scale(Head(0), op.alpha)?, g.apply(ScalarKind::RMinus.by(1.0), &[Output(0)])?);
        g.apply(Gate::Positive, &[head, Output(0)]).and_then(|head| g.apply(Gate::Positive, &[head, rest]))
    }
);

attributes! {
    /// `smooth_l1`: `(s x)² / 2` where `|x| < 1 / s²`, and `|x| - 1 / (2 s²)` elsewhere.
    SmoothL1 {
        optional {
            /// `s`. The default is 1.
            scalar: f64 = 1.0,
        }
        ignored { "is_int" }
    }
}

curve!(
    SmoothL1,
    "smooth_l1",
    |op, T| {
        let (curvature, edge) = (T::from_f64(op.scalar.powi(2)), T::from_f64(op.scalar.powi(-2)));
        move |x| if x.abs() > edge { x.abs() - 0.5 * edge } else { 0.5 * curvature * x * x }
    },
    ("fabs(a) > q ? fabs(a) - q / 2 : p / 2 * a * a", [op.scalar.powi(2), op.scalar.powi(-2)]),
    |g| g.times_slope(Input(0), ops![ScalarKind::Mul.by(op.scalar.powi(2)), Clip::new(-1.0, 1.0)])
);

attributes! {
    /// `_contrib_div_sqrt_dim`: divides by the square root of the last axis's length.
    DivSqrtDim {}
}

impl DivSqrtDim {
    fn resolved(&self, data: &Spec) -> Result<Scalar> {
        same_float(&[data])?;
        Ok(ScalarKind::Div.by((along(Some(-1), data.shape())?.count as f64).sqrt()))
    }
}

impl Operator for DivSqrtDim {
    fn name(&self) -> &'static str {
        "_contrib_div_sqrt_dim"
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved(inputs[0])?.into())
    }
}
