//! Moves a factor for each channel into the layer before it, or lets the layer after it apply it.

use mxrs_base::geometry::Layout;
use mxrs_cpu::machine::cache_bytes;
use mxrs_ops::kernel::Scale;
use mxrs_ops::operator::Kernel;
use mxrs_ops::{Result, op};
use mxrs_storage::{DType, Shape};

use super::prepack::constants;
use super::program::{Program, Step, Value};

/// Multiplies the weights by constant factors, such as ConvNeXt's layer scale. That happens when they are packed.
pub(super) fn fold_scales(program: &mut Program) -> Result<()> {
    let (readers, producers, is_constant) = (program.readers([]), program.producers(), constants(program));
    let scaled_layer = |step: &Step, side: usize| {
        let (data, factors) = (step.inputs[side], step.inputs[1 - side]);
        let layer = &program.steps[producers[data].filter(|_| readers[data] == 1 && is_constant[factors])?];
        let Kernel::Conv(conv) = program.kernel(layer)? else { return None };
        let (output, lengths) = (&program.specs[data], program.specs[factors].shape());
        let is_rounded = |weight: Value| {
            let kernel = producers[weight].and_then(|at| program.kernel(&program.steps[at]));
            matches!(kernel, Some(Kernel::Int8Weights(_)))
        };
        let fits = conv.is_forward()
            && conv.target_layout() == Layout::ChannelsLast
            && output.dtype() == DType::F32
            && *output == program.specs[step.outputs[0]]
            && (lengths.last(), lengths.size()) == (Some(&conv.geometry.filters), conv.geometry.filters)
            && layer.inputs[1..].iter().all(|&weight| is_constant[weight] && !is_rounded(weight));
        fits.then(|| (layer.clone(), factors))
    };
    let found = |step: &Step| match program.kernel(step)? {
        Kernel::Multiply => scaled_layer(step, 0).or_else(|| scaled_layer(step, 1)),
        _ => None,
    };
    let found: Vec<_> = program.steps.iter().map(found).collect();
    for (step, found) in std::mem::take(&mut program.steps).into_iter().zip(found) {
        let Some((mut layer, factors)) = found else {
            program.steps.push(step);
            continue;
        };
        for weight in &mut layer.inputs[1..] {
            let lengths = program.specs[*weight].shape().iter().enumerate();
            let by_filter: Shape = lengths.map(|(axis, &len)| if axis == 0 { len } else { 1 }).collect();
            let factors = program.push(&step.origin, op::WithShape(by_filter), &[factors])?[0];
            *weight = program.push(&step.origin, op::Binary::broadcast(op::Arithmetic::Mul), &[*weight, factors])?[0];
        }
        program.steps.push(Step { outputs: step.outputs, ..layer });
    }
    program.drop_unread_steps();
    Ok(())
}

/// Makes a [`Scale`] of a large image times a vector, as in squeeze-and-excitation, since a prologue can do that.
pub(super) fn name_scales(program: &mut Program) -> Result<()> {
    for step in std::mem::take(&mut program.steps) {
        let is_scaled = |&side: &usize| {
            let [data, factors] = [side, 1 - side].map(|at| &program.specs[step.inputs[at]]);
            matches!((&data.shape()[..], &factors.shape()[..]), ([_, _, _, channels], [1, 1, 1, own]) if channels == own)
                && data.dtype() == DType::F32
                && data.bytes() > cache_bytes() / 2
        };
        let is_product = matches!(program.kernel(&step), Some(Kernel::Multiply));
        let Some(side) = (0..2).filter(|_| is_product).find(is_scaled) else {
            program.steps.push(step);
            continue;
        };
        let (data, factors) = (step.inputs[side], step.inputs[1 - side]);
        let shape = program.specs[factors].shape().to_vec();
        // These zeros change no bit.
        let means = program.push(&step.origin, op::Full::new(shape.clone(), 0.0), &[])?[0];
        let betas = program.push(&step.origin, op::Full::new(shape.clone(), -0.0), &[])?[0];
        let joined = program.push(&step.origin, op::Concat::new(3).dim(3), &[means, factors, betas])?[0];
        let constants = program.push(&step.origin, op::WithShape([3 * shape[3]].into()), &[joined])?[0];
        program.steps.push(Step { op: Scale::default().into(), inputs: [data, constants][..].into(), ..step });
    }
    Ok(())
}
