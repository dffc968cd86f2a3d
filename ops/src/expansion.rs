//! Takes the steps that an operator stands for.

use mxrs_base::Result;

use crate::operator::{Expansion, Op, Slot};

impl Expansion {
    /// The only step, if it takes all the inputs as they are.
    pub fn only_step(&self) -> Option<&Op> {
        let [step] = &self.steps[..] else { return None };
        step.inputs.iter().copied().eq((0..self.inputs).map(Slot::Input)).then_some(&step.op)
    }

    /// Takes the steps on any kind of value, and gives the output. `apply` gives hidden outputs too.
    pub fn replay<T: Clone>(&self, inputs: &[T], mut apply: impl FnMut(&Op, &[T]) -> Result<Vec<T>>) -> Result<T> {
        let mut results: Vec<T> = Vec::new();
        for step in &self.steps {
            let operand = |slot: &Slot| match *slot {
                Slot::Result(index) => results[index].clone(),
                Slot::Input(index) => inputs[index].clone(),
                Slot::Output(_) | Slot::Head(_) => unreachable!("a recipe reads only its inputs"),
            };
            let operands: Vec<_> = step.inputs.iter().map(operand).collect();
            results.extend(apply(&step.op, &operands)?);
        }
        Ok(results.swap_remove(self.result))
    }
}
