//! Makes one step of two products and the softmax between them, where nothing else reads the scores.

use mxrs_cpu::attention::Attention;
use mxrs_ops::kernel::Attend;
use mxrs_ops::operator::Kernel;
use mxrs_storage::DType;

use super::program::{Program, Step, Value};

pub(super) fn fuse_attention(program: &mut Program) {
    let (readers, producers) = (program.readers([]), program.producers());
    for at in 0..program.steps.len() {
        // The step that gives a value to one reader only, through any views.
        let source = |mut value: Value| loop {
            let step = &program.steps[producers[value].filter(|_| readers[value] == 1)?];
            if !step.op.is_view(&program.specs_of(&step.inputs)) {
                return Some(step);
            }
            value = step.inputs[0];
        };
        let last = &program.steps[at];
        if let Some(Kernel::Products(mixing)) = program.kernel(last)
            && let Some(softmax) = source(last.inputs[0])
            && let Some(Kernel::Softmax(temperature)) = program.kernel(softmax)
            && let Some(first) = source(softmax.inputs[0])
            && let Some(Kernel::Products(scores)) = program.kernel(first)
            && let (attention, output) =
                (Attention { scores, temperature: temperature as f32, mixing }, &program.specs[last.outputs[0]])
            && attention.fits()
            && output.dtype() == DType::F32
            && program.specs[softmax.inputs[0]].shape().last() == Some(&scores.columns)
        {
            let (op, inputs) =
                (Attend(attention, output.shape().clone()).into(), [first.inputs[0], first.inputs[1], last.inputs[1]]);
            program.steps[at] = Step { op, inputs: inputs.into(), ..last.clone() };
        }
    }
    program.drop_unread_steps();
}
