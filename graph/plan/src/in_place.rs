//! Lets a step write its result over an input that nothing needs afterwards, which is in the cache by then.

use mxrs_ops::Op;
use mxrs_ops::kernel::{Conv, Fused};
use mxrs_ops::operator::Kernel;

use super::program::{Program, Value};

/// The kernel without one of its inputs, which it then finds in its output; and which one.
fn in_place(kernel: Kernel) -> Option<(Op, usize)> {
    match kernel {
        Kernel::Conv(conv) if conv.int8.is_none() => {
            conv.residual_input().map(|input| (Conv { in_place: true, ..conv }.into(), input))
        }
        Kernel::Fused(fused) => fused.spare.map(|input| (Fused { in_place: true, ..fused }.into(), input)),
        _ => None,
    }
}

/// Works on the steps from `start` on, and leaves the `kept` values as they are.
///
/// The overwritten value stands for the result from then on, so this comes after every pass that looks for producers.
pub(super) fn write_in_place(program: &mut Program, start: usize, kept: &[Value]) {
    let count = program.specs.len();
    let (mut last_use, mut writers, mut pinned) = (vec![0; count], vec![0; count], vec![false; count]);
    program.outputs.iter().chain(kept).for_each(|&value| pinned[value] = true);
    for (at, step) in program.steps.iter().enumerate() {
        step.inputs.iter().chain(&step.outputs).for_each(|&value| last_use[value] = at);
        step.outputs.iter().filter(|_| at >= start).for_each(|&value| writers[value] += 1);
        // A view shares its bytes, and lives on under another name.
        if step.op.is_view(&program.specs_of(&step.inputs)) {
            (pinned[step.inputs[0]], pinned[step.outputs[0]]) = (true, true);
        }
    }
    let mut names: Vec<_> = (0..count).collect();
    for at in start..program.steps.len() {
        let (in_place, step) = (program.kernel(&program.steps[at]).and_then(in_place), &mut program.steps[at]);
        if let Some((op, index)) = in_place {
            let (input, output) = (step.inputs[index], step.outputs[0]);
            let dead = last_use[input] == at && step.inputs.iter().filter(|&&other| other == input).count() == 1;
            if dead && writers[input] > 0 && writers[output] == 1 && !pinned[input] && !pinned[output] {
                (step.op, names[output]) = (op, names[input]);
                step.inputs.remove(index);
            }
        }
        step.inputs.iter_mut().chain(&mut step.outputs).for_each(|value| *value = names[*value]);
    }
}
