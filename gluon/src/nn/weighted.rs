//! What the layers with parameters share.

use mxrs_autograd::internal::Call;
use mxrs_autograd::op::{ActType, Activation};
use mxrs_autograd::{DType, NDArray, Op, Result};

use crate::children::Visitor;
use crate::init::Constant;
use crate::parameter::Parameter;

/// Applies `op` to `x` and to parameters, which take the shapes that `op` needs if theirs are still open.
pub(super) fn apply_with(x: &NDArray, op: impl Into<Op>, parameters: &[&Parameter]) -> Result<NDArray> {
    let (_call, op) = (Call::begin(), op.into());
    let shapes = op.check().and_then(|()| op.weight_shapes(x.spec_for_checks().shape()));
    let shapes = shapes.map_err(|error| error.in_operator(op.name(), &[x.spec()]))?;
    let arrays = parameters.iter().zip(shapes).map(|(parameter, shape)| parameter.data_for(shape, x.context()));
    let arrays: Vec<_> = arrays.collect::<Result<_>>().map_err(|error| error.in_operator(op.name(), &[x.spec()]))?;
    x.apply(op, &arrays.iter().collect::<Vec<_>>())
}

/// A weight, perhaps a bias, and perhaps an activation after them.
#[derive(Clone, Debug)]
pub(super) struct Affine {
    pub(super) weight: Parameter,
    pub(super) bias: Option<Parameter>,
    pub(super) activation: Option<ActType>,
    pub(super) outputs: usize,
    /// Whether the weight is another layer's, which then settles its shape and its data type.
    tied: bool,
}

impl Affine {
    /// The weight's second axis is left open.
    pub(super) fn new(outputs: usize, kernel: &[usize]) -> Self {
        let weight = Parameter::new([&[outputs, 0], kernel].concat());
        Self { weight, bias: None, activation: None, outputs, tied: false }.use_bias(true)
    }

    pub(super) fn use_bias(self, use_bias: bool) -> Self {
        let zeros = || {
            let bias = Parameter::new([self.outputs]).initializer(Constant::new(0.0));
            bias.redirect(self.weight.dtype(), None);
            bias
        };
        Self { bias: use_bias.then(|| self.bias.clone().unwrap_or_else(zeros)), ..self }
    }

    /// Sets the lengths of the weight's first two axes. A length of 0 stays open.
    pub(super) fn declare(&self, lengths: [usize; 2]) {
        for (axis, len) in lengths.into_iter().enumerate().filter(|_| !self.tied) {
            self.weight.declare_length(axis, len);
        }
    }

    pub(super) fn tied_to(self, weight: &Parameter) -> Self {
        Self { weight: weight.clone(), tied: true, ..self }.dtype(weight.dtype())
    }

    pub(super) fn dtype(self, dtype: DType) -> Self {
        let own = Some(&self.weight).filter(|_| !self.tied).into_iter().chain(&self.bias);
        own.filter(|parameter| parameter.stored().is_none()).for_each(|parameter| parameter.redirect(dtype, None));
        self
    }

    pub(super) fn visit(&self, kind: &'static str, visitor: &mut Visitor) {
        visitor.layer(kind, &[("weight", Some(&self.weight)), ("bias", self.bias.as_ref())]);
    }

    pub(super) fn forward(&self, x: &NDArray, op: impl Into<Op>) -> Result<NDArray> {
        let y = apply_with(x, op, &[&self.weight].into_iter().chain(&self.bias).collect::<Vec<_>>())?;
        self.activation.map_or(Ok(y.clone()), |activation| y.apply(Activation::new(activation), &[]))
    }
}

/// The methods that a layer has for the weight in its field `affine`.
macro_rules! weight_methods {
    () => {
        /// Initialises the weight in this way, whatever the network is given.
        pub fn weight_initializer(mut self, initializer: impl crate::init::Initializer) -> Self {
            self.affine.weight = self.affine.weight.initializer(initializer);
            self
        }

        /// The data type of the parameters, which is float32 by default. To change it later, use `cast`.
        pub fn dtype(self, dtype: mxrs_autograd::DType) -> Self {
            Self { affine: self.affine.dtype(dtype), ..self }
        }

        /// Shares another layer's weight, as Gluon's `params` does. Its gradient is the sum over both layers.
        pub fn with_weight(self, weight: &crate::parameter::Parameter) -> Self {
            Self { affine: self.affine.tied_to(weight), ..self }
        }

        /// The weight.
        pub fn weight(&self) -> &crate::parameter::Parameter {
            &self.affine.weight
        }
    };
}

/// The methods that a layer has for all of its field `affine`.
macro_rules! affine_methods {
    () => {
        /// Whether it adds a bias. The default is that it does.
        pub fn use_bias(self, use_bias: bool) -> Self {
            Self { affine: self.affine.use_bias(use_bias), ..self }
        }

        /// Applies a function to the output.
        pub fn activation(mut self, activation: op::ActType) -> Self {
            self.affine.activation = Some(activation);
            self
        }

        super::weighted::weight_methods!();

        /// Initialises the bias in this way, and not with zeros.
        pub fn bias_initializer(mut self, initializer: impl crate::init::Initializer) -> Self {
            self.affine.bias = self.affine.bias.map(|bias| bias.initializer(initializer));
            self
        }

        /// Shares another layer's bias.
        pub fn with_bias(mut self, bias: &crate::parameter::Parameter) -> Self {
            self.affine.bias = Some(bias.clone());
            self
        }

        /// The bias, if it has one.
        pub fn bias(&self) -> Option<&crate::parameter::Parameter> {
            self.affine.bias.as_ref()
        }
    };
}

pub(super) use {affine_methods, weight_methods};
