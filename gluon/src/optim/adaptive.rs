//! Optimizers that scale each element's step by the size of its past gradients.

use mxrs_base::optimizer::Formula;

use super::Update;
use super::declare::{self, Rule, optimizer};

optimizer! {
    /// Divides by the root of the sum of all past squared gradients.
    AdaGrad("adagrad", learning_rate = 0.01) {
        /// Added under the root.
        eps: f64 = 1e-7 => NOT_NEGATIVE,
    }
}

impl Rule for AdaGrad {
    fn state_names(&self) -> &'static [&'static str] {
        &["history"]
    }

    fn formula(&self, _: &mut Update<'_>) -> Formula {
        Formula::AdaGrad { eps: self.eps }
    }
}

optimizer! {
    /// Sizes each step by the ratio of past steps to past gradients.
    ///
    /// The learning rate multiplies the step and the weight decay. Its default of 1 gives the steps of MXNet 1.9.1.
    AdaDelta("adadelta") {
        /// The share of both averages that a step keeps.
        rho: f64 = 0.9 => SHARE,
        /// Added under both roots.
        epsilon: f64 = 1e-5 => POSITIVE,
    }
}

impl AdaDelta {
    /// With MXNet's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// With this rate in place of 1.
    pub fn with_learning_rate(mut self, learning_rate: f64) -> Self {
        self.common.learning_rate = learning_rate;
        self
    }
}

impl Rule for AdaDelta {
    fn state_names(&self) -> &'static [&'static str] {
        &["squared_grad", "squared_delta"]
    }

    fn formula(&self, _: &mut Update<'_>) -> Formula {
        Formula::AdaDelta { rho: self.rho, epsilon: self.epsilon }
    }
}

optimizer! {
    /// Divides by the root of a moving average of the squared gradient.
    RmsProp("rmsprop", learning_rate = 0.001) {
        /// The share of the averages that a step keeps.
        gamma1: f64 = 0.9 => SHARE,
        /// The momentum of the centered form.
        gamma2: f64 = 0.9 => SHARE,
        /// Added under the root.
        epsilon: f64 = 1e-8 => NOT_NEGATIVE,
        /// Graves's form, which divides by the gradient's deviation and has momentum.
        centered: bool = false,
        /// Bounds the size of each weight.
        clip_weights: Option<f64> = None => POSITIVE,
    }
}

impl Rule for RmsProp {
    fn state_names(&self) -> &'static [&'static str] {
        if self.centered { &["squared_grad", "mean", "delta"] } else { &["squared_grad"] }
    }

    fn formula(&self, _: &mut Update<'_>) -> Formula {
        let Self { gamma1, gamma2, epsilon, .. } = *self;
        let clip_weights = self.clip_weights.unwrap_or(f64::INFINITY);
        if self.centered {
            Formula::CenteredRmsProp { gamma1, gamma2, epsilon, clip_weights }
        } else {
            Formula::RmsProp { gamma1, epsilon, clip_weights }
        }
    }
}

optimizer! {
    /// Follow the regularised leader, which leaves many weights exactly zero.
    ///
    /// It divides by the learning rate, so a step at a rate of zero changes nothing.
    Ftrl("ftrl", learning_rate = 0.1) {
        /// The strength of the L1 penalty, in MXNet's spelling.
        lamda1: f64 = 0.01 => NOT_NEGATIVE,
        /// Added to the root of the summed squared gradients.
        beta: f64 = 1.0 => NOT_NEGATIVE,
    }
}

impl Rule for Ftrl {
    fn state_names(&self) -> &'static [&'static str] {
        &["z", "history"]
    }

    fn formula(&self, _: &mut Update<'_>) -> Formula {
        Formula::Ftrl { lamda1: self.lamda1, beta: self.beta }
    }
}
