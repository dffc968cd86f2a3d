//! Losses for yes-or-no decisions, one for each element.

use mxrs_autograd::{NDArray, Result, op};
use mxrs_base::ensure;

use super::declare::{self, loss};
use super::weighting::cast;
use super::{TINY, conform};

/// The losses if the answer is yes, and if it is no.
///
/// Gluon's form, in `relu` and `abs`, has the wrong slope at a score of exactly zero.
fn surprises(scores: &NDArray) -> Result<[NDArray; 2]> {
    let softplus = |x: &NDArray| x.apply(op::Activation::new(op::ActType::SoftRelu), &[]);
    Ok([softplus(&(-scores)?)?, softplus(scores)?])
}

fn cross_entropy([if_yes, if_no]: [NDArray; 2], share_of_yes: &NDArray) -> Result<NDArray> {
    (if_yes * share_of_yes)? + (if_no * (1.0 - share_of_yes)?)?
}

loss! {
    /// The cross-entropy between a sigmoid of each prediction and a label from 0 to 1.
    SigmoidBinaryCrossEntropyLoss(predictions, labels) along batch_axis {
        /// Whether the predictions are probabilities already, which is less accurate.
        from_sigmoid: bool = false,
        /// Multiplies the loss of positive labels. It is broadcast, so it may have one value, or one for each class.
        pos_weight: Option<NDArray> = None,
    }
}

impl SigmoidBinaryCrossEntropyLoss {
    fn formula(&self, predictions: &NDArray, labels: &NDArray, weights: Option<&NDArray>) -> Result<NDArray> {
        let surprise = |probability: &NDArray| -(probability + TINY)?.log()?;
        let [mut if_yes, if_no] = match self.from_sigmoid {
            true => [surprise(predictions)?, surprise(&(1.0 - predictions)?)?],
            false => surprises(predictions)?,
        };
        if let Some(pos_weight) = &self.pos_weight {
            let (given, needed) = (pos_weight.shape(), predictions.spec_for_checks().shape());
            let fits = crate::shapes::broadcasts_to(given, needed);
            ensure!(fits, "a pos_weight of shape {given} does not fit predictions of shape {needed}");
            if_yes = (if_yes * cast(pos_weight, predictions.dtype())?)?;
        }
        self.weighting.mean(&cross_entropy([if_yes, if_no], &conform(labels, predictions)?)?, weights)
    }
}

/// How the labels of a [`LogisticLoss`] say no and yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LabelFormat {
    /// -1 and 1.
    Signed,
    /// 0 and 1.
    Binary,
}

loss! {
    /// `log(1 + exp(-prediction * label))`, for labels of -1 and 1.
    LogisticLoss(predictions, labels) along batch_axis {
        /// How the labels are written.
        label_format: LabelFormat = LabelFormat::Signed,
    }
}

impl LogisticLoss {
    fn formula(&self, predictions: &NDArray, labels: &NDArray, weights: Option<&NDArray>) -> Result<NDArray> {
        let labels = conform(labels, predictions)?;
        let share_of_yes = if self.label_format == LabelFormat::Signed { ((labels + 1.0)? * 0.5)? } else { labels };
        self.weighting.mean(&cross_entropy(surprises(predictions)?, &share_of_yes)?, weights)
    }
}

fn shortfall(margin: f64, predictions: &NDArray, labels: &NDArray) -> Result<NDArray> {
    (margin - (predictions * conform(labels, predictions)?)?)?.relu()
}

loss! {
    /// `max(0, margin - prediction * label)`, for labels of -1 and 1.
    HingeLoss(predictions, labels) along batch_axis {
        /// How far on the right side a prediction must be to cost nothing.
        margin: f64 = 1.0,
    }
}

impl HingeLoss {
    fn formula(&self, predictions: &NDArray, labels: &NDArray, weights: Option<&NDArray>) -> Result<NDArray> {
        self.weighting.mean(&shortfall(self.margin, predictions, labels)?, weights)
    }
}

loss! {
    /// The square of [`HingeLoss`]'s formula.
    SquaredHingeLoss(predictions, labels) along batch_axis {
        /// How far on the right side a prediction must be to cost nothing.
        margin: f64 = 1.0,
    }
}

impl SquaredHingeLoss {
    fn formula(&self, predictions: &NDArray, labels: &NDArray, weights: Option<&NDArray>) -> Result<NDArray> {
        self.weighting.mean(&shortfall(self.margin, predictions, labels)?.square()?, weights)
    }
}
