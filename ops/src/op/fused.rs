//! A chain of element-wise operators as one, on a GPU.

use crate::op::prelude::*;

impl Expression {
    /// An operator that gives only this. It offers to write over the `spare` input, which must be like the output.
    pub fn into_op(self, output: Spec, spare: Option<usize>) -> Op {
        Fused { expression: self, output, spare, overwritten: None }.into()
    }
}

#[derive(Clone, Debug)]
struct Fused {
    expression: Expression,
    output: Spec,
    spare: Option<usize>,
    /// The expression's input that is found in the output. A thread reads its own elements before it writes them.
    overwritten: Option<usize>,
}

impl Attributes for Fused {}

impl Operator for Fused {
    fn name(&self) -> &'static str {
        "_mxrs_fused"
    }

    fn input_count(&self) -> usize {
        self.expression.input_count() - usize::from(self.overwritten.is_some())
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        Ok([self.output.clone()].into())
    }

    fn run(&self, _: Call<'_, '_>) -> Result<()> {
        bail!("it runs only on a GPU")
    }

    fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let mut inputs = inputs.to_vec();
        self.overwritten.iter().for_each(|&input| inputs.insert(input, outputs[0].clone()));
        self.expression.evaluate(work, &inputs, &outputs[0]);
        Ok(())
    }

    fn overwriting(&self) -> Option<(Op, usize)> {
        self.spare.map(|input| (Self { spare: None, overwritten: Some(input), ..self.clone() }.into(), input))
    }
}
