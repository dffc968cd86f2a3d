//! Computes fewer pixels or channels where a later step would throw some away.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use mxrs_ops::internal::Thinned;
use mxrs_ops::{Error, Op, Result, op};

use super::program::{Origin, Program, Step, Value, Values};

/// Swaps a linear pooling and a pointwise convolution that follow each other, where the other order is less work.
pub(super) fn pool_where_it_is_cheaper(program: &mut Program) {
    let (readers, producers) = (program.readers([]), program.producers());
    for at in 0..program.steps.len() {
        let second = &program.steps[at];
        let link = second.inputs.first().filter(|&&link| readers[link] == 1);
        let Some(before) = link.and_then(|&link| producers[link]) else { continue };
        let first = &program.steps[before];
        let commute = (first.op.mixes_only_channels() && second.op.mixes_only_pixels())
            || (first.op.mixes_only_pixels() && second.op.mixes_only_channels());
        // The second step moves up, so its weights must be there from the start.
        if !commute || second.inputs[1..].iter().any(|&weight| weight >= program.input_count) {
            continue;
        }
        let with_data =
            |step: &Step, data: Value| -> Values { [data].iter().chain(&step.inputs[1..]).copied().collect() };
        let (link, early) = (second.inputs[0], with_data(second, first.inputs[0]));
        let Ok(mut between) = second.op.outputs(&program.specs_of(&early)) else { continue };
        let mut late_specs = program.specs_of(&first.inputs);
        let now = first.op.flops(&late_specs) + second.op.flops(&program.specs_of(&second.inputs));
        late_specs[0] = &between[0];
        let swapped = second.op.flops(&program.specs_of(&early)) + first.op.flops(&late_specs);
        drop(late_specs);
        if swapped < now || (swapped == now && between[0].size() < program.specs[link].size()) {
            let early = Step { inputs: early, outputs: first.outputs.clone(), ..second.clone() };
            let late = Step { inputs: with_data(first, link), outputs: second.outputs.clone(), ..first.clone() };
            (program.steps[before], program.steps[at], program.specs[link]) = (early, late, between.swap_remove(0));
        }
    }
}

/// Every so many rows and columns.
type Stride = [usize; 2];

/// What can be done about a step.
enum Change {
    /// It gives only the pixels at a stride.
    Thin(Stride, Thinned),
    /// It does without its stride, if it is given only the pixels that it reads.
    Unstride(Stride, Op),
}

impl Change {
    /// The stride at which the step then reads its images.
    fn reads_at(&self) -> Option<Stride> {
        match *self {
            Self::Thin(stride, Thinned::Inputs) | Self::Unstride(stride, _) => Some(stride),
            Self::Thin(_, Thinned::Strided(_)) => None,
        }
    }
}

fn image_count(step: &Step) -> usize {
    if step.op.is_elementwise() { step.inputs.len() } else { 1 }
}

/// Where only strided pointwise convolutions read an image, has the steps before them compute only those pixels.
pub(super) fn skip_unread_pixels(program: &mut Program) -> Result<()> {
    let changes = changes(program);
    // The strides at which thinned steps read each value.
    let mut wanted = vec![Vec::new(); program.specs.len()];
    for (step, change) in program.steps.iter().zip(&changes) {
        if let Some(Change::Thin(stride, Thinned::Inputs)) = change {
            step.inputs[..image_count(step)].iter().for_each(|&input| wanted[input].push(*stride));
        }
    }
    let mut thin = HashMap::new();
    // A value that others read whole is thinned as soon as it is there, so that nothing comes between steps that fuse.
    let pick = |program: &mut Program, thin: &mut HashMap<_, _>, origin: &Origin, value: Value| {
        for &stride in &wanted[value] {
            if let Entry::Vacant(entry) = thin.entry((value, stride)) {
                entry.insert(program.push(origin, op::Pooling::every(stride), &[value])?[0]);
            }
        }
        Ok::<_, Error>(())
    };
    let (steps, origin) = (std::mem::take(&mut program.steps), Origin::new("input", "Pooling"));
    (0..program.input_count).try_for_each(|input| pick(program, &mut thin, &origin, input))?;
    for (mut step, change) in steps.into_iter().zip(changes) {
        match change {
            Some(Change::Thin(stride, thinned)) => {
                let images = image_count(&step);
                match thinned {
                    Thinned::Strided(op) => step.op = op,
                    Thinned::Inputs => {
                        step.inputs[..images].iter_mut().for_each(|input| *input = thin[&(*input, stride)])
                    }
                }
                thin.insert((step.outputs[0], stride), program.push(&step.origin, step.op, &step.inputs)?[0]);
                continue;
            }
            Some(Change::Unstride(stride, op)) => {
                if let Some(&value) = thin.get(&(step.inputs[0], stride)) {
                    (step.op, step.inputs[0]) = (op, value);
                }
            }
            None => {}
        }
        program.steps.push(step.clone());
        step.outputs.iter().try_for_each(|&output| pick(program, &mut thin, &step.origin, output))?;
    }
    Ok(())
}

/// Goes from the last step to the first. One can be thinned if all its readers read it at one stride.
fn changes(program: &Program) -> Vec<Option<Change>> {
    let (read_counts, readers) = (program.readers([]), program.reading_steps());
    let mut changes: Vec<Option<Change>> = program.steps.iter().map(|_| None).collect();
    for (at, step) in program.steps.iter().enumerate().rev() {
        let Some((&output, others)) = step.outputs.split_first() else { continue };
        let stride_of = |&at: &usize| {
            let reader = &program.steps[at];
            changes[at].as_ref()?.reads_at().filter(|_| !reader.inputs[image_count(reader)..].contains(&output))
        };
        let alone = readers[output].len() == read_counts[output] && others.iter().all(|&other| read_counts[other] == 0);
        let agreed = |stride: &Stride| alone && readers[output].iter().all(|reader| stride_of(reader) == Some(*stride));
        let stride = readers[output].first().and_then(stride_of).filter(agreed);
        let thin = stride
            .and_then(|stride| Some(Change::Thin(stride, step.op.thinned(&program.specs_of(&step.inputs), stride)?)));
        changes[at] = thin.or_else(|| step.op.without_stride().map(|(op, stride)| Change::Unstride(stride, op)));
    }
    changes
}
