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

impl Operator for GradientMultiplier {
    fn name(&self) -> &'static str {
        "_contrib_gradientmultiplier"
    }

    fn properties(&self) -> Properties {
        Properties::ELEMENTWISE
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        same_number(inputs).map(|_| Identity::new().into())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.scale(Head(0), self.scalar)?)])
    }
}

impl Operator for RoundSte {
    fn name(&self) -> &'static str {
        "_contrib_round_ste"
    }

    fn properties(&self) -> Properties {
        Properties::ELEMENTWISE
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        same_number(inputs).map(|_| Unary::Round.into())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(Head(0))])
    }
}

impl Operator for SignSte {
    fn name(&self) -> &'static str {
        "_contrib_sign_ste"
    }

    fn properties(&self) -> Properties {
        Properties::ELEMENTWISE
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        same_number(inputs).map(|_| Unary::Sign.into())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(Head(0))])
    }
}
