//! What a user writes.

use mxrs_base::{Result, bail};
use mxrs_storage::{Shape, Spec, View, ViewMut};

/// MXNet's name for every operator that was written in Python.
pub(super) const CUSTOM: &str = "Custom";

/// An operator with its attributes set. An error or a panic in any method becomes an error that names the operator.
///
/// The kernels run on the engine's threads, several calls at once, and must not wait for arrays. They get and give
/// f32 in the place of f16 and bf16.
pub trait CustomOp: Send + Sync + 'static {
    /// The names of the inputs. A symbol makes a variable `{node}_{name}` for each of the last that are left out.
    fn input_names(&self) -> &[&'static str] {
        &["data"]
    }

    /// The names of the outputs, of which there is at least one.
    fn output_names(&self) -> &[&'static str] {
        &["output"]
    }

    /// The shapes of the inputs after the first, if they follow from its shape. Inputs are then held to them.
    fn weight_shapes(&self, _data: &Shape) -> Result<Vec<Shape>> {
        Ok(Vec::new())
    }

    /// Checks the inputs, and gives each output's shape and data type. The default is the first input's.
    fn infer(&self, inputs: &[&Spec]) -> Result<Vec<Spec>> {
        Ok(inputs.first().map_or(Vec::new(), |&first| vec![first.clone(); self.output_names().len()]))
    }

    /// Fills the outputs.
    fn forward(&self, pass: Forward<'_, '_>) -> Result<()>;

    /// Fills the gradients. Without this method, a gradient that reaches the operator is an error.
    fn backward(&self, _pass: Backward<'_, '_>) -> Result<()> {
        bail!("it has no gradient")
    }
}

/// The arrays of a forward pass.
#[derive(Debug)]
#[non_exhaustive]
pub struct Forward<'a, 'b> {
    /// As [`CustomOp::infer`] accepted them.
    pub inputs: &'a [View<'a>],
    /// They start as zeros.
    pub outputs: &'a mut [ViewMut<'b>],
    /// Whether the pass is in training mode.
    pub training: bool,
}

/// The arrays of a backward pass.
#[derive(Debug)]
#[non_exhaustive]
pub struct Backward<'a, 'b> {
    /// Those of the forward pass.
    pub inputs: &'a [View<'a>],
    /// Those of the forward pass.
    pub outputs: &'a [View<'a>],
    /// The gradient that arrives at each output.
    pub output_gradients: &'a [View<'a>],
    /// One for each input, with its shape and data type. They start as zeros.
    pub input_gradients: &'a mut [ViewMut<'b>],
    /// Whether the forward pass was in training mode.
    pub training: bool,
}
