//! A chain of element-wise operators as one, on a GPU.

use crate::kernel::Fused;
use crate::op::prelude::*;

impl Attributes for Fused {}

impl Operator for Fused {
    fn name(&self) -> &'static str {
        "_mxrs_fused"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_input_count(self.expression.input_count() - usize::from(self.in_place))
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        Ok([self.output.clone()].into())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let mut inputs = inputs.to_vec();
        self.spare.iter().filter(|_| self.in_place).for_each(|&input| inputs.insert(input, outputs[0].clone()));
        self.expression.evaluate(work, &inputs, &outputs[0]);
        Ok(())
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::Fused(self.clone()))
    }
}
