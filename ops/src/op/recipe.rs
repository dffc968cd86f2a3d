//! Operators that are defined by steps in other operators, from which their inference, kernel and gradient all follow.

use std::rc::Rc;

use mxrs_base::{Error, Result};
use mxrs_cpu::elementwise::copy;
use mxrs_storage::{Buffer, Spec, View, ViewMut};
use smallvec::{SmallVec, smallvec};

use crate::call::Call;
use crate::operator::{Expansion, Recipe, Rule, Slot, Slots, Specs};

fn record<'a>(recipe: &dyn Recipe, inputs: &'a [&'a Spec]) -> Result<(Rule<'a>, Slot)> {
    let mut rule = Rule::new(inputs, &[]);
    let result = recipe.steps(&mut rule).map_err(Error::without_operator)?;
    Ok((rule, result))
}

pub(crate) fn infer(recipe: &dyn Recipe, inputs: &[&Spec]) -> Result<Specs> {
    record(recipe, inputs).map(|(rule, result)| smallvec![rule.spec(result).clone()])
}

pub(crate) fn flops(recipe: &dyn Recipe, inputs: &[&Spec]) -> f64 {
    let Ok((rule, _)) = record(recipe, inputs) else { return 0.0 };
    rule.steps().iter().map(|step| step.op.flops(&rule.specs(&step.inputs))).sum()
}

impl Expansion {
    /// `None` if the inputs do not fit.
    pub(crate) fn of(recipe: &dyn Recipe, inputs: &[&Spec]) -> Option<Self> {
        let (mut rule, mut result) = record(recipe, inputs).ok()?;
        if let Slot::Input(_) = result {
            result = rule.apply(crate::op::Identity::new(), &[result]).ok()?;
        }
        let Slot::Result(result) = result else { unreachable!("a recipe reads only its inputs") };
        Some(Self { steps: rule.steps().into(), inputs: inputs.len(), result })
    }
}

/// Whether the output has the first input's very bytes.
pub(crate) fn is_view(recipe: &dyn Recipe, inputs: &[&Spec]) -> bool {
    record(recipe, inputs).is_ok_and(|(rule, result)| stored_in(&rule, result) == Slot::Input(0))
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
    let Call { context, inputs, outputs: [output], random } = call else { unreachable!("a recipe has one output") };
    let specs: SmallVec<[_; 4]> = inputs.iter().map(View::spec).collect();
    let (rule, result) = record(recipe, &specs)?;
    let last = stored_in(&rule, result);
    let mut held: Vec<Option<Memory>> = Vec::new();
    let memory = |held: &[Option<Memory>], slot| match slot {
        Slot::Result(index) => held[index].clone().expect("a value is held until its last reader"),
        Slot::Input(index) => Memory::Input(index),
        Slot::Output(_) | Slot::Head(_) => unreachable!("a recipe reads only its inputs"),
    };
    let mut readers = vec![0; rule.results.len()];
    let reads = rule.steps().iter().flat_map(|step| &step.inputs).chain([&result]);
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
        let scratch = |slot| (slot != last).then(|| Buffer::new(context, rule.spec(slot).bytes())).transpose();
        let mut buffers: Vec<_> = results.clone().map(scratch).collect::<Result<_, _>>()?;
        let (mut own, mut targets) = (Some(output.bytes()), Vec::new());
        for (buffer, slot) in buffers.iter_mut().zip(results) {
            let bytes = buffer.as_deref_mut().or_else(|| own.take()).unwrap_or_default();
            targets.push(ViewMut::new(rule.spec(slot), bytes)?);
        }
        step.op.run_any_dtype(Call { context, inputs: &views, outputs: &mut targets, random })?;
        held.extend(buffers.into_iter().map(|it| Some(it.map_or(Memory::Output, |it| Memory::Scratch(it.into())))));
    }
    if let Slot::Input(index) = last {
        copy(inputs[index].bytes(), output.bytes());
    }
    Ok(())
}

/// Takes the steps again, and then each one's own rule, last first. Steps that no gradient reads are dropped later.
pub(crate) fn gradient(recipe: &dyn Recipe, g: &mut Rule<'_>) -> Result<Slots> {
    let result = recipe.steps(g)?;
    let mut heads = vec![(result, Slot::Head(0))];
    // Beside floats, integers are positions and conditions.
    let has_floats = g.inputs().iter().any(|input| input.dtype().is_float());
    let head_of = |g: &mut Rule<'_>, heads: &[(Slot, Slot)], slot| {
        let mut parts = heads.iter().filter(|(of, _)| *of == slot).map(|(_, head)| *head);
        let Some(first) = parts.next().filter(|_| g.spec(slot).dtype().is_float() || !has_floats) else {
            return Ok(None);
        };
        parts.try_fold(first, |sum, part| g.apply(crate::op::AddN::new(2), &[sum, part])).map(Some)
    };
    for step in g.steps().to_vec().into_iter().rev().filter(|step| !step.inputs.is_empty()) {
        let results = &step.outputs;
        let Some(head) = head_of(g, &heads, results[0])? else { continue };
        let wanted = vec![true; step.inputs.len()];
        let rule = step.op.differentiate(&g.specs(&step.inputs), &g.specs(results), &wanted)?;
        let fetch = |_: &mut Rule<'_>, slot| match slot {
            Slot::Input(index) => Ok(step.inputs[index]),
            Slot::Output(index) => Ok(if results[index] == result { Slot::Output(0) } else { results[index] }),
            Slot::Head(0) => Ok(head),
            _ => unreachable!("each step of a recipe has one visible output"),
        };
        let gradients = rule.replay(g, fetch, |g, op, operands| Ok(g.apply_many(op, operands)?.into_vec()))?;
        heads.extend(step.inputs.iter().zip(gradients).filter_map(|(&of, head)| Some((of, head?))));
    }
    (0..g.inputs().len()).map(|input| head_of(g, &heads, Slot::Input(input))).collect()
}
