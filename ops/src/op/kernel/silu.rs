use mxrs_cpu::activation::Curve;

use crate::kernel::Silu;
use crate::op::prelude::*;

impl Attributes for Silu {}

impl Operator for Silu {
    fn name(&self) -> &'static str {
        "_mxrs_silu"
    }

    fn properties(&self) -> Properties {
        Properties::ELEMENTWISE
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        mxrs_cpu::for_f32()?.activate(Curve::Gated(Gating::Silu), call.input(0), call.output());
        Ok(())
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::Gating(Gating::Silu))
    }
}
