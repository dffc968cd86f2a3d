//! Metrics for choosing among classes.

use mxrs_autograd::{NDArray, Result};
use mxrs_base::ensure;

use super::batch::{Classified, is_whole, pairs};
use super::running::{Mean, metric};

fn share_among_best(batch: &Classified, places: usize) -> Mean {
    batch.choices().map(|choice| f64::from(choice.is_among_best(places))).collect()
}

metric! {
    /// The share of labels that have the highest score. Predictions in the labels' own shape are class numbers.
    Accuracy() = "accuracy", Mean => Mean::value;
    /// The axis of the classes.
    axis: isize = 1,
}

impl Accuracy {
    fn tally(&self, labels: &NDArray, predictions: &NDArray) -> Result<Mean> {
        if labels.shape() != predictions.shape() {
            return Ok(share_among_best(&Classified::new(labels, predictions, self.axis, None)?, 1));
        }
        let is_right = |(label, class): (f64, f64)| {
            ensure!(is_whole(label), "label {label} is no class");
            ensure!(is_whole(class), "predictions in the labels' shape must be class numbers, and {class} is none");
            Ok(f64::from(label == class))
        };
        pairs(labels, predictions)?.into_iter().map(is_right).collect()
    }
}

metric! {
    /// The share of labels that are among the `top_k` highest scores.
    TopKAccuracy(top_k: usize) = format!("top_k_accuracy_{top_k}"), Mean => Mean::value;
    /// The axis of the classes.
    axis: isize = 1,
}

impl TopKAccuracy {
    fn tally(&self, labels: &NDArray, predictions: &NDArray) -> Result<Mean> {
        ensure!(self.top_k > 0, "top_k must be at least 1");
        Ok(share_among_best(&Classified::new(labels, predictions, self.axis, None)?, self.top_k))
    }
}

/// The mean negative logarithm of the labels' probabilities, each first kept from zero.
fn surprise(batch: &Classified, above_zero: impl Fn(f64) -> f64) -> Result<Mean> {
    let of_one = |probability: f64| {
        let is_one = probability >= 0.0 || probability.is_nan();
        ensure!(is_one, "the predictions must be probabilities, and {probability} is none; apply softmax first");
        Ok(-above_zero(probability).ln())
    };
    batch.choices().map(|choice| of_one(choice.score_of_label())).collect()
}

macro_rules! log_loss {
    ($($(#[$doc:meta])* $type:ident = $name:literal;)*) => {$(
        metric! {
            $(#[$doc])*
            $type() = $name, Mean => Mean::value;
            /// Added to each probability.
            eps: f64 = 1e-12,
            /// The axis of the classes.
            axis: isize = 1,
        }

        impl $type {
            fn tally(&self, labels: &NDArray, predictions: &NDArray) -> Result<Mean> {
                surprise(&Classified::new(labels, predictions, self.axis, None)?, |probability| probability + self.eps)
            }
        }
    )*};
}

log_loss! {
    /// The mean negative logarithm of the probabilities that the predictions give to the labels.
    CrossEntropy = "cross-entropy";
    /// [`CrossEntropy`] under MXNet's other name for it.
    NegativeLogLikelihood = "nll-loss";
}

metric! {
    /// `e` to the power of the [`CrossEntropy`]. A probability counts as at least 1e-10.
    Perplexity() = "perplexity", Mean => |mean| mean.value().exp();
    /// A label whose positions are left out, such as that of padding. It need not be a class.
    ignore_label: Option<i64> = None,
    /// The axis of the classes.
    axis: isize = -1,
}

impl Perplexity {
    fn tally(&self, labels: &NDArray, predictions: &NDArray) -> Result<Mean> {
        let batch = Classified::new(labels, predictions, self.axis, self.ignore_label)?;
        surprise(&batch, |probability| probability.clamp(1e-10, f64::INFINITY))
    }
}
