//! Operators that are defined by steps in other operators, from which their inference, kernel and gradient all follow.

use std::rc::Rc;

use mxrs_base::{Error, Result};
use mxrs_cpu::elementwise::copy;
use mxrs_storage::{Buffer, Spec, View, ViewMut};
use smallvec::SmallVec;

use crate::call::Call;
use crate::operator::{Expansion, Recipe, Rule, Slot, Slots, Specs};

fn record<'a>(recipe: &dyn Recipe, inputs: &'a [&'a Spec]) -> Result<(Rule<'a>, SmallVec<[Slot; 3]>)> {
    let mut rule = Rule::new(inputs, &[]);
    let results = recipe.outputs(&mut rule).map_err(Error::without_operator)?;
    Ok((rule, results))
}

pub(crate) fn infer(recipe: &dyn Recipe, inputs: &[&Spec]) -> Result<Specs> {
    record(recipe, inputs).map(|(rule, results)| rule.specs(&results).into_iter().cloned().collect())
}

pub(crate) fn flops(recipe: &dyn Recipe, inputs: &[&Spec]) -> f64 {
    let Ok((rule, _)) = record(recipe, inputs) else { return 0.0 };
    rule.steps().iter().map(|step| step.op.flops(&rule.specs(&step.inputs))).sum()
}

impl Expansion {
    /// `None` if the inputs do not fit, or if there are several outputs.
    pub(crate) fn of(recipe: &dyn Recipe, inputs: &[&Spec]) -> Option<Self> {
        let (mut rule, results) = record(recipe, inputs).ok()?;
        let [mut result] = results[..] else { return None };
        if let Slot::Input(_) = result {
            result = rule.apply(crate::op::Identity::new(), &[result]).ok()?;
        }
        let Slot::Result(result) = result else { unreachable!("a recipe reads only its inputs") };
        Some(Self { steps: rule.steps().into(), inputs: inputs.len(), result })
    }
}

/// Whether the output has the first input's very bytes.
pub(crate) fn is_view(recipe: &dyn Recipe, inputs: &[&Spec]) -> bool {
    record(recipe, inputs)
        .is_ok_and(|(rule, results)| results.len() == 1 && stored_in(&rule, results[0]) == Slot::Input(0))
}

/// The value whose memory a slot is a view of.
fn stored_in(rule: &Rule<'_>, mut slot: Slot) -> Slot {
    for step in rule.steps().iter().rev() {
        if step.outputs.first() == Some(&slot) && step.op.is_view(&rule.specs(&step.inputs)) {
            slot = step.inputs[0];
        }
    }
    slot
}

#[derive(Clone)]
enum Memory {
    Input(usize),
    Scratch(Rc<Buffer>),
    Output,
}

/// Views cost nothing, scratch memory goes after its last reader, and the last real step writes the output itself.
pub(crate) fn run(recipe: &dyn Recipe, call: Call<'_, '_>) -> Result<()> {
    let Call { context, inputs, outputs, random } = call;
    let specs: SmallVec<[_; 4]> = inputs.iter().map(View::spec).collect();
    let (rule, results) = record(recipe, &specs)?;
    // One of several outputs may be read by later steps, so those are copied at the end.
    let last = (results.len() == 1).then(|| stored_in(&rule, results[0]));
    let mut held: Vec<Option<Memory>> = Vec::new();
    let memory = |held: &[Option<Memory>], slot| match slot {
        Slot::Result(index) => held[index].clone().expect("a value is held until its last reader"),
        Slot::Input(index) => Memory::Input(index),
        Slot::Output(_) | Slot::Head(_) => unreachable!("a recipe reads only its inputs"),
    };
    let mut readers = vec![0; rule.results.len()];
    let reads = rule.steps().iter().flat_map(|step| &step.inputs).chain(&results);
    reads.filter_map(|slot| slot.result()).for_each(|index| readers[index] += 1);

    for step in rule.steps() {
        let operands: SmallVec<[_; 4]> = step.inputs.iter().map(|&slot| memory(&held, slot)).collect();
        for index in step.inputs.iter().filter_map(|slot| slot.result()) {
            readers[index] -= 1;
            held[index].take_if(|_| readers[index] == 0);
        }
        if step.op.is_view(&rule.specs(&step.inputs)) {
            held.push(Some(operands[0].clone()));
            continue;
        }
        let mut views = SmallVec::<[_; 4]>::new();
        for (operand, &slot) in operands.iter().zip(&step.inputs) {
            views.push(match operand {
                Memory::Input(index) => View::new(rule.spec(slot), inputs[*index].bytes())?,
                Memory::Scratch(buffer) => View::new(rule.spec(slot), buffer)?,
                Memory::Output => unreachable!("only views follow the step that writes the output"),
            });
        }
        let results = step.outputs.iter().copied();
        let scratch = |slot| (Some(slot) != last).then(|| Buffer::new(context, rule.spec(slot).bytes())).transpose();
        let mut buffers: Vec<_> = results.clone().map(scratch).collect::<Result<_, _>>()?;
        let (mut own, mut targets) = (Some(outputs[0].bytes()), Vec::new());
        for (buffer, slot) in buffers.iter_mut().zip(results) {
            let bytes = buffer.as_deref_mut().or_else(|| own.take()).unwrap_or_default();
            targets.push(ViewMut::new(rule.spec(slot), bytes)?);
        }
        step.op.run_any_dtype(Call { context, inputs: &views, outputs: &mut targets, random })?;
        held.extend(buffers.into_iter().map(|it| Some(it.map_or(Memory::Output, |it| Memory::Scratch(it.into())))));
    }
    for (&result, output) in results.iter().zip(outputs) {
        match memory(&held, result) {
            Memory::Input(index) => copy(inputs[index].bytes(), output.bytes()),
            Memory::Scratch(buffer) => copy(&buffer, output.bytes()),
            Memory::Output => {}
        }
    }
    Ok(())
}

/// Takes the steps again, and then each one's own rule, last first. Steps that no gradient reads are dropped later.
pub(crate) fn gradient(recipe: &dyn Recipe, g: &mut Rule<'_>) -> Result<Slots> {
    let results = recipe.outputs(g)?;
    g.back_through_steps(&results)
}

impl Rule<'_> {
    /// The inputs' gradients, given that the steps so far compute the operator's first outputs as `results`.
    pub(crate) fn back_through_steps(&mut self, results: &[Slot]) -> Result<Slots> {
        self.back_from(results.iter().copied().zip((0..).map(Slot::Head)).collect(), results)
    }

    /// The same from any values, each with the gradient at it.
    pub(crate) fn back_from(&mut self, mut heads: Vec<(Slot, Slot)>, results: &[Slot]) -> Result<Slots> {
        // Beside floats, integers are positions and conditions.
        let has_floats = self.inputs().iter().any(|input| input.dtype().is_float());
        let head_of = |g: &mut Rule<'_>, heads: &[(Slot, Slot)], slot| {
            let mut parts = heads.iter().filter(|(of, _)| *of == slot).map(|(_, head)| *head);
            let Some(first) = parts.next().filter(|_| g.spec(slot).dtype().is_float() || !has_floats) else {
                return Ok(None);
            };
            parts.try_fold(first, |sum, part| g.apply(crate::op::AddN::new(2), &[sum, part])).map(Some)
        };
        for step in self.steps().to_vec().into_iter().rev().filter(|step| !step.inputs.is_empty()) {
            let arrived: Slots = step.outputs.iter().map(|&it| head_of(self, &heads, it)).collect::<Result<_>>()?;
            if arrived.iter().all(Option::is_none) {
                continue;
            }
            let wanted = vec![true; step.inputs.len()];
            let rule = step.op.differentiate(&self.specs(&step.inputs), &self.specs(&step.outputs), &wanted)?;
            let as_output = |slot: Slot| results.iter().position(|&result| result == slot).map_or(slot, Slot::Output);
            let fetch = |g: &mut Rule<'_>, slot| match slot {
                Slot::Input(index) => Ok(step.inputs[index]),
                Slot::Output(index) => Ok(as_output(step.outputs[index])),
                Slot::Head(index) => arrived[index].map_or_else(|| g.zeros_like(step.outputs[index]), Ok),
                Slot::Result(_) => unreachable!("a rule keeps its own results"),
            };
            let gradients = rule.replay(self, fetch, |g, op, operands| Ok(g.apply_many(op, operands)?.into_vec()))?;
            heads.extend(step.inputs.iter().zip(gradients).filter_map(|(&of, head)| Some((of, head?))));
        }
        (0..self.inputs().len()).map(|input| head_of(self, &heads, Slot::Input(input))).collect()
    }
}
