//! The methods of an operator that follow from its [`Definition`].

use mxrs_cpu::elementwise::copy;

use super::prelude::*;
use super::recipe;
use crate::operator::Expansion;

impl Definition<'_> {
    pub(crate) fn infer(self, inputs: &[&Spec]) -> Result<Specs> {
        match self {
            Self::Primitive | Self::View => like_first(inputs),
            Self::Other(op) => op.check().and_then(|()| op.0.infer(inputs)),
            Self::Recipe(steps) => recipe::infer(steps, inputs),
        }
    }

    pub(crate) fn run(self, mut call: Call<'_, '_>) -> Result<()> {
        match self {
            Self::Primitive => bail!("it has no kernel for a CPU"),
            Self::View => {
                copy(call.input::<u8>(0), call.output());
                Ok(())
            }
            Self::Other(op) => op.0.run(call),
            Self::Recipe(steps) => recipe::run(steps, call),
        }
    }

    pub(crate) fn gradient(self, g: &mut Rule<'_>) -> Result<Slots> {
        match self {
            Self::Primitive => bail!("it has no gradient"),
            Self::View => Ok(vec![Some(g.reshape(Head(0), g.shape(Input(0)))?)]),
            Self::Other(op) => op.0.gradient(g),
            Self::Recipe(steps) => recipe::gradient(steps, g),
        }
    }

    pub(crate) fn flops(self, inputs: &[&Spec]) -> f64 {
        match self {
            Self::Primitive | Self::View => 0.0,
            Self::Other(op) => op.flops(inputs),
            Self::Recipe(steps) => recipe::flops(steps, inputs),
        }
    }

    pub(crate) fn is_view(&self, inputs: &[&Spec]) -> bool {
        match self {
            Self::Primitive => false,
            Self::View => true,
            Self::Other(op) => op.is_view(inputs),
            Self::Recipe(steps) => recipe::is_view(*steps, inputs),
        }
    }

    pub(crate) fn expansion(&self, inputs: &[&Spec]) -> Option<Expansion> {
        match self {
            Self::Primitive | Self::View => None,
            Self::Other(op) => op.expansion(inputs),
            Self::Recipe(steps) => Expansion::of(*steps, inputs),
        }
    }

    pub(crate) fn expression(self, inputs: &[&Spec]) -> Option<Expression> {
        if let Self::Other(op) = self { op.expression(inputs) } else { None }
    }

    pub(crate) fn lower(self, inputs: &[&Spec]) -> Option<Kernel> {
        if let Self::Other(op) = self { op.lower(inputs) } else { None }
    }
}
