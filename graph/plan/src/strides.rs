//! Computes fewer pixels where a later step would throw some away.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use mxrs_base::geometry::Axis;
use mxrs_ops::kernel::Conv;
use mxrs_ops::operator::Kernel;
use mxrs_ops::{Error, Op, Result, op};
use mxrs_storage::Spec;

use super::program::{Origin, Program, Step, Value};

/// Whether it reads one pixel of NCHW images for each that it writes.
pub(super) fn is_pointwise(conv: &Conv) -> bool {
    let sees_one_pixel = |axis: &Axis| (axis.kernel, axis.pad) == (1, 0);
    conv.is_forward() && conv.is_planar() && [conv.geometry.height, conv.geometry.width].iter().all(sees_one_pixel)
}

pub(super) fn stride_of(conv: &Conv) -> Stride {
    [conv.geometry.height.stride, conv.geometry.width.stride]
}

/// Every so many rows and columns.
type Stride = [usize; 2];

/// How a step gives only the pixels at a stride.
enum Thinned {
    /// It is given only those of its images, as each pixel depends on that pixel alone.
    Inputs,
    /// This takes its place.
    Strided(Op),
}

fn thinned(program: &Program, step: &Step, stride: Stride) -> Option<Thinned> {
    let properties = step.op.properties();
    if properties.is_elementwise && !properties.is_random {
        let is_image = |input: &Spec| input.shape().len() == 4 && input.dtype().is_float();
        return step.inputs.iter().all(|&input| is_image(&program.specs[input])).then_some(Thinned::Inputs);
    }
    match program.kernel(step)? {
        Kernel::Norm(norm) if norm.momentum.is_none() && norm.axis == 1 => Some(Thinned::Inputs),
        Kernel::Conv(mut conv) if conv.is_forward() && conv.is_planar() && stride_of(&conv) == [1, 1] => {
            if is_pointwise(&conv) {
                return Some(Thinned::Inputs);
            }
            for (at, axis) in [&mut conv.geometry.height, &mut conv.geometry.width].into_iter().enumerate() {
                (axis.stride, axis.output) = (stride[at], axis.output.div_ceil(stride[at]));
                conv.shape[2 + at] = axis.output;
            }
            Some(Thinned::Strided(conv.into()))
        }
        _ => None,
    }
}

/// If all that a step's stride does is skip pixels: the stride, and the step for an input without those.
fn without_stride(program: &Program, step: &Step) -> Option<Change> {
    let Kernel::Conv(mut conv) = program.kernel(step)? else { return None };
    let stride = Some(stride_of(&conv)).filter(|&stride| stride != [1, 1] && is_pointwise(&conv))?;
    for axis in [&mut conv.geometry.height, &mut conv.geometry.width] {
        (axis.input, axis.stride) = (axis.output, 1);
    }
    Some(Change::Unstride(stride, conv.into()))
}

/// Picks the pixels at a stride.
fn every(stride: Stride) -> op::Pooling {
    op::Pooling::new().kernel(vec![1, 1]).stride(stride.to_vec()).pool_type(op::PoolType::Sum)
}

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
    if step.op.properties().is_elementwise { step.inputs.len() } else { 1 }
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
                entry.insert(program.push(origin, every(stride), &[value])?[0]);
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
        let read_at = |&at: &usize| {
            let reader = &program.steps[at];
            changes[at].as_ref()?.reads_at().filter(|_| !reader.inputs[image_count(reader)..].contains(&output))
        };
        let alone = readers[output].len() == read_counts[output] && others.iter().all(|&other| read_counts[other] == 0);
        let agreed = |stride: &Stride| alone && readers[output].iter().all(|reader| read_at(reader) == Some(*stride));
        let stride = readers[output].first().and_then(read_at).filter(agreed);
        let thin = stride.and_then(|stride| Some(Change::Thin(stride, thinned(program, step, stride)?)));
        changes[at] = thin.or_else(|| without_stride(program, step));
    }
    changes
}
