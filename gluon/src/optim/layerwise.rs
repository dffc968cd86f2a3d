//! Optimizers for large batches, which scale each weight's step by that weight's norm.

use mxrs_autograd::{NDArray, Result, op};
use mxrs_base::optimizer::{Formula, Moments};

use super::adam::{MOMENTS, with_moments};
use super::declare::{self, Rule, optimizer};
use super::momentum::{if_any, states_for};
use super::{Update, amend};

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

/// The step in two halves, for a front end that takes the norms between them.
#[doc(hidden)]
impl Lamb {
    /// Moves the states on, and gives the direction.
    pub fn direction(&self, update: &Update<'_>) -> Result<NDArray> {
        let gradient = declare::Common { wd: 0.0, ..self.common }.prepared(update)?;
        let (mean, variance) = (&update.states[0], &update.states[1]);
        amend(mean, (mean - &gradient)? * (1.0 - self.beta1))?;
        amend(variance, (variance - gradient.square()?)? * (1.0 - self.beta2))?;
        let spread = ((variance * self.correction(update, self.beta2))?.sqrt()? + self.epsilon)?;
        ((mean * self.correction(update, self.beta1))? / spread)? + (update.weight * self.common.wd)?
    }

    /// Moves the weight. The gradient is the direction, and the states are the norms of the weight and of that.
    pub fn advance(&self, update: &Update<'_>) -> Result<()> {
        let bounds = op::Clip::new(self.lower_bound.unwrap_or(0.0), self.upper_bound.unwrap_or(f64::INFINITY));
        let (of_weight, of_direction) = (update.states[0].apply(bounds, &[])?, &update.states[1]);
        let has_norms = of_weight.apply(op::Binary::elemwise(op::Arithmetic::LogicalAnd), &[of_direction])?;
        let trust = has_norms.select(&(&of_weight / of_direction)?, &of_weight.ones_like()?)?;
        amend(update.weight, update.grad * (trust * update.learning_rate)?)
    }

    fn correction(&self, update: &Update<'_>, beta: f64) -> f64 {
        if self.bias_correction { update.warmth(beta).recip() } else { 1.0 }
    }
}

impl Rule for Lamb {
    fn state_names(&self) -> &'static [&'static str] {
        MOMENTS
    }

    fn formula(&self, update: &mut Update<'_>) -> Formula {
        let scale = |beta| self.correction(update, beta);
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
