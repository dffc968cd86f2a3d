//! The gradient of a bias just before a BatchNorm is zero, and summing would only find rounding errors.

use mxrs_base::geometry::Channels;
use mxrs_ops::kernel::NormGradient;
use mxrs_ops::op;
use mxrs_ops::operator::Kernel;
use mxrs_storage::Shape;

use super::program::{Program, Values};

/// The channels over each of which the data's gradient adds up to zero, since shifting one changes nothing.
fn balanced_channels(NormGradient { norm, has_addend }: &NormGradient, shape: &Shape) -> Option<Channels> {
    let axis = norm.axis.rem_euclid(shape.len() as isize) as usize;
    (norm.momentum.is_some() && !has_addend).then(|| Channels::around(shape, axis))
}

/// Replaces such sums among the steps from `start` on.
pub(super) fn zero_biases_before_norms(program: &mut Program, start: usize) {
    let producers = program.producers();
    for at in start..program.steps.len() {
        let step = &program.steps[at];
        if let Some(Kernel::ChannelSum(summed)) = program.kernel(step)
            && let Some(producer) = producers[step.inputs[0]].map(|at| &program.steps[at])
            && producer.outputs[0] == step.inputs[0]
            && let Some(Kernel::NormGradient(back)) = program.kernel(producer)
            && balanced_channels(&back, program.specs[step.inputs[0]].shape()) == Some(summed)
        {
            let sums = &program.specs[step.outputs[0]];
            let zeros = op::Full::new(sums.shape().to_vec(), 0.0).dtype(sums.dtype());
            (program.steps[at].op, program.steps[at].inputs) = (zeros.into(), Values::new());
        }
    }
}
