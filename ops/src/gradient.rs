//! Gradient rules, written once in ordinary operators.
//!
//! A rule does not compute. It records steps, which a graph replays by adding nodes and a tape by running them. The
//! record also tells which forward values the steps read, and only those are kept alive.

use mxrs_base::{Error, Result};
use mxrs_storage::{Shape, Spec};
use smallvec::SmallVec;

use crate::operator::{Op, Rule, Slot, Slots, Step};

impl Op {
    /// The steps that give the `wanted` inputs' gradients.
    pub fn differentiate(&self, inputs: &[&Spec], outputs: &[&Spec], wanted: &[bool]) -> Result<Gradient> {
        let mut rule = Rule { wanted, ..Rule::new(inputs, outputs) };
        // The weights have had no part in an empty batch.
        let is_empty = outputs.iter().take(self.ports().output_count).map(|output| output.size()).max() == Some(0);
        let slots =
            if is_empty && !self.properties().is_elementwise { rule.zeros() } else { self.0.gradient(&mut rule) };
        // A step that fails is an operator that the user never called.
        let slots = slots.map_err(|error| match error {
            Error::Operator { .. } => {
                Error::Invalid(format!("its gradient fails in {error}")).in_operator(self.name(), &[])
            }
            _ => error.in_operator(self.name(), inputs),
        })?;
        Ok(rule.finish(slots, wanted))
    }
}

impl<'a> Rule<'a> {
    pub(crate) fn new(inputs: &'a [&'a Spec], outputs: &'a [&'a Spec]) -> Self {
        Self { inputs, outputs, wanted: &[], results: Vec::new(), steps: Vec::new() }
    }

    /// Whether this input's gradient is wanted. A rule need not ask, since steps that nothing reads are dropped.
    pub fn wants(&self, input: usize) -> bool {
        self.wanted.get(input) != Some(&false)
    }

    /// Those of the forward operator.
    pub fn inputs(&self) -> &'a [&'a Spec] {
        self.inputs
    }

    pub(crate) fn spec(&self, slot: Slot) -> &Spec {
        match slot {
            Slot::Input(index) => self.inputs[index],
            Slot::Output(index) | Slot::Head(index) => self.outputs[index],
            Slot::Result(index) => &self.results[index],
        }
    }

    pub(crate) fn specs(&self, slots: &[Slot]) -> SmallVec<[&Spec; 4]> {
        slots.iter().map(|&slot| self.spec(slot)).collect()
    }

    pub(crate) fn steps(&self) -> &[Step<Slot>] {
        &self.steps
    }

    pub(crate) fn shape(&self, slot: Slot) -> Shape {
        self.spec(slot).shape().clone()
    }

    /// Adds a step, and returns its first result.
    pub(crate) fn apply(&mut self, op: impl Into<Op>, operands: &[Slot]) -> Result<Slot> {
        self.push_for_first(op.into(), operands)
    }

    /// Adds a step, and returns all its results.
    pub fn apply_many(&mut self, op: impl Into<Op>, operands: &[Slot]) -> Result<SmallVec<[Slot; 3]>> {
        self.push(op.into(), operands)
    }

    fn push_for_first(&mut self, op: Op, operands: &[Slot]) -> Result<Slot> {
        Ok(self.push(op, operands)?[0])
    }

    fn push(&mut self, op: Op, operands: &[Slot]) -> Result<SmallVec<[Slot; 3]>> {
        let specs = op.outputs(&self.specs(operands))?;
        let outputs: SmallVec<_> = (self.results.len()..).take(specs.len()).map(Slot::Result).collect();
        self.results.extend(specs);
        self.steps.push(Step { op, inputs: operands.into(), outputs: outputs.clone(), origin: () });
        Ok(outputs)
    }

    /// Drops every step that no wanted gradient needs.
    fn finish(mut self, mut gradients: Slots, wanted: &[bool]) -> Gradient {
        gradients.resize(self.inputs.len(), None);
        gradients.iter_mut().zip(wanted).filter(|(_, wanted)| !**wanted).for_each(|(slot, _)| *slot = None);
        let mut readers = vec![0; self.results.len()];
        let count = |readers: &mut [usize], slot: &Slot| {
            if let Slot::Result(index) = *slot {
                readers[index] += 1;
            }
        };
        gradients.iter().flatten().for_each(|slot| count(&mut readers, slot));
        self.steps.reverse();
        self.steps.retain(|step| {
            let needed = step.outputs.iter().filter_map(|slot| slot.result()).any(|index| readers[index] > 0);
            step.inputs.iter().filter(|_| needed).for_each(|slot| count(&mut readers, slot));
            needed
        });
        self.steps.reverse();
        Gradient { steps: self.steps, readers, gradients }
    }
}

/// The recorded steps from an operator's heads to its inputs' gradients.
#[derive(Debug)]
pub struct Gradient {
    steps: Vec<Step<Slot>>,
    /// How many times each result is read.
    readers: Vec<usize>,
    gradients: Slots,
}

impl Gradient {
    /// Whether replaying reads this forward value.
    pub fn reads(&self, slot: Slot) -> bool {
        self.gradients.contains(&Some(slot)) || self.steps.iter().any(|step| step.inputs.contains(&slot))
    }

    /// Whether this input gets a gradient. One that does not has a gradient of zero.
    pub fn reaches(&self, input: usize) -> bool {
        self.gradients[input].is_some()
    }

    /// Takes the steps on any kind of value. `fetch` gives the inputs, outputs and heads that they read.
    pub fn replay<State, T: Clone>(
        &self,
        state: &mut State,
        fetch: impl Fn(&mut State, Slot) -> Result<T>,
        apply: impl Fn(&mut State, &Op, &[T]) -> Result<Vec<T>>,
    ) -> Result<Vec<Option<T>>> {
        let mut results: Vec<_> = self.readers.iter().map(|&readers| (None, readers)).collect();
        let read = |state: &mut State, results: &mut [(Option<T>, usize)], slot| {
            let Slot::Result(index) = slot else { return fetch(state, slot) };
            // The last reader takes the value, so that its memory goes as early as it can.
            let (value, readers) = &mut results[index];
            *readers -= 1;
            Ok(if *readers == 0 { value.take() } else { value.clone() }.expect("steps come after their operands"))
        };
        for step in &self.steps {
            let operands: Result<SmallVec<[T; 3]>> =
                step.inputs.iter().map(|&slot| read(state, &mut results, slot)).collect();
            for (index, value) in
                step.outputs.iter().filter_map(|slot| slot.result()).zip(apply(state, &step.op, &operands?)?)
            {
                results[index].0 = (results[index].1 > 0).then_some(value);
            }
        }
        self.gradients.iter().map(|slot| slot.map(|slot| read(state, &mut results, slot)).transpose()).collect()
    }
}
