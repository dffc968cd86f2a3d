//! Losses for choosing among classes.

use std::ops::Neg;

use mxrs_autograd::{Chained, NDArray, Result, op};
use mxrs_base::ensure;

use super::declare::{self, loss};
use super::{TINY, conform};

fn log_probabilities(predictions: &NDArray, from_logits: bool, axis: isize) -> Result<NDArray> {
    if from_logits { Ok(predictions.clone()) } else { predictions.log_softmax(axis) }
}

loss! {
    /// The cross-entropy between a softmax of the predictions and the labels.
    ///
    /// A label that is no class fails the loss and its gradients, so reading them is an error and a step changes
    /// nothing.
    SoftmaxCrossEntropyLoss(predictions, labels) along batch_axis {
        /// The axis of the classes.
        axis: isize = -1,
        /// Whether a label is a class number, or a probability for each class.
        sparse_label: bool = true,
        /// Whether the predictions are log-probabilities already, which is what Gluon means by logits.
        from_logits: bool = false,
        /// A class number that marks a label to leave out, such as padding. An item's loss is the mean over its other
        /// labels, or zero if it has none.
        ignore_index: Option<i32> = None,
        /// The share of each label that is spread evenly over all the classes.
        label_smoothing: f64 = 0.0,
    }
}

impl SoftmaxCrossEntropyLoss {
    fn formula(&self, predictions: &NDArray, labels: &NDArray, weights: Option<&NDArray>) -> Result<NDArray> {
        let logs = log_probabilities(predictions, self.from_logits, self.axis)?;
        let smoothing = self.label_smoothing;
        ensure!((0.0..=1.0).contains(&smoothing), "label_smoothing must be from 0 to 1, not {smoothing}");
        ensure!(self.sparse_label || self.ignore_index.is_none(), "ignore_index needs labels that are class numbers");
        let counts = self.ignore_index.map(|ignored| labels.not_equal(ignored)).transpose()?;
        let labels = &counts.as_ref().map_or(Ok(labels.clone()), |it| it.select(labels, &labels.zeros_like()?))?;
        let mut picked = if self.sparse_label {
            logs.apply(op::Pick::new().axis(self.axis).keepdims(true).mode(op::PickMode::Raise), &[labels])?
        } else {
            (&logs * conform(labels, predictions)?)?
                .apply(op::Reduce::sum().axis(vec![self.axis]).keepdims(true), &[])?
        };
        if smoothing > 0.0 {
            let even = logs.apply(op::Reduce::mean().axis(vec![self.axis]).keepdims(true), &[])?;
            picked = (picked * (1.0 - smoothing)).plus(even * smoothing)?;
        }
        let Some(counts) = counts else { return self.weighting.mean(&picked, weights)?.neg() };
        let counts = conform(&counts, &picked)?;
        let total = self.weighting.sum(&counts.select(&picked, &picked.zeros_like()?)?, weights)?;
        -total / self.weighting.per_item(op::Reduce::sum(), &counts).maximum(1)?
    }
}

loss! {
    /// The Kullback-Leibler divergence of the predictions from labels that are probabilities, summed over each item.
    KlDivLoss(predictions, labels) along batch_axis {
        /// Whether the predictions are log-probabilities already, or scores for a softmax.
        from_logits: bool = true,
        /// The axis of that softmax.
        axis: isize = -1,
    }
}

impl KlDivLoss {
    fn formula(&self, predictions: &NDArray, labels: &NDArray, weights: Option<&NDArray>) -> Result<NDArray> {
        let (logs, labels) =
            (log_probabilities(predictions, self.from_logits, self.axis)?, conform(labels, predictions)?);
        self.weighting.sum(&(((&labels + TINY)?.log()? - logs)? * labels)?, weights)
    }
}
