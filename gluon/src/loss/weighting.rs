//! What every loss does before and after its formula.

use mxrs_autograd::{DType, NDArray, Result, op};
use mxrs_base::ensure;

use crate::shapes::{broadcasts_to, same_but_for_ones};

/// The labels in the shape and data type of the predictions, of which there must be as many.
pub fn conform(labels: &NDArray, predictions: &NDArray) -> Result<NDArray> {
    let (given, needed) = (labels.spec_for_checks().shape(), predictions.spec_for_checks().shape());
    ensure!(given.size() == needed.size(), "labels of shape {given} do not fit predictions of shape {needed}");
    cast(labels, predictions.dtype())?.reshape_like(predictions)
}

pub(super) fn cast(array: &NDArray, dtype: DType) -> Result<NDArray> {
    if array.dtype() == dtype { Ok(array.clone()) } else { array.astype(dtype) }
}

/// Applies a formula to the predictions in at least float32, in which the small numbers that it adds do not vanish.
pub(super) fn widened(predictions: &NDArray, formula: impl FnOnce(&NDArray) -> Result<NDArray>) -> Result<NDArray> {
    let dtype = predictions.dtype();
    ensure!(dtype.is_float(), "a loss takes floating-point predictions before the labels, not {dtype}");
    cast(&formula(&cast(predictions, dtype.widened())?)?, dtype)
}

/// Weights the losses of single elements, and turns them into one for each item of the batch.
///
/// Sample weights have as many axes as the losses, and are repeated along those of length one: `(N, 1)` weights the
/// items of `(N, C)`, and `(1, C)` its columns. Or else they have the losses' own shape but for axes of length one.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Weighting {
    weight: f64,
    batch_axis: isize,
}

impl Default for Weighting {
    fn default() -> Self {
        Self { weight: 1.0, batch_axis: 0 }
    }
}

impl Weighting {
    /// With a weight of one, and the batch along the first axis.
    pub fn new() -> Self {
        Self::default()
    }

    /// Multiplies the whole loss.
    pub fn weight(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    /// The axis of the items.
    pub fn batch_axis(self, batch_axis: isize) -> Self {
        Self { batch_axis, ..self }
    }

    /// The weighted losses, in the same shape.
    pub fn apply(&self, losses: &NDArray, sample_weight: Option<&NDArray>) -> Result<NDArray> {
        let losses = sample_weight.map_or_else(|| Ok(losses.clone()), |weights| by_samples(losses, weights))?;
        if self.weight == 1.0 { Ok(losses) } else { losses * self.weight }
    }

    /// The mean of each item's weighted losses.
    pub fn mean(&self, losses: &NDArray, sample_weight: Option<&NDArray>) -> Result<NDArray> {
        self.per_item(op::Reduce::mean(), &self.apply(losses, sample_weight)?)
    }

    /// The sum of each item's weighted losses.
    pub fn sum(&self, losses: &NDArray, sample_weight: Option<&NDArray>) -> Result<NDArray> {
        self.per_item(op::Reduce::sum(), &self.apply(losses, sample_weight)?)
    }

    pub(super) fn per_item(&self, reduce: op::Reduce, values: &NDArray) -> Result<NDArray> {
        values.apply(reduce.axis(vec![self.batch_axis]).exclude(true), &[])
    }
}

/// Plain broadcasting would turn `(N, 1)` times `(N,)` into `(N, N)` without a word.
fn by_samples(losses: &NDArray, weights: &NDArray) -> Result<NDArray> {
    let (given, needed, weights) = (weights.shape(), losses.shape(), cast(weights, losses.dtype())?);
    if given.len() == needed.len() && broadcasts_to(given, needed) {
        return losses * weights;
    }
    ensure!(
        same_but_for_ones(given, needed),
        "sample weights of shape {given} do not fit losses of shape {needed}; give them as many axes, with length one \
         where a weight repeats"
    );
    losses * weights.reshape_like(losses)?
}
