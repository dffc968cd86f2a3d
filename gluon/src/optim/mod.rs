//! Optimizers, with MXNet's formulas and defaults. A [`Trainer`](crate::Trainer) applies one to parameters.
//!
//! Most steps are one pass over a weight and its states. To add an optimizer of your own, implement [`Optimizer`]:
//!
//! ```
//! use mxrs_gluon::optim::{Optimizer, State, Update};
//! use mxrs_gluon::prelude::*;
//!
//! /// Descends along the mean of this gradient and the last.
//! struct TwoStep;
//!
//! impl Optimizer for TwoStep {
//!     fn name(&self) -> &str {
//!         "two-step"
//!     }
//!
//!     fn learning_rate(&self) -> f64 {
//!         0.5
//!     }
//!
//!     fn states(&self, weight: &Shape) -> Vec<State> {
//!         vec![State::new("last_grad", weight)]
//!     }
//!
//!     fn update(&self, update: Update<'_>) -> Result<()> {
//!         let grad = (update.grad * update.rescale_grad)?;
//!         update.subtract(&((&grad + &update.states[0])? * (update.learning_rate / 2.0))?)?;
//!         update.states[0].assign(&grad)
//!     }
//! }
//!
//! let (net, cpu) = (nn::Dense::new(1).use_bias(false), Context::cpu(0));
//! net.initialize(init::Constant::new(1.0), cpu)?;
//! let mut trainer = Trainer::new(net.parameters(), TwoStep);
//! let x = NDArray::ones([1, 1], cpu)?;
//! autograd::record(|| net.forward(&x))?.backward()?;
//! trainer.step(1)?;
//! assert_eq!(net.forward(&x)?.to_scalar::<f32>()?, 0.75);
//! # Ok::<(), Error>(())
//! ```

mod adam;
mod adaptive;
mod by_name;
mod clip;
mod composed;
mod declare;
mod layerwise;
mod momentum;

pub use adam::{Adam, AdamW, Adamax, Nadam};
pub use adaptive::{AdaDelta, AdaGrad, Ftrl, RmsProp};
pub use by_name::{Options, create, names};
pub(crate) use clip::squared_norm;
pub use clip::{Gradients, clip_global_norm};
pub use composed::{Ftml, GroupAdaGrad};
pub use layerwise::{Lamb, Lars};
pub use momentum::{Nag, Sgd, Signum};
use mxrs_autograd::{NDArray, Result, Shape, op};
use mxrs_base::optimizer::Formula;

/// A rule that turns gradients into changes of weights. The trainer keeps, saves and restores all that changes.
pub trait Optimizer: Send + Sync + 'static {
    /// What a file of states knows it by.
    fn name(&self) -> &str;

    /// The learning rate that a trainer starts with.
    fn learning_rate(&self) -> f64;

    /// The arrays that it keeps for a weight of this shape.
    fn states(&self, _weight: &Shape) -> Vec<State> {
        Vec::new()
    }

    /// The first values of the numbers that it keeps for all the weights together.
    fn scalars(&self) -> Vec<f64> {
        Vec::new()
    }

    /// Refuses settings that make no sense. A trainer asks before it changes anything.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Changes one weight and its states.
    fn update(&self, update: Update<'_>) -> Result<()>;
}

impl<O: Optimizer + ?Sized> Optimizer for Box<O> {
    fn name(&self) -> &str {
        O::name(self)
    }

    fn learning_rate(&self) -> f64 {
        O::learning_rate(self)
    }

    fn states(&self, weight: &Shape) -> Vec<State> {
        O::states(self, weight)
    }

    fn scalars(&self) -> Vec<f64> {
        O::scalars(self)
    }

    fn check(&self) -> Result<()> {
        O::check(self)
    }

    fn update(&self, update: Update<'_>) -> Result<()> {
        O::update(self, update)
    }
}

/// Describes an array that an optimizer keeps for a weight. It has the data type and device of [`Update::weight`].
#[derive(Clone, Debug)]
#[must_use]
pub struct State {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    pub(crate) initial_value: f64,
}

impl State {
    /// One that starts as zeros. Each state of a weight needs a name of its own.
    pub fn new(name: &'static str, shape: impl Into<Shape>) -> Self {
        Self { name, shape: shape.into(), initial_value: 0.0 }
    }

    /// What each element starts as.
    pub fn initial_value(self, initial_value: f64) -> Self {
        Self { initial_value, ..self }
    }
}

/// One step for one parameter.
#[derive(Debug)]
#[non_exhaustive]
pub struct Update<'a> {
    /// The parameter's name, such as `features.0.weight`.
    pub name: &'a str,
    /// The array to change in place. For a float16 parameter it is a float32 master copy.
    pub weight: &'a NDArray,
    /// Its gradient, summed over the batch, in the same data type.
    pub grad: &'a NDArray,
    /// The arrays that [`Optimizer::states`] describes, to change in place.
    pub states: &'a [NDArray],
    /// The [`Optimizer::scalars`], as the update before this one left them.
    pub scalars: &'a mut [f64],
    /// How many steps the parameter has had, this one included.
    pub count: u64,
    /// One over the batch size.
    pub rescale_grad: f64,
    /// The learning rate, times the parameter's `lr_mult`.
    pub learning_rate: f64,
    /// What that was in the parameter's last step, or is in its first.
    pub last_learning_rate: f64,
    /// The parameter's `wd_mult`.
    pub wd_mult: f64,
    /// Whether the parameter asks for the rows whose gradient is zero to be left alone.
    pub has_sparse_grad: bool,
}

/// Subtracts in place, and leaves `target` good if `change` has failed.
fn amend(target: &NDArray, change: Result<NDArray>) -> Result<()> {
    NDArray::invoke(op::OptimizerStep::new(Formula::Sgd { momentum: None }, 1.0), &[&change?, target]).map(drop)
}

impl<'a> Update<'a> {
    /// For a front end that keeps the states and counts the steps itself.
    #[doc(hidden)]
    pub fn of([weight, grad]: [&'a NDArray; 2], states: &'a [NDArray], learning_rate: f64, count: u64) -> Self {
        let (last_learning_rate, scalars) = (learning_rate, &mut [][..]);
        Self {
            name: "",
            weight,
            grad,
            states,
            scalars,
            count,
            rescale_grad: 1.0,
            learning_rate,
            last_learning_rate,
            wd_mult: 1.0,
            has_sparse_grad: false,
        }
    }

    /// Subtracts `change` from the weight. Unlike an assignment, it leaves the weight good if `change` has failed.
    pub fn subtract(&self, change: &NDArray) -> Result<()> {
        amend(self.weight, Ok(change.clone()))
    }

    /// How far a moving average that began at zero has come: what dividing by corrects its bias.
    fn warmth(&self, kept_share: f64) -> f64 {
        1.0 - kept_share.powf(self.count as f64)
    }
}
