//! Layers without parameters.

use std::sync::Arc;

use mxrs_autograd::{NDArray, Result, op};

use crate::block::Block;
use crate::children;

/// One of the usual non-linear functions.
#[derive(Clone, Copy, Debug)]
pub struct Activation(op::ActType);

impl Activation {
    /// The layer.
    pub fn new(activation: op::ActType) -> Self {
        Self(activation)
    }

    /// A ReLU.
    pub fn relu() -> Self {
        Self(op::ActType::Relu)
    }
}

/// In training, zeroes random elements and scales the others up.
#[derive(Clone, Copy, Debug)]
pub struct Dropout(f64);

impl Dropout {
    /// Drops the share `rate`.
    pub fn new(rate: f64) -> Self {
        Self(rate)
    }
}

/// Merges every axis but the first.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Flatten;

impl Flatten {
    /// The layer.
    pub fn new() -> Self {
        Self
    }
}

/// Gives its input.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Identity;

impl Identity {
    /// The layer.
    pub fn new() -> Self {
        Self
    }
}

type Function = dyn Fn(&NDArray) -> Result<NDArray> + Send + Sync;

/// A function as a layer.
#[derive(Clone)]
pub struct Lambda(Arc<Function>);

impl Lambda {
    /// The layer.
    pub fn new(function: impl Fn(&NDArray) -> Result<NDArray> + Send + Sync + 'static) -> Self {
        Self(Arc::new(function))
    }
}

/// Makes a type that has no parameters a block.
macro_rules! stateless {
    ($($layer:ty: |$this:pat_param, $x:ident| $body:expr;)*) => {$(
        children!($layer {});

        impl Block for $layer {
            fn forward(&self, $x: &NDArray) -> Result<NDArray> {
                let $this = self;
                $body
            }
        }
    )*};
}

pub(super) use stateless;

stateless! {
    Activation: |layer, x| x.apply(op::Activation::new(layer.0), &[]);
    Dropout: |layer, x| x.apply(op::Dropout::new().p(layer.0), &[]);
    Flatten: |_, x| x.flatten();
    Identity: |_, x| Ok(x.clone());
    Lambda: |layer, x| (layer.0)(x);
}
