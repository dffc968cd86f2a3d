//! Adam and its kin.

use mxrs_base::optimizer::{Formula, Moments};

use super::Update;
use super::declare::{self, Rule, optimizer};

/// Declares an optimizer that keeps a moving mean and variance of the gradient.
macro_rules! with_moments {
    ($(#[$doc:meta])* $type:ident($($head:tt)*) epsilon = $epsilon:literal { $($settings:tt)* }) => {
        optimizer! {
            $(#[$doc])*
            $type($($head)*) {
                /// The share of the gradient's mean that a step keeps.
                beta1: f64 = 0.9 => BELOW_ONE,
                /// The share of its variance that a step keeps.
                beta2: f64 = 0.999 => BELOW_ONE,
                /// Added to the root of the variance.
                epsilon: f64 = $epsilon => NOT_NEGATIVE,
                $($settings)*
            }
        }

        impl $type {
            fn moments(&self) -> Moments {
                Moments { beta1: self.beta1, beta2: self.beta2, epsilon: self.epsilon }
            }
        }
    };
}

pub(super) use with_moments;

pub(super) const MOMENTS: &[&str] = &["mean", "variance"];

fn correct_bias(moments: Moments, update: &mut Update<'_>) {
    update.learning_rate *= update.warmth(moments.beta2).sqrt() / update.warmth(moments.beta1);
}

with_moments! {
    /// Adam. Weight decay joins the gradient before it is clipped.
    Adam("adam", learning_rate = 0.001) epsilon = 1e-8 {}
}

impl Rule for Adam {
    fn state_names(&self) -> &'static [&'static str] {
        MOMENTS
    }

    fn formula(&self, update: &mut Update<'_>) -> Formula {
        correct_bias(self.moments(), update);
        Formula::Adam(self.moments())
    }
}

with_moments! {
    /// Adam whose weight decay shrinks the weight itself, as MXNet 2.0's class does.
    ///
    /// The decay is multiplied by the learning rate, and by the bias correction with it.
    AdamW("adamw", learning_rate = 0.001) epsilon = 1e-6 {
        /// Whether early steps make up for averages that began at zero.
        correct_bias: bool = true,
    }
}

impl Rule for AdamW {
    fn state_names(&self) -> &'static [&'static str] {
        MOMENTS
    }

    fn formula(&self, update: &mut Update<'_>) -> Formula {
        if self.correct_bias {
            correct_bias(self.moments(), update);
        }
        Formula::AdamW(self.moments())
    }
}

optimizer! {
    /// Adam that divides by the largest recent gradient. An element that has had none stays as it is.
    Adamax("adamax", learning_rate = 0.002) {
        /// The share of the gradient's mean that a step keeps.
        beta1: f64 = 0.9 => BELOW_ONE,
        /// The share of its largest size that a step keeps.
        beta2: f64 = 0.999 => SHARE,
    }
}

impl Rule for Adamax {
    fn state_names(&self) -> &'static [&'static str] {
        &["mean", "peak"]
    }

    fn formula(&self, update: &mut Update<'_>) -> Formula {
        update.learning_rate /= update.warmth(self.beta1);
        Formula::Adamax { beta1: self.beta1, beta2: self.beta2 }
    }
}

with_moments! {
    /// Adam with Nesterov's momentum.
    ///
    /// The product of momenta that corrects the mean's bias has a factor for each step, as in the paper. MXNet's has
    /// one for each step of each parameter, so the two agree on a single parameter.
    Nadam("nadam", learning_rate = 0.001) epsilon = 1e-8 {
        /// How fast the momentum rises to `beta1`.
        schedule_decay: f64 = 0.004 => NOT_NEGATIVE,
    }
}

impl Rule for Nadam {
    fn state_names(&self) -> &'static [&'static str] {
        MOMENTS
    }

    fn formula(&self, update: &mut Update<'_>) -> Formula {
        let momentum = |step: f64| self.beta1 * (1.0 - 0.5 * 0.96f64.powf(step * self.schedule_decay));
        let (now, next) = (momentum(update.count as f64), momentum(update.count as f64 + 1.0));
        // It is only subtracted from one, so after some dozens of factors the rest do not matter.
        let further = |product: f64, step: u64| Some(product * momentum(step as f64)).filter(|&it| it > f64::EPSILON);
        let product = (1..=update.count).try_fold(1.0, further).unwrap_or(0.0);
        Formula::Nadam {
            moments: self.moments(),
            grad_scale: (1.0 - now) / (1.0 - product),
            mean_scale: next / (1.0 - product * next),
            variance_scale: update.warmth(self.beta2).recip(),
        }
    }
}
