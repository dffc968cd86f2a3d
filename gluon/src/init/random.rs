//! Independent random values.

use mxrs_autograd::{Context, DType, NDArray, Result, Shape, op};
use mxrs_base::ensure;

use super::Initializer;

/// Random values between minus and plus a scale.
#[derive(Clone, Copy, Debug)]
pub struct Uniform(f64);

/// With a scale of 0.07.
impl Default for Uniform {
    fn default() -> Self {
        Self(0.07)
    }
}

impl Uniform {
    /// The initializer.
    pub fn new(scale: f64) -> Self {
        Self(scale)
    }
}

impl Initializer for Uniform {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        NDArray::generate(op::RandomUniform::new(shape.to_vec()).low(-self.0).high(self.0).dtype(dtype), context)
    }
}

/// Random values from a normal distribution around zero.
#[derive(Clone, Copy, Debug)]
pub struct Normal(f64);

/// With a deviation of 0.01.
impl Default for Normal {
    fn default() -> Self {
        Self(0.01)
    }
}

impl Normal {
    /// The initializer, by its standard deviation.
    pub fn new(sigma: f64) -> Self {
        Self(sigma)
    }
}

impl Initializer for Normal {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        NDArray::generate(op::RandomNormal::new(shape.to_vec()).scale(self.0).dtype(dtype), context)
    }
}

/// Which connections of a weight [`Xavier`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FactorType {
    /// The mean of the two others.
    Avg,
    /// The inputs of one unit.
    In,
    /// The outputs of one input.
    Out,
}

/// Random values at the scale `sqrt(magnitude / connections)`, which keeps a signal's size from layer to layer.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Xavier {
    gaussian: bool,
    factor_type: FactorType,
    magnitude: f64,
}

/// Uniform, by the mean of the connections, with magnitude 3.
impl Default for Xavier {
    fn default() -> Self {
        Self { gaussian: false, factor_type: FactorType::Avg, magnitude: 3.0 }
    }
}

impl Xavier {
    /// With MXNet's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Draws from a normal distribution, and not a uniform one.
    pub fn gaussian(self, gaussian: bool) -> Self {
        Self { gaussian, ..self }
    }

    /// Which connections are counted.
    pub fn factor_type(self, factor_type: FactorType) -> Self {
        Self { factor_type, ..self }
    }

    /// The number under the root.
    pub fn magnitude(self, magnitude: f64) -> Self {
        Self { magnitude, ..self }
    }
}

impl Initializer for Xavier {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        ensure!(
            shape.len() >= 2,
            "Xavier needs a weight of two axes or more, not {shape}; give it its own initializer"
        );
        let magnitude = self.magnitude;
        ensure!(magnitude >= 0.0 && magnitude.is_finite(), "Xavier cannot have a magnitude of {magnitude}");
        let taps = shape[2..].iter().map(|&len| len as f64).product::<f64>();
        let (inputs, outputs) = (shape[1] as f64 * taps, shape[0] as f64 * taps);
        let connections = match self.factor_type {
            FactorType::Avg => (inputs + outputs) / 2.0,
            FactorType::In => inputs,
            FactorType::Out => outputs,
        };
        let scale = (magnitude / connections).sqrt();
        if self.gaussian {
            Normal(scale).initialize(shape, dtype, context)
        } else {
            Uniform(scale).initialize(shape, dtype, context)
        }
    }
}

/// He's initializer for layers that feed a ReLU or a PReLU: a normal [`Xavier`] of magnitude `2 / (1 + slope²)`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct MsraPrelu(Xavier);

/// By the mean of the connections, for a slope of 0.25.
impl Default for MsraPrelu {
    fn default() -> Self {
        Self(Xavier::default().gaussian(true)).slope(0.25)
    }
}

impl MsraPrelu {
    /// With MXNet's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which connections are counted.
    pub fn factor_type(self, factor_type: FactorType) -> Self {
        Self(self.0.factor_type(factor_type))
    }

    /// The activation's slope below zero.
    pub fn slope(self, slope: f64) -> Self {
        Self(self.0.magnitude(2.0 / (1.0 + slope * slope)))
    }
}

impl Initializer for MsraPrelu {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        self.0.initialize(shape, dtype, context)
    }
}
