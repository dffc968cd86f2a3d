//! What the built-in optimizers share: their common settings, their checks, and the way to their kernels.

use std::ops::{Bound, RangeBounds};

use mxrs_autograd::{NDArray, Result, Shape, op};
use mxrs_base::ensure;
use mxrs_base::optimizer::Formula;

use super::{State, Update};

/// The values that a setting may have, and how an error says so.
pub(super) struct Allowed((Bound<f64>, Bound<f64>), &'static str);

pub(super) const SHARE: Allowed = Allowed((Bound::Included(0.0), Bound::Included(1.0)), "from 0 to 1");
pub(super) const BELOW_ONE: Allowed = Allowed((Bound::Included(0.0), Bound::Excluded(1.0)), "at least 0 and below 1");
pub(super) const POSITIVE: Allowed = Allowed((Bound::Excluded(0.0), Bound::Included(f64::INFINITY)), "above 0");
pub(super) const NOT_NEGATIVE: Allowed =
    Allowed((Bound::Included(0.0), Bound::Excluded(f64::INFINITY)), "finite and not negative");

impl Allowed {
    pub(super) fn check(&self, optimizer: &str, setting: &str, value: impl Into<Option<f64>>) -> Result<()> {
        let Some(value) = value.into() else { return Ok(()) };
        ensure!(self.0.contains(&value), "the {setting} of {optimizer} is {value}, but must be {}", self.1);
        Ok(())
    }
}

/// The settings that every optimizer has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Common {
    pub(super) learning_rate: f64,
    pub(super) wd: f64,
    pub(super) rescale_grad: f64,
    pub(super) clip_gradient: Option<f64>,
}

impl Common {
    pub(super) fn new(learning_rate: f64) -> Self {
        Self { learning_rate, wd: 0.0, rescale_grad: 1.0, clip_gradient: None }
    }

    pub(super) fn check(&self, optimizer: &str) -> Result<()> {
        NOT_NEGATIVE.check(optimizer, "wd", self.wd)?;
        NOT_NEGATIVE.check(optimizer, "rescale_grad", self.rescale_grad)?;
        POSITIVE.check(optimizer, "clip_gradient", self.clip_gradient)
    }

    /// The gradient after rescaling, decay and clipping.
    pub(super) fn prepared(&self, update: &Update<'_>) -> Result<NDArray> {
        let mut gradient = (update.grad * (self.rescale_grad * update.rescale_grad))?;
        if self.wd * update.wd_mult != 0.0 {
            gradient = (gradient + (update.weight * (self.wd * update.wd_mult))?)?;
        }
        self.clip_gradient.map_or(Ok(gradient.clone()), |bound| gradient.apply(op::Clip::new(-bound, bound), &[]))
    }

    pub(super) fn apply(&self, formula: Formula, update: &Update<'_>) -> Result<()> {
        let step = op::OptimizerStep::new(formula, update.learning_rate)
            .wd(self.wd * update.wd_mult)
            .rescale_grad(self.rescale_grad * update.rescale_grad)
            .clip_gradient(self.clip_gradient)
            .lazy(update.has_sparse_grad)
            .for_gradient(update.grad.array()?);
        let operands: Vec<_> = [update.grad, update.weight].into_iter().chain(update.states).collect();
        NDArray::invoke(step, &operands).map(drop)
    }
}

/// What is particular to one built-in optimizer.
pub(super) trait Stepping {
    fn states(&self, weight: &Shape) -> Vec<State>;

    fn step(&self, common: &Common, update: Update<'_>) -> Result<()>;
}

impl<R: Rule> Stepping for R {
    fn states(&self, weight: &Shape) -> Vec<State> {
        self.state_names().iter().map(|name| State::new(name, weight)).collect()
    }

    fn step(&self, common: &Common, mut update: Update<'_>) -> Result<()> {
        common.apply(self.formula(&mut update), &update)
    }
}

/// The same for one whose step is a single kernel.
pub(super) trait Rule {
    /// The names of its states, in the formula's order.
    fn state_names(&self) -> &'static [&'static str];

    /// It may fold a correction into the update's learning rate.
    fn formula(&self, update: &mut Update<'_>) -> Formula;
}

/// Declares an optimizer by MXNet's name, its default learning rate, and its own settings. It then needs a [`Rule`]
/// or a [`Stepping`].
macro_rules! optimizer {
    (
        $(#[$doc:meta])*
        $type:ident($name:literal $(, learning_rate = $rate:literal)?) {
            $($(#[$setting_doc:meta])* $setting:ident: $setting_type:ty = $default:expr $(=> $allowed:ident)?,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[must_use]
        pub struct $type {
            pub(super) common: declare::Common,
            $($setting: $setting_type,)*
        }

        $(#[doc = concat!("With a learning rate of ", stringify!($rate), ".")])?
        impl Default for $type {
            fn default() -> Self {
                Self { common: declare::Common::new([$($rate,)? 1.0][0]), $($setting: $default,)* }
            }
        }

        impl $type {
            pub(super) const NAME: &str = $name;

            $(
                #[doc = concat!("With MXNet's defaults, but this rate in place of ", stringify!($rate), ".")]
                pub fn new(learning_rate: f64) -> Self {
                    Self { common: declare::Common::new(learning_rate), ..Self::default() }
                }
            )?

            $(
                $(#[$setting_doc])*
                #[doc = concat!("The default is `", stringify!($default), "`.")]
                pub fn $setting(mut self, $setting: impl Into<$setting_type>) -> Self {
                    self.$setting = $setting.into();
                    self
                }
            )*

            /// Weight decay, which each parameter's `wd_mult` multiplies. The default is none.
            pub fn wd(mut self, wd: f64) -> Self {
                self.common.wd = wd;
                self
            }

            /// Multiplies every gradient, besides the division by the batch size.
            pub fn rescale_grad(mut self, factor: f64) -> Self {
                self.common.rescale_grad = factor;
                self
            }

            /// Bounds the size of each element of the rescaled gradient.
            pub fn clip_gradient(mut self, bound: impl Into<Option<f64>>) -> Self {
                self.common.clip_gradient = bound.into();
                self
            }
        }

        impl super::Optimizer for $type {
            fn name(&self) -> &str {
                Self::NAME
            }

            fn learning_rate(&self) -> f64 {
                self.common.learning_rate
            }

            fn states(&self, weight: &mxrs_autograd::Shape) -> Vec<super::State> {
                declare::Stepping::states(self, weight)
            }

            fn check(&self) -> crate::Result<()> {
                $($(declare::$allowed.check($name, stringify!($setting), self.$setting)?;)?)*
                self.common.check($name)
            }

            fn update(&self, update: Update<'_>) -> crate::Result<()> {
                declare::Stepping::step(self, &self.common, update)
            }
        }
    };
}

pub(super) use optimizer;
