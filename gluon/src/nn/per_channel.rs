//! The parameters of the normalisation layers.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use mxrs_autograd::{Context, DType, NDArray, Result, Shape};

use crate::init::{Constant, Initializer};
use crate::parameter::Parameter;

#[derive(Clone)]
struct Shared(Arc<dyn Initializer>);

impl Initializer for Shared {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        self.0.initialize(shape, dtype, context)
    }
}

/// A parameter with one value for each channel. It remembers its options, so that they can be given in any order.
#[derive(Clone)]
pub(super) struct PerChannel {
    parameter: Parameter,
    initializer: Shared,
    pub(super) learned: bool,
    keeps_precision: bool,
}

impl PerChannel {
    pub(super) fn new(value: f64) -> Self {
        let initializer = Shared(Arc::new(Constant::new(value)));
        Self { parameter: Parameter::new([0]), initializer, learned: true, keeps_precision: false }.renewed()
    }

    /// Stays in f32 in a network of f16 or bf16.
    pub(super) fn keeping_precision(self) -> Self {
        Self { keeps_precision: true, ..self }.renewed()
    }

    /// One that is not learned never has a gradient.
    pub(super) fn learned(self, learned: bool) -> Self {
        Self { learned, ..self }.renewed()
    }

    pub(super) fn initializer(self, initializer: impl Initializer) -> Self {
        Self { initializer: Shared(Arc::new(initializer)), ..self }.renewed()
    }

    fn renewed(self) -> Self {
        let parameter = Parameter::new(self.shape().unwrap_or([0].into())).initializer(self.initializer.clone());
        let parameter = if self.keeps_precision { parameter.keeping_precision() } else { parameter };
        Self { parameter: if self.learned { parameter } else { parameter.state() }, ..self }
    }
}

impl Deref for PerChannel {
    type Target = Parameter;

    fn deref(&self) -> &Parameter {
        &self.parameter
    }
}

impl fmt::Debug for PerChannel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parameter.fmt(f)
    }
}

/// The methods of a layer with the fields `op`, `gamma` and `beta`.
macro_rules! norm_methods {
    () => {
        /// Added to the variance. The default is 1e-5.
        pub fn epsilon(self, epsilon: f64) -> Self {
            Self { op: self.op.eps(epsilon), ..self }
        }

        /// Whether it learns an offset, `beta`. The default is that it does.
        pub fn center(self, center: bool) -> Self {
            Self { beta: self.beta.learned(center), ..self }
        }

        /// Whether it learns a factor, `gamma`.
        pub fn scale(self, scale: bool) -> Self {
            Self { gamma: self.gamma.learned(scale), ..self }
        }

        /// Initialises the factor in this way, and not with ones.
        pub fn gamma_initializer(self, initializer: impl crate::init::Initializer) -> Self {
            Self { gamma: self.gamma.initializer(initializer), ..self }
        }

        /// Initialises the offset in this way, and not with zeros.
        pub fn beta_initializer(self, initializer: impl crate::init::Initializer) -> Self {
            Self { beta: self.beta.initializer(initializer), ..self }
        }

        /// The factor.
        pub fn gamma(&self) -> &Parameter {
            &self.gamma
        }

        /// The offset.
        pub fn beta(&self) -> &Parameter {
            &self.beta
        }
    };
}

pub(super) use norm_methods;
