//! Operators whose gradient is not their derivative, but the head itself or a multiple of it.

use crate::op::prelude::*;
use crate::op::{Identity, Unary};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_gradientmultiplier"], GradientMultiplier::parse);
    registry.add(&["_contrib_round_ste", "_sparse__contrib_round_ste"], RoundSte::parse);
    registry.add(&["_contrib_sign_ste", "_sparse__contrib_sign_ste"], SignSte::parse);
}

attributes! {
    /// `_contrib_gradientmultiplier`: a copy of the input that scales the gradient.
    GradientMultiplier {
        optional {
            /// The default is 1.
            scalar: f64 = 1.0,
        }
        ignored { "is_int" }
    }
}

attributes! {
    /// `_contrib_round_ste`: `round`, which passes the gradient back as it is.
    RoundSte {}
}

attributes! {
    /// `_contrib_sign_ste`: `sign`, which passes the gradient back as it is.
    SignSte {}
}

macro_rules! straight_through {
    ($type:ty, $name:literal, $forward:expr, $factor:expr) => {
        impl Operator for $type {
            fn name(&self) -> &'static str {
                $name
            }

            fn is_elementwise(&self) -> bool {
                true
            }

            fn is_view(&self, inputs: &[&Spec]) -> bool {
                $forward.is_view(inputs)
            }

            fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
                same_number(inputs)?;
                $forward.infer(inputs)
            }

            fn run(&self, call: Call<'_, '_>) -> Result<()> {
                $forward.run(call)
            }

            fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
                $forward.expression(inputs)
            }

            fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
                let factor: fn(&Self) -> f64 = $factor;
                Ok(vec![Some(g.scale(Head(0), factor(self))?)])
            }
        }
    };
}

straight_through!(GradientMultiplier, "_contrib_gradientmultiplier", Identity::new(), |op| op.scalar);
straight_through!(RoundSte, "_contrib_round_ste", Unary::Round, |_| 1.0);
straight_through!(SignSte, "_contrib_sign_ste", Unary::Sign, |_| 1.0);
