//! Losses for predicting quantities.

use std::f64::consts::TAU;

use mxrs_autograd::{NDArray, Result};
use mxrs_base::ensure;

use super::conform;
use super::declare::{self, loss};

fn errors(predictions: &NDArray, labels: &NDArray) -> Result<NDArray> {
    predictions - conform(labels, predictions)?
}

loss! {
    /// The mean absolute error.
    L1Loss(predictions, labels) along batch_axis {}
}

impl L1Loss {
    fn formula(&self, predictions: &NDArray, labels: &NDArray, weights: Option<&NDArray>) -> Result<NDArray> {
        self.weighting.mean(&errors(predictions, labels)?.abs()?, weights)
    }
}

loss! {
    /// Half the mean squared error.
    L2Loss(predictions, labels) along batch_axis {}
}

impl L2Loss {
    fn formula(&self, predictions: &NDArray, labels: &NDArray, weights: Option<&NDArray>) -> Result<NDArray> {
        self.weighting.mean(&errors(predictions, labels)?.square()?, weights)? * 0.5
    }
}

loss! {
    /// `error² / (2 rho)` for small errors, and `|error| - rho / 2` for large ones.
    HuberLoss(predictions, labels) along batch_axis {
        /// The size from which an error counts as large.
        rho: f64 = 1.0,
    }
}

impl HuberLoss {
    fn formula(&self, predictions: &NDArray, labels: &NDArray, weights: Option<&NDArray>) -> Result<NDArray> {
        let rho = self.rho;
        ensure!(rho > 0.0 && rho.is_finite(), "HuberLoss's rho is {rho}, but must be finite and above 0");
        let size = errors(predictions, labels)?.abs()?;
        let small = size.minimum(rho)?;
        self.weighting.mean(&((small.square()? * (0.5 / rho))? + (size - small)?)?, weights)
    }
}

loss! {
    /// The negative log-likelihood of counts under Poisson distributions.
    PoissonNllLoss(predictions, labels) along batch_axis {
        /// Whether the predictions are the logarithms of the rates, or the rates.
        from_logits: bool = true,
        /// Adds Stirling's approximation of `log(label!)` for labels above one.
        compute_full: bool = false,
        /// Added to a rate before its logarithm is taken.
        epsilon: f64 = 1e-8,
        /// Whether it gives one value for each item, as the other losses do, or Gluon's one mean for the whole batch.
        per_item: bool = true,
    }
}

impl PoissonNllLoss {
    fn formula(&self, predictions: &NDArray, labels: &NDArray, weights: Option<&NDArray>) -> Result<NDArray> {
        let counts = conform(labels, predictions)?;
        let (rates, logs) = match self.from_logits {
            true => (predictions.exp()?, predictions.clone()),
            false => (predictions.clone(), (predictions + self.epsilon)?.log()?),
        };
        let mut each = (rates - (&counts * logs)?)?;
        if self.compute_full {
            // The logarithm of a count of zero would leave a NaN under the mask.
            let n = counts.maximum(1.0)?;
            let stirling = ((&n * (n.log()? - 1.0)?)? + ((&n * TAU)?.log()? * 0.5)?)?;
            each = (each + (stirling * counts.greater(1.0)?)?)?;
        }
        if self.per_item { self.weighting.mean(&each, weights) } else { self.weighting.apply(&each, weights)?.mean() }
    }
}
