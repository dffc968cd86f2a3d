//! Loops and branches that a hybridized block keeps, and that its export holds as MXNet's own operators.
//!
//! A Rust `for` is unrolled when a block is hybridized, and an `if` cannot look at an array's values there. These
//! functions trace their closures once instead. Outside a hybridized block they simply run.
//!
//! ```
//! use mxrs_autograd::{Context, NDArray, control};
//!
//! let cpu = Context::cpu(0);
//! let (rows, start) = (NDArray::from_slice(&[1.0f32, 2.0, 3.0], [3, 1], cpu)?, NDArray::zeros([1], cpu)?);
//! let (sums, last) = control::foreach(&[rows], &[start], |row, total| {
//!     let total = (&total[0] + &row[0])?;
//!     Ok((vec![total.clone()], vec![total]))
//! })?;
//! assert_eq!(sums[0].to_vec::<f32>()?, [1.0, 3.0, 6.0]);
//! assert_eq!(last[0].to_vec::<f32>()?, [6.0]);
//! # Ok::<(), mxrs_autograd::Error>(())
//! ```
//!
//! In a hybridized block, a state keeps its shape and data type from step to step, both branches give alike outputs,
//! and no shape inside depends on values.

use mxrs_base::ensure;
use mxrs_graph::control::Flow;
use mxrs_ops::Result;

use crate::mode::is_tracing;
use crate::ndarray::NDArray;
use crate::trace::{self, Subgraphs};
use crate::unroll::unroll;

/// What a step of a loop gives: its outputs, and the next states. For the whole loop, each output has a row for each
/// step, and the states are the last ones.
pub type Stepped = (Vec<NDArray>, Vec<NDArray>);

fn run(flow: Flow, inputs: &[NDArray], states: &[usize], subgraphs: Subgraphs<'_>) -> Result<Vec<NDArray>> {
    let outputs = if is_tracing() {
        trace::control(flow, inputs, states, subgraphs)
    } else {
        unroll(flow, inputs, states, subgraphs)
    };
    outputs.map_err(|error| error.in_operator(flow.name(), &[]))
}

fn joined((outputs, next): Stepped, states: &[NDArray]) -> Result<Vec<NDArray>> {
    ensure!(next.len() == states.len(), "it has {} states, but a step gives {}", states.len(), next.len());
    Ok([outputs, next].concat())
}

fn parted(mut all: Vec<NDArray>, states: &[NDArray]) -> Stepped {
    let last = all.split_off(all.len() - states.len());
    (all, last)
}

/// Calls `body` for each position along the first axis of the `sequences`, with their rows there and the states.
///
/// As in MXNet, the rows of a vector have shape `(1,)`.
pub fn foreach(
    sequences: &[NDArray],
    states: &[NDArray],
    mut body: impl FnMut(&[NDArray], &[NDArray]) -> Result<Stepped>,
) -> Result<Stepped> {
    let (inputs, count) = ([sequences, states].concat(), sequences.len());
    let mut step = |_, inputs: &[NDArray]| joined(body(&inputs[..count], &inputs[count..])?, states);
    let all = run(Flow::Foreach { sequences: count }, &inputs, &Vec::from_iter(count..inputs.len()), &mut step)?;
    Ok(parted(all, states))
}

/// Calls `body` with the states for as long as `condition` gives one value that is not zero.
///
/// It stops after `max_iterations` steps, and each output has that many rows. Zeros follow the steps that were taken.
pub fn while_loop(
    states: &[NDArray],
    max_iterations: usize,
    mut condition: impl FnMut(&[NDArray]) -> Result<NDArray>,
    mut body: impl FnMut(&[NDArray]) -> Result<Stepped>,
) -> Result<Stepped> {
    let mut step = |subgraph, inputs: &[NDArray]| match subgraph {
        0 => Ok(vec![condition(inputs)?]),
        _ => joined(body(inputs)?, states),
    };
    let all = run(Flow::While { max_iterations }, states, &Vec::from_iter(0..states.len()), &mut step)?;
    Ok(parted(all, states))
}

/// What `then` gives if `condition`, which is one value, is not zero, and else what `otherwise` gives. Only that one
/// runs.
pub fn cond(
    condition: &NDArray,
    mut then: impl FnMut() -> Result<Vec<NDArray>>,
    mut otherwise: impl FnMut() -> Result<Vec<NDArray>>,
) -> Result<Vec<NDArray>> {
    let mut branch = |subgraph, inputs: &[NDArray]| match subgraph {
        0 => Ok(inputs.to_vec()),
        1 => then(),
        _ => otherwise(),
    };
    run(Flow::Cond, std::slice::from_ref(condition), &[], &mut branch)
}
