//! What a front end in another language needs, whose programs are not closures and own their gradients.

use std::sync::Arc;

use mxrs_base::ensure;
use mxrs_graph::GradReq;
use mxrs_ops::{Array, Op, Result};
use mxrs_plan::Plan;
use mxrs_storage::Context;

pub use crate::function::record_function;
use crate::invoke::{invoke, recorded_links, wrap};
pub use crate::mode::{set_recording, set_training, with_mode};
use crate::ndarray::NDArray;
use crate::tape::{Leaf, Link, Rule};
pub use crate::unroll::unroll;

/// [`NDArray::invoke`] with MXNet's meaning of a slice, which is a copy that may be written to. An operator without
/// inputs runs on `context`.
pub fn apply(op: &Op, context: Context, inputs: &[&NDArray]) -> Result<Vec<NDArray>> {
    invoke(Some(op.name()), op, context, inputs)
}

/// Runs a plan, and records it as one step if it has a backward pass and this thread is recording.
pub fn run_plan(plan: &Plan, inputs: &[&NDArray]) -> Result<Vec<NDArray>> {
    let arrays: Vec<_> = inputs.iter().map(|input| input.array()).collect::<Result<_>>()?;
    let (outputs, saved) = plan.forward(&arrays)?;
    Ok(wrap(outputs, recorded_links(inputs).zip(saved.map(Rule::Plan))))
}

/// `array` as a variable, whose gradient a backward pass puts in `gradient`.
///
/// As in MXNet, it may hold integers, and its gradient passes through integers.
pub fn variable(array: &Array, gradient: &Array, grad_req: GradReq) -> Result<NDArray> {
    ensure!(array.spec() == gradient.spec(), "{gradient:?} cannot be the gradient of {array:?}");
    let leaf = || Link::Leaf(Arc::new(Leaf::of_front_end(gradient, grad_req)));
    Ok(NDArray::from_linked((array.clone(), (grad_req != GradReq::Null).then(leaf))))
}

/// `array` with the history of `source`, whose values it has been given.
pub fn with_history_of(array: &Array, source: &NDArray) -> Result<NDArray> {
    ensure!(array.spec() == source.spec(), "{array:?} cannot take the place of {source:?}");
    Ok(NDArray::from_linked((array.clone(), source.link())))
}

/// Whether a backward pass has freed the record that this array came from.
pub fn is_spent(array: &NDArray) -> bool {
    matches!(array.link(), Some(Link::Node(node, _)) if node.body().is_none())
}
