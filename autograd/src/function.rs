//! Functions whose gradient the user writes.

use std::sync::Arc;

use mxrs_base::ensure;
use mxrs_ops::operator::Slot;
use mxrs_ops::{Array, Result};

use crate::invoke::{recorded_links, wrap};
use crate::mode::{Mode, is_tracing};
use crate::ndarray::NDArray;
use crate::tape::{Kept, Linked, Rule};

/// A function with a backward pass of its own.
///
/// ```
/// use mxrs_autograd::{Context, Function, GradReq, NDArray, Result, record};
///
/// /// Rounds to the sign, but passes back the gradient of `tanh`.
/// struct Binarize;
///
/// impl Function for Binarize {
///     fn forward(&self, inputs: &[NDArray], saved: &mut Vec<NDArray>) -> Result<Vec<NDArray>> {
///         saved.push(inputs[0].clone());
///         Ok(vec![(&inputs[0] / inputs[0].abs()?)?])
///     }
///
///     fn backward(&self, heads: &[NDArray], saved: &[NDArray]) -> Result<Vec<Option<NDArray>>> {
///         Ok(vec![Some((&heads[0] * (1.0 - saved[0].tanh()?.square()?)?)?)])
///     }
/// }
///
/// let x = NDArray::from_slice(&[-0.001f32, 20.0], [2], Context::cpu(0))?;
/// x.attach_grad(GradReq::Write)?;
/// record(|| Binarize.call(&[&x]))?[0].backward()?;
/// assert_eq!(x.grad()?.to_vec::<f32>()?.iter().map(|slope| slope.round()).collect::<Vec<_>>(), [1.0, 0.0]);
/// # Ok::<(), mxrs_autograd::Error>(())
/// ```
pub trait Function: Send + Sync + 'static {
    /// Computes the outputs, unrecorded, and puts in `saved` the arrays that [`backward`](Self::backward) will need.
    fn forward(&self, inputs: &[NDArray], saved: &mut Vec<NDArray>) -> Result<Vec<NDArray>>;

    /// Turns the gradient at each output into that of each input. `None` stands for zeros.
    ///
    /// It can be differentiated in turn if all that it saved are inputs and outputs.
    fn backward(&self, heads: &[NDArray], saved: &[NDArray]) -> Result<Vec<Option<NDArray>>>;

    /// Runs the function, and records it as one step.
    ///
    /// A hybridized block can call it to predict or to be exported, but not while recording.
    fn call(self, inputs: &[&NDArray]) -> Result<Vec<NDArray>>
    where
        Self: Sized,
    {
        call(Box::new(self), std::any::type_name::<Self>(), inputs)
    }
}

fn call(function: Box<dyn Function>, name: &'static str, inputs: &[&NDArray]) -> Result<Vec<NDArray>> {
    let (mode, mut saved) = (Mode::current(), Vec::new());
    // An export holds only the forward pass, and must find out that it cannot be trained.
    crate::mode::note_read();
    ensure!(!(is_tracing() && mode.recording), "{name} has its own backward, which a hybridized block cannot record");
    let inputs: Vec<_> = inputs.iter().copied().cloned().collect();
    let outputs = Mode { recording: false, ..mode }.during(|| function.forward(&inputs, &mut saved))?;
    record_function(name, &inputs, outputs, &saved, Box::new(move |heads, saved| function.backward(heads, saved)))
}

/// What [`Function::backward`] is.
type UsersBackward = dyn Fn(&[NDArray], &[NDArray]) -> Result<Vec<Option<NDArray>>> + Send + Sync;

/// Records a forward pass that has already run, as [`Function::call`] would, and returns its outputs with that history.
pub fn record_function(
    name: &'static str,
    inputs: &[NDArray],
    outputs: Vec<NDArray>,
    saved: &[NDArray],
    backward: Box<UsersBackward>,
) -> Result<Vec<NDArray>> {
    let Some(links) = recorded_links(&inputs.iter().collect::<Vec<_>>()) else { return Ok(outputs) };
    let keep = |array: &NDArray| {
        let among = |all: &[NDArray]| all.iter().position(|other| Arc::ptr_eq(&other.0, &array.0));
        let slot = among(inputs).map(Slot::Input).or(among(&outputs).map(Slot::Output));
        Ok(Kept::new(slot.unwrap_or(Slot::Output(outputs.len())), array.array()?))
    };
    let arrays = |all: &[NDArray]| all.iter().map(|array| array.array().cloned()).collect::<Result<Vec<Array>>>();
    let inputs_like = inputs.iter().map(|input| (input.spec().clone(), input.context())).collect();
    let kept = saved.iter().map(keep).collect::<Result<_>>()?;
    let own = OwnRule { backward, name, inputs_like, training: Mode::current().training };
    let backward = Box::new(move |heads, saved| own.run(heads, saved));
    Ok(wrap(arrays(&outputs)?, Some((links, Rule::Function { name, backward, kept }))))
}

/// A recorded call of a [`Function`].
struct OwnRule {
    backward: Box<UsersBackward>,
    name: &'static str,
    inputs_like: Vec<(mxrs_storage::Spec, mxrs_storage::Context)>,
    training: bool,
}

impl OwnRule {
    fn run(&self, heads: Vec<Linked>, saved: Vec<Linked>) -> Result<Vec<Option<Linked>>> {
        let [heads, saved] = [heads, saved].map(|all| Vec::from_iter(all.into_iter().map(NDArray::from_linked)));
        let (name, mode) = (self.name, Mode { training: self.training, ..Mode::current() });
        let gradients = mode.during(|| (self.backward)(&heads, &saved))?;
        let (given, needed) = (gradients.len(), self.inputs_like.len());
        ensure!(given == needed, "the backward of {name} gave {given} gradients for {needed} inputs");
        for (index, (gradient, (spec, context))) in gradients.iter().zip(&self.inputs_like).enumerate() {
            if let Some(gradient) = gradient {
                let alike = gradient.spec() == spec && gradient.context() == *context;
                ensure!(
                    alike,
                    "the backward of {name} gave {gradient:?} for input {index}, which is {spec} on {context}"
                );
            }
        }
        gradients.into_iter().map(|gradient| gradient.map(NDArray::into_linked).transpose()).collect()
    }
}
