//! Losses. Each gives one value for each item of the batch, as Gluon's do.

use mxrs_autograd::{NDArray, Result, op};

/// The cross-entropy between a softmax of the predictions and the labels.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct SoftmaxCrossEntropyLoss {
    axis: isize,
    sparse_label: bool,
    from_logits: bool,
}

impl Default for SoftmaxCrossEntropyLoss {
    fn default() -> Self {
        Self { axis: -1, sparse_label: true, from_logits: false }
    }
}

impl SoftmaxCrossEntropyLoss {
    /// For class numbers as labels, and scores along the last axis.
    pub fn new() -> Self {
        Self::default()
    }

    /// The axis of the classes.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// Whether a label is a class number, or a probability for each class.
    pub fn sparse_label(self, sparse_label: bool) -> Self {
        Self { sparse_label, ..self }
    }

    /// Whether the predictions are log-probabilities already, which is what Gluon means by logits.
    #[allow(clippy::wrong_self_convention, reason = "Gluon's name")]
    pub fn from_logits(self, from_logits: bool) -> Self {
        Self { from_logits, ..self }
    }

    /// The loss of each item.
    pub fn forward(&self, predictions: &NDArray, labels: &NDArray) -> Result<NDArray> {
        let logs = if self.from_logits { predictions.clone() } else { predictions.log_softmax(self.axis)? };
        let picked = if self.sparse_label {
            logs.apply(op::Pick::new().axis(self.axis).keepdims(true), &[labels])?
        } else {
            let weighted = logs.apply(op::Binary::elemwise(op::Arithmetic::Mul), &[labels])?;
            weighted.apply(op::Reduce::sum().axis(vec![self.axis]).keepdims(true), &[])?
        };
        let mean = picked.apply(op::Reduce::mean().axis(vec![0]).exclude(true), &[])?;
        -mean
    }
}
