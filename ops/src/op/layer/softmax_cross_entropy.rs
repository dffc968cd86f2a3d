use mxrs_base::geometry::Channels;

use super::softmax::run_softmax;
use super::softmax_output::{class_of, one_label_per_row};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["softmax_cross_entropy"], SoftmaxCrossEntropy::parse);
}

/// MXNet counts no chance as less than this.
const LEAST_CHANCE: f64 = 1e-8;

attributes! {
    /// `softmax_cross_entropy`: the sum over a matrix's rows of the cross-entropy of their softmax with a `label`.
    ///
    /// As in MXNet, a row adds at most `-ln(1e-8)`, but its gradient knows no such limit.
    SoftmaxCrossEntropy {}
}

/// Turns the chances into the loss's gradient.
fn total_loss<T: Float>(labels: &[T], [loss, chances]: [&mut [T]; 2]) -> Result<()> {
    let (count, mut total) = (chances.len() / labels.len(), 0.0);
    for (chances, label) in chances.chunks_mut(count).zip(labels) {
        let chance = &mut chances[class_of(label.as_f64(), count)?];
        total -= chance.as_f64().at_least(LEAST_CHANCE).ln();
        *chance = *chance - T::one();
    }
    loss[0] = T::from_f64(total);
    Ok(())
}

impl Operator for SoftmaxCrossEntropy {
    fn name(&self) -> &'static str {
        "softmax_cross_entropy"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "label"])
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        ensure!(data.len() == 2, "its input must be a matrix");
        one_label_per_row(data)
    }

    /// The gradient is a hidden output.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        items_not_empty(inputs[0].shape(), 0..1)?;
        Ok(smallvec![Spec::new([1], same_float(inputs)?)?, inputs[0].clone()])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let channels = Channels::around(call.shape(0), 1);
        if channels.outer == 0 {
            call.output::<u8>().fill(0);
            return Ok(());
        }
        run_softmax(Call { outputs: &mut call.outputs[1..], ..call }, channels)?;
        with_float!(call.dtype(), T => total_loss(call.input::<T>(1), call.outputs()))
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let slope = g.recalled(Output(1), Input(0), vec![super::Softmax::new().into()])?;
        Ok(vec![Some(g.mul(slope, Head(0))?)])
    }
}
