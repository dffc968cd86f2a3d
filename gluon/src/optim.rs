//! Optimizers, with MXNet's formulas and defaults.

use mxrs_autograd::{DType, NDArray, Op, Result, op};

/// One step for one parameter.
#[derive(Debug)]
#[non_exhaustive]
pub struct Update<'a> {
    /// The array to change in place.
    pub weight: &'a NDArray,
    /// Its gradient, summed over the batch.
    pub grad: &'a NDArray,
    /// What [`Optimizer::create_state`] made for it.
    pub state: &'a [NDArray],
    /// How many steps it has had, this one included.
    pub count: u64,
    /// One over the batch size.
    pub rescale_grad: f64,
    /// The learning rate, times the parameter's `lr_mult`.
    pub learning_rate: f64,
    /// The parameter's `wd_mult`.
    pub wd_mult: f64,
}

/// A rule that turns gradients into changes of weights.
pub trait Optimizer: Send + Sync + 'static {
    /// The learning rate that a trainer starts with.
    fn learning_rate(&self) -> f64;
    /// The arrays that it keeps for a weight.
    fn create_state(&self, weight: &NDArray) -> Result<Vec<NDArray>>;
    /// Changes the weight and its state.
    fn update(&self, update: &Update<'_>) -> Result<()>;
}

/// The state of a float16 weight is float32, in which a small moment does not vanish.
fn zeros_like(weight: &NDArray, count: usize) -> Result<Vec<NDArray>> {
    let dtype = if weight.dtype() == DType::F16 { DType::F32 } else { weight.dtype() };
    (0..count).map(|_| NDArray::full(weight.shape(), 0.0, dtype, weight.context())).collect()
}

fn apply(op: impl Into<Op>, update: &Update<'_>) -> Result<()> {
    let operands: Vec<_> = [update.grad, update.weight].into_iter().chain(update.state).collect();
    NDArray::invoke(op, &operands).map(drop)
}

/// Stochastic gradient descent.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sgd {
    learning_rate: f64,
    momentum: f64,
    wd: f64,
    clip_gradient: Option<f64>,
}

impl Sgd {
    /// Without momentum or weight decay.
    pub fn new(learning_rate: f64) -> Self {
        Self { learning_rate, momentum: 0.0, wd: 0.0, clip_gradient: None }
    }

    /// The share of each step that carries over to the next.
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Weight decay.
    pub fn wd(self, wd: f64) -> Self {
        Self { wd, ..self }
    }

    /// Bounds the size of each element of the gradient.
    pub fn clip_gradient(self, bound: f64) -> Self {
        Self { clip_gradient: Some(bound), ..self }
    }
}

impl Optimizer for Sgd {
    fn learning_rate(&self) -> f64 {
        self.learning_rate
    }

    fn create_state(&self, weight: &NDArray) -> Result<Vec<NDArray>> {
        zeros_like(weight, usize::from(self.momentum != 0.0))
    }

    fn update(&self, update: &Update<'_>) -> Result<()> {
        let step = op::SgdUpdate::new(update.learning_rate).momentum(self.momentum).wd(self.wd * update.wd_mult);
        apply(step.rescale_grad(update.rescale_grad).clip_gradient(self.clip_gradient), update)
    }
}

/// Adam.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Adam {
    learning_rate: f64,
    beta1: f64,
    beta2: f64,
    epsilon: f64,
    wd: f64,
    clip_gradient: Option<f64>,
}

impl Adam {
    /// With betas 0.9 and 0.999, epsilon 1e-8, and no weight decay.
    pub fn new(learning_rate: f64) -> Self {
        Self { learning_rate, beta1: 0.9, beta2: 0.999, epsilon: 1e-8, wd: 0.0, clip_gradient: None }
    }

    /// The shares of the mean and of the variance that a step keeps.
    pub fn betas(self, beta1: f64, beta2: f64) -> Self {
        Self { beta1, beta2, ..self }
    }

    /// Added to the root of the variance.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Weight decay, which is added to the gradient.
    pub fn wd(self, wd: f64) -> Self {
        Self { wd, ..self }
    }

    /// Bounds the size of each element of the gradient.
    pub fn clip_gradient(self, bound: f64) -> Self {
        Self { clip_gradient: Some(bound), ..self }
    }
}

impl Optimizer for Adam {
    fn learning_rate(&self) -> f64 {
        self.learning_rate
    }

    fn create_state(&self, weight: &NDArray) -> Result<Vec<NDArray>> {
        zeros_like(weight, 2)
    }

    fn update(&self, update: &Update<'_>) -> Result<()> {
        let warmth = |beta: f64| 1.0 - beta.powf(update.count as f64);
        let rate = update.learning_rate * warmth(self.beta2).sqrt() / warmth(self.beta1);
        let step = op::AdamUpdate::new(rate)
            .beta1(self.beta1)
            .beta2(self.beta2)
            .epsilon(self.epsilon)
            .wd(self.wd * update.wd_mult);
        apply(step.rescale_grad(update.rescale_grad).clip_gradient(self.clip_gradient), update)
    }
}
