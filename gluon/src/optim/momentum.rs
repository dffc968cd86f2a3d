//! Descent along the gradient, with or without momentum.

use mxrs_base::optimizer::Formula;

use super::Update;
use super::declare::{self, Rule, optimizer};

/// A momentum of zero needs no state.
pub(super) fn if_any(momentum: f64) -> Option<f64> {
    (momentum != 0.0).then_some(momentum)
}

pub(super) fn states_for(momentum: f64) -> &'static [&'static str] {
    if_any(momentum).map_or(&[], |_| &["momentum"])
}

optimizer! {
    /// Stochastic gradient descent.
    Sgd("sgd", learning_rate = 0.01) {
        /// The share of each step that carries over to the next.
        momentum: f64 = 0.0 => SHARE,
    }
}

impl Rule for Sgd {
    fn state_names(&self) -> &'static [&'static str] {
        states_for(self.momentum)
    }

    fn formula(&self, _: &mut Update<'_>) -> Formula {
        Formula::Sgd { momentum: if_any(self.momentum) }
    }
}

optimizer! {
    /// Nesterov's accelerated gradient: [`Sgd`] that looks one step of its momentum ahead.
    Nag("nag", learning_rate = 0.01) {
        /// The share of each step that carries over to the next.
        momentum: f64 = 0.0 => SHARE,
    }
}

impl Rule for Nag {
    fn state_names(&self) -> &'static [&'static str] {
        states_for(self.momentum)
    }

    fn formula(&self, _: &mut Update<'_>) -> Formula {
        if_any(self.momentum).map_or(Formula::Sgd { momentum: None }, |momentum| Formula::Nag { momentum })
    }
}

optimizer! {
    /// Moves each weight by the whole learning rate, against the sign of its averaged gradient.
    Signum("signum", learning_rate = 0.01) {
        /// The share of the average that a step keeps. With 0 this is signSGD.
        momentum: f64 = 0.9 => SHARE,
        /// Weight decay that shrinks the weight itself, where `wd` joins the average.
        wd_lh: f64 = 0.0 => NOT_NEGATIVE,
    }
}

impl Rule for Signum {
    fn state_names(&self) -> &'static [&'static str] {
        states_for(self.momentum)
    }

    fn formula(&self, _: &mut Update<'_>) -> Formula {
        Formula::Signum { momentum: if_any(self.momentum), wd_lh: self.wd_lh }
    }
}
