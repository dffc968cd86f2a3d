//! Asks an operator for its work on a GPU.

use mxrs_storage::Spec;

use crate::cuda::work::Home;
use crate::cuda::{Tensor, Work, is_tf32_allowed};
use crate::error::Result;
use crate::operator::{Op, Operator};

impl Work {
    /// The work of `op`, whose outputs are followed by the inputs that it updates.
    pub fn of(op: &Op, inputs: &[&Spec], outputs: &[&Spec]) -> Result<Self> {
        let mut work = Self::new(is_tf32_allowed());
        let operand =
            |(index, spec): (usize, &&Spec)| Tensor::dense(Home::Operand(index), 0, spec.shape(), spec.dtype());
        let operands: Vec<_> = inputs.iter().chain(outputs).enumerate().map(operand).collect();
        work.include(&**op, &operands[..inputs.len()], &operands[inputs.len()..])?;
        Ok(work)
    }

    /// Adds another operator's work.
    pub(crate) fn include(&mut self, op: &dyn Operator, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        if outputs.iter().all(|output| output.size() == 0) {
            return Ok(());
        }
        op.kernels(self, inputs, outputs)?;
        if std::mem::take(&mut self.goes_by_definition) { self.by_definition(op, inputs, outputs) } else { Ok(()) }
    }

    /// The work of an operator that is a view, an expression or steps in other operators.
    fn by_definition(&mut self, op: &dyn Operator, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let [output] = outputs else { return self.go_through_host() };
        let specs = Tensor::specs(inputs)?;
        let specs: Vec<_> = specs.iter().collect();
        if op.is_view(&specs) {
            self.copy(&inputs[0].reshaped(&output.shape()), output);
        } else if let Some(expression) = op.expression(&specs) {
            expression.evaluate(self, inputs, output);
        } else if let Some(expansion) = op.expansion(&specs) {
            let result = expansion.replay(inputs, |op, operands| self.apply(op, operands))?;
            self.copy(&result, output);
        } else {
            return self.go_through_host();
        }
        Ok(())
    }

    /// Runs an operator into scratch memory.
    pub(crate) fn apply(&mut self, op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let specs = Tensor::specs(inputs)?;
        let specs: Vec<_> = specs.iter().collect();
        let outputs = op.outputs(&specs)?;
        if op.is_view(&specs) {
            return Ok(vec![inputs[0].reshaped(outputs[0].shape())]);
        }
        let outputs: Vec<_> = outputs.iter().map(|spec| self.scratch(spec.shape(), spec.dtype())).collect();
        self.include(&**op, inputs, &outputs).map(|()| outputs)
    }
}
