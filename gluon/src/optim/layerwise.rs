//! Optimizers for large batches, which scale each weight's step by that weight's norm.

use mxrs_base::optimizer::{Formula, Moments};

use super::Update;
use super::adam::{MOMENTS, with_moments};
use super::declare::{self, Rule, optimizer};
use super::momentum::{if_any, states_for};

with_moments! {
    /// Takes Adam's direction, in a step whose norm is the learning rate times the weight's.
    Lamb("lamb", learning_rate = 0.001) epsilon = 1e-6 {
        /// The least that the weight's norm counts as.
        lower_bound: Option<f64> = None => NOT_NEGATIVE,
        /// The most that the weight's norm counts as.
        upper_bound: Option<f64> = None => POSITIVE,
        /// Whether early steps make up for averages that began at zero.
        bias_correction: bool = true,
    }
}

impl Rule for Lamb {
    fn state_names(&self) -> &'static [&'static str] {
        MOMENTS
    }

    fn formula(&self, update: &mut Update<'_>) -> Formula {
        let scale = |beta| if self.bias_correction { update.warmth(beta).recip() } else { 1.0 };
        Formula::Lamb {
            moments: self.moments(),
            mean_scale: scale(self.beta1),
            variance_scale: scale(self.beta2),
            lower_bound: self.lower_bound.unwrap_or(0.0),
            upper_bound: self.upper_bound.unwrap_or(f64::INFINITY),
        }
    }
}

optimizer! {
    /// [`Sgd`](super::Sgd) at a rate that is multiplied by `eta * |weight| / (|gradient| + wd * |weight| + eps)`.
    Lars("lars", learning_rate = 0.01) {
        /// The share of each step that carries over to the next.
        momentum: f64 = 0.0 => SHARE,
        /// The coefficient of trust.
        eta: f64 = 0.001 => NOT_NEGATIVE,
        /// Added to the divisor.
        eps: f64 = 0.0 => NOT_NEGATIVE,
        /// Whether a change of the learning rate scales the momentum with it.
        momentum_correction: bool = true,
        /// Leaves the rate unscaled for parameters whose names end in `bias`, `gamma` or `beta`, as MXNet's `Module`
        /// does and its Gluon trainer does not.
        exempt_biases: bool = false,
    }
}

impl Rule for Lars {
    fn state_names(&self) -> &'static [&'static str] {
        states_for(self.momentum)
    }

    fn formula(&self, update: &mut Update<'_>) -> Formula {
        let corrects = self.momentum_correction && update.last_learning_rate != 0.0;
        let correction = if corrects { update.learning_rate / update.last_learning_rate } else { 1.0 };
        let momentum = if_any(self.momentum).map(|momentum| momentum * correction);
        if self.exempt_biases && ["bias", "gamma", "beta"].iter().any(|ending| update.name.ends_with(ending)) {
            Formula::Sgd { momentum }
        } else {
            Formula::Lars { momentum, eta: self.eta, eps: self.eps }
        }
    }
}
