//! Asks an operator for its work on a GPU.

use mxrs_base::Result;
use mxrs_cuda::work::Home;
use mxrs_cuda::{Tensor, Work, is_tf32_allowed};
use mxrs_storage::{DType, Spec};

use crate::operator::{Definition, Op, Operator};

impl Op {
    /// Its work on a GPU. The `outputs` are followed by the inputs that it updates.
    pub fn gpu_work(&self, inputs: &[&Spec], outputs: &[&Spec]) -> Result<Work> {
        let mut work = Work::new(is_tf32_allowed());
        let operand =
            |(index, spec): (usize, &&Spec)| Tensor::dense(Home::Operand(index), 0, spec.shape(), spec.dtype());
        let operands: Vec<_> = inputs.iter().chain(outputs).enumerate().map(operand).collect();
        work.include(&*self.0, &operands[..inputs.len()], &operands[inputs.len()..])?;
        Ok(work)
    }
}

/// Lets an operator's work be made of others'.
pub(crate) trait WorkOfOperators {
    /// Adds another operator's work.
    fn include(&mut self, op: &dyn Operator, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()>;

    /// Runs an operator into scratch memory.
    fn apply(&mut self, op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>>;
}

impl WorkOfOperators for Work {
    fn include(&mut self, op: &dyn Operator, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        if outputs.iter().all(|output| output.size() == 0) {
            return Ok(());
        }
        // No kernel for a GPU reads or writes bfloat16.
        if inputs.iter().chain(outputs).any(|tensor| tensor.dtype() == DType::BF16) {
            return self.go_through_host();
        }
        op.gpu(self, inputs, outputs)?;
        if std::mem::take(&mut self.goes_by_definition) { by_definition(self, op, inputs, outputs) } else { Ok(()) }
    }

    fn apply(&mut self, op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let specs = Tensor::specs(inputs)?;
        let specs: Vec<_> = specs.iter().collect();
        let outputs = op.outputs(&specs)?;
        if op.is_view(&specs) {
            return Ok(vec![inputs[0].reshaped(outputs[0].shape())]);
        }
        let outputs: Vec<_> = outputs.iter().map(|spec| self.scratch(spec.shape(), spec.dtype())).collect();
        self.include(&*op.0, inputs, &outputs).map(|()| outputs)
    }
}

fn by_definition(work: &mut Work, op: &dyn Operator, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let specs = Tensor::specs(inputs)?;
    let specs: Vec<_> = specs.iter().collect();
    let definition = match op.definition(&specs)? {
        Definition::Other(other) => return work.include(&*other.0, inputs, outputs),
        definition => definition,
    };
    let [output] = outputs else { return work.go_through_host() };
    if definition.is_view(&specs) {
        work.copy(&inputs[0].reshaped(&output.shape()), output);
    } else if let Some(expression) = op.expression(&specs) {
        expression.evaluate(work, inputs, output);
    } else if let Some(expansion) = definition.expansion(&specs) {
        let result = expansion.replay(inputs, |op, operands| work.apply(op, operands))?;
        work.copy(&result, output);
    } else {
        return work.go_through_host();
    }
    Ok(())
}
