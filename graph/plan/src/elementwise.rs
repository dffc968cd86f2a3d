//! Turns each chain of element-wise steps into one kernel, which a GPU compiles as it needs it.

use mxrs_cuda::{Expression, fused};
use mxrs_ops::kernel::{Conv, Fused};
use mxrs_ops::operator::Kernel;
use mxrs_ops::{Result, op};
use mxrs_storage::DType;

use super::program::{Program, Step, Value};

/// Makes each layer's bias a step of its own, which then joins the steps after it.
pub(super) fn split_biases(program: &mut Program) -> Result<()> {
    for step in std::mem::take(&mut program.steps) {
        let plain = |conv: &Conv| conv.prologue.is_none() && conv.epilogue.is_empty();
        let (conv, inputs, bias) = match program.kernel(&step) {
            Some(Kernel::Conv(conv))
                if plain(&conv)
                    && let Some(at) = conv.bias_input() =>
            {
                (conv, &step.inputs[..at], &step.inputs[at])
            }
            _ => {
                program.steps.push(step);
                continue;
            }
        };
        let axis = conv.channel_axis();
        let sum = program.push(&step.origin, Conv { has_bias: false, ..conv }, inputs)?[0];
        let lengths = (axis..program.specs[sum].shape().len()).map(|at| if at == axis { -1 } else { 1 });
        let bias = program.push(&step.origin, op::Reshape::new().shape(Vec::from_iter(lengths)), &[*bias])?[0];
        let op = op::Binary::broadcast(op::Arithmetic::Add).into();
        program.steps.push(Step { op, inputs: [sum, bias][..].into(), ..step });
    }
    Ok(())
}

/// No chain crosses `split`, where the backward pass starts, and the new place of that is returned. `kept` are values
/// that are read from outside the steps.
pub(super) fn fuse_chains(program: &mut Program, split: usize, kept: &[Value]) -> usize {
    let (readers, producers) = (program.readers(kept.iter().copied()), program.producers());
    // A step that reads a state must stay ahead of the one that updates it.
    let mut is_state = vec![false; program.specs.len()];
    program.steps.iter().flat_map(|step| step.split_inputs().1).for_each(|&state| is_state[state] = true);
    let expression = |step: &Step| {
        let (specs, [_, hidden @ ..]) = (program.specs_of(&step.inputs), &step.outputs[..]) else { return None };
        let is_plain =
            hidden.iter().all(|&output| readers[output] == 0) && !step.inputs.iter().any(|&input| is_state[input]);
        let fits = step.inputs.iter().chain(&step.outputs).all(|&value| program.specs[value].dtype() != DType::BF16);
        step.op.expression(&specs).filter(|_| is_plain && fits && !step.op.is_view(&specs))
    };
    let mut expressions: Vec<Option<Expression>> = program.steps.iter().map(expression).collect();
    let mut steps: Vec<_> = std::mem::take(&mut program.steps).into_iter().map(Some).collect();

    for at in 0..steps.len() {
        let (earlier, [Some(step), ..]) = steps.split_at_mut(at) else { continue };
        let Some(mut whole) = expressions[at].take() else { continue };
        let result = &program.specs[step.outputs[0]];
        let mut changed = step.outputs.len() > 1 || step.inputs.len() > whole.input_count();
        step.inputs.truncate(whole.input_count());
        // From the last, since a step's inputs take the place of its output.
        for position in (0..step.inputs.len()).rev() {
            let input = step.inputs[position];
            let Some(from) = producers[input].filter(|&from| readers[input] == 1 && (from < split) == (at < split))
            else {
                continue;
            };
            let Some(joined) =
                expressions[from].as_ref().and_then(|inner| fused(&whole, position, inner, result.shape()))
            else {
                continue;
            };
            let Some(inner) = earlier[from].take() else { continue };
            step.inputs.remove(position);
            step.inputs.insert_from_slice(position, &inner.inputs);
            (whole, changed) = (joined, true);
        }
        if changed {
            let is_spare =
                |&input: &Value| readers[input] == 1 && producers[input].is_some() && program.specs[input] == *result;
            let spare = step.inputs.iter().position(is_spare);
            step.op = Fused { expression: whole.clone(), output: result.clone(), spare, in_place: false }.into();
            step.outputs.truncate(1);
        }
        expressions[at] = Some(whole);
    }
    let split = steps[..split].iter().flatten().count();
    program.steps = steps.into_iter().flatten().collect();
    split
}
