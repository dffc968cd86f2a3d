use mxrs_autograd::{NDArray, Result, op};

use super::weighted::apply_with;
use crate::block::Block;
use crate::children::{Children, Visitor};
use crate::init::Constant;
use crate::parameter::Parameter;

/// Batch normalisation: by the batch's statistics in training, and by their running means otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct BatchNorm {
    op: op::BatchNorm,
    gamma: Parameter,
    beta: Parameter,
    running_mean: Parameter,
    running_var: Parameter,
}

/// A parameter with one value for each channel. One that is not `learned` never has a gradient.
fn per_channel(value: f64, learned: bool, like: Option<&Parameter>) -> Parameter {
    let shape = like.and_then(Parameter::shape).unwrap_or([0].into());
    let parameter = Parameter::new(shape).initializer(Constant::new(value)).keeping_precision();
    if learned { parameter } else { parameter.state() }
}

impl Default for BatchNorm {
    fn default() -> Self {
        Self {
            op: op::BatchNorm::new().eps(1e-5).fix_gamma(false),
            gamma: per_channel(1.0, true, None),
            beta: per_channel(0.0, true, None),
            running_mean: per_channel(0.0, false, None),
            running_var: per_channel(1.0, false, None),
        }
    }
}

impl BatchNorm {
    /// Along axis 1, with momentum 0.9 and epsilon 1e-5.
    pub fn new() -> Self {
        Self::default()
    }

    /// The channels' axis.
    pub fn axis(self, axis: isize) -> Self {
        Self { op: self.op.axis(axis), ..self }
    }

    /// The share of the running statistics that a step keeps.
    pub fn momentum(self, momentum: f64) -> Self {
        Self { op: self.op.momentum(momentum), ..self }
    }

    /// Added to the variance.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { op: self.op.eps(epsilon), ..self }
    }

    /// Whether it learns an offset, `beta`.
    pub fn center(self, center: bool) -> Self {
        Self { beta: per_channel(0.0, center, Some(&self.beta)), ..self }
    }

    /// Whether it learns a factor, `gamma`.
    pub fn scale(self, scale: bool) -> Self {
        Self { gamma: per_channel(1.0, scale, Some(&self.gamma)), op: self.op.fix_gamma(!scale), ..self }
    }

    /// Uses the running statistics in training too, and leaves them as they are.
    pub fn use_global_stats(self, use_global_stats: bool) -> Self {
        Self { op: self.op.use_global_stats(use_global_stats), ..self }
    }

    /// The number of channels, which otherwise comes from the first call.
    pub fn in_channels(self, in_channels: usize) -> Self {
        self.operands().iter().for_each(|parameter| parameter.declare_length(0, in_channels));
        self
    }

    fn operands(&self) -> [&Parameter; 4] {
        [&self.gamma, &self.beta, &self.running_mean, &self.running_var]
    }
}

impl Children for BatchNorm {
    fn visit(&self, visitor: &mut Visitor) {
        let [gamma, beta, mean, var] = self.operands().map(Some);
        visitor.layer("batchnorm", &[("gamma", gamma), ("beta", beta), ("running_mean", mean), ("running_var", var)]);
    }
}

impl Block for BatchNorm {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        apply_with(x, self.op.clone(), &self.operands())
    }
}
