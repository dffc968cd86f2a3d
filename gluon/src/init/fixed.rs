//! Initializers that draw nothing.

use mxrs_autograd::{Context, DType, NDArray, Result, Shape};
use mxrs_base::{bail, ensure};

use super::Initializer;
use crate::devices::conform;
use crate::shapes::broadcasts_to;

/// Zeros.
#[derive(Clone, Copy, Debug, Default)]
pub struct Zero;

impl Initializer for Zero {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        NDArray::full(shape, 0.0, dtype, context)
    }
}

/// Ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct One;

impl Initializer for One {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        NDArray::full(shape, 1.0, dtype, context)
    }
}

/// Values that are given.
#[derive(Clone, Debug)]
pub struct Constant(Given);

#[derive(Clone, Debug)]
enum Given {
    Number(f64),
    Array(NDArray),
}

impl Constant {
    /// One value throughout.
    pub fn new(value: f64) -> Self {
        Self(Given::Number(value))
    }

    /// A copy of an array of any data type and on any device, which is broadcast to the parameter's shape.
    pub fn array(array: &NDArray) -> Self {
        Self(Given::Array(array.clone()))
    }
}

impl Initializer for Constant {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        let array = match &self.0 {
            Given::Number(value) => return NDArray::full(shape, *value, dtype, context),
            Given::Array(array) => array,
        };
        let own = array.shape();
        ensure!(broadcasts_to(own, shape), "a Constant's array of shape {own} cannot fill shape {shape}");
        let padded = [&vec![1; shape.len() - own.len()][..], own].concat();
        conform(&array.array()?.reshape(&padded[..])?.into(), dtype, context)?.broadcast_to(shape.to_vec())
    }
}

/// Makes each kernel of a transposed convolution enlarge an image by bilinear interpolation.
///
/// As in MXNet, the kernel's width sets the slope along both axes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bilinear;

impl Initializer for Bilinear {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        let [_, _, height, width] = shape[..] else { bail!("Bilinear needs a weight of four axes, not {shape}") };
        let factor = width.div_ceil(2) as f64;
        let centre = (2.0 * factor - 1.0 - factor % 2.0) / (2.0 * factor);
        // This comes first, so that a shape too large for memory is an error.
        let weight = Zero.initialize(shape, dtype, context)?;
        let tent = |len: usize| (0..len).map(|at| 1.0 - (at as f64 / factor - centre).abs());
        let kernel: Vec<_> = tent(height).flat_map(|y| tent(width).map(move |x| x * y)).collect();
        weight + NDArray::from_slice(&kernel, [1, 1, height, width], context)?.astype(dtype)?
    }
}

/// For an LSTM's bias: zeros, but for the forget gate's, which are the second quarter.
#[derive(Clone, Copy, Debug)]
pub struct LstmBias(f64);

/// With a forget gate's bias of 1.
impl Default for LstmBias {
    fn default() -> Self {
        Self(1.0)
    }
}

impl LstmBias {
    /// The initializer.
    pub fn new(forget_bias: f64) -> Self {
        Self(forget_bias)
    }
}

impl Initializer for LstmBias {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        let hidden = match shape[..] {
            [len] if len % 4 == 0 => len / 4,
            _ => bail!("LstmBias needs a bias of one axis with four equal gates, not {shape}"),
        };
        let bias = Zero.initialize(shape, dtype, context)?;
        bias.array()?.slice(hidden..2 * hidden)?.fill(self.0)?;
        Ok(bias)
    }
}
