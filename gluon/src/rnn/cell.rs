//! What every cell can do.

use std::sync::Arc;

use mxrs_autograd::internal::Call;
use mxrs_autograd::{Context, NDArray, Result, Shape, op};
use mxrs_base::ensure;

use super::sequences::{Layout, WithStates, check_state_count, unroll_inputs, zero_states};
use crate::block::Block;
use crate::children::{Children, Visitor};
use crate::hybrid::Hybrid;

/// A block that takes one step of a sequence.
///
/// Its [`forward_many`](Block::forward_many) takes the step's input and then each state, and gives the step's output
/// and then each new state. All of them have the batch as their first axis.
///
/// ```
/// # use mxrs_gluon::{expect_inputs, prelude::*};
/// use mxrs_gluon::rnn::{Layout, RecurrentCell};
///
/// struct Leaky {
///     input: nn::Dense,
/// }
///
/// children!(Leaky { input });
///
/// impl Block for Leaky {
///     fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
///         let [x, state] = expect_inputs(inputs)?;
///         let state = ((state * 0.9)? + self.input.forward(x)?)?;
///         Ok(vec![state.tanh()?, state])
///     }
/// }
///
/// impl RecurrentCell for Leaky {
///     fn state_shapes(&self) -> Vec<Shape> {
///         vec![[5].into()]
///     }
/// }
///
/// let (cell, cpu) = (Leaky { input: nn::Dense::new(5) }, Context::cpu(0));
/// cell.initialize(init::Xavier::default(), cpu)?;
/// let (outputs, _) = cell.unroll(&NDArray::normal(0.0, 1.0, [2, 7, 3], cpu)?, Layout::Ntc, &[], None)?;
/// assert_eq!(outputs.shape()[..], [2, 7, 5]);
/// # Ok::<(), Error>(())
/// ```
pub trait RecurrentCell: Block {
    /// The shape of each state, less the batch's axis.
    fn state_shapes(&self) -> Vec<Shape>;

    /// States of zeros for a batch.
    fn begin_state(&self, batch_size: usize, context: Context) -> Result<Vec<NDArray>> {
        zero_states(self, self.state_shapes().iter().map(|shape| with_batch(batch_size, shape)), context)
    }

    /// One step's output, and the new states. With no `states`, it starts from zeros.
    fn step(&self, x: &NDArray, states: &[NDArray]) -> Result<(NDArray, Vec<NDArray>)> {
        let (shapes, mut inputs) = (self.state_shapes(), vec![x.clone()]);
        if states.is_empty() {
            // The batch is read from the input when the graph runs, so an export is tied to none.
            let widen = op::BroadcastLike::new().lhs_axes(Some(vec![0])).rhs_axes(Some(vec![0]));
            for one_item in zero_states(self, shapes.iter().map(|shape| with_batch(1, shape)), x.context())? {
                inputs.push(one_item.apply(widen.clone(), &[x])?);
            }
        } else {
            check_state_count(shapes.len(), states.len())?;
            inputs.extend_from_slice(states);
        }
        let mut outputs = self.forward_many(&inputs)?;
        let (needed, given) = (shapes.len(), outputs.len());
        ensure!(given == 1 + needed, "a cell must give its output and its {needed} states, not {given} arrays");
        Ok((outputs.remove(0), outputs))
    }

    /// The output of every step, in the input's layout, and the last states. With no `states`, it starts from zeros.
    ///
    /// With `lengths`, each sequence's outputs are zero past its length, and its states are those at its end.
    fn unroll(
        &self,
        x: &NDArray,
        layout: Layout,
        states: &[NDArray],
        lengths: Option<&NDArray>,
    ) -> Result<(NDArray, Vec<NDArray>)> {
        let _call = Call::begin();
        let (shape, axis) = (x.shape(), layout.time_axis());
        ensure!(
            shape.len() >= 2 && shape[axis] > 0,
            "a cell cannot unroll over {shape}, which is no batch of sequences"
        );
        let steps = NDArray::invoke(op::SliceChannel::new(shape[axis]).axis(axis as isize).squeeze_axis(true), &[x])?;
        let (mut outputs, mut history, mut states) = (Vec::new(), Vec::new(), states.to_vec());
        for input in &steps {
            let output;
            (output, states) = self.step(input, &states)?;
            outputs.push(output);
            history.extend(lengths.map(|_| states.clone()));
        }
        if let Some(lengths) = lengths {
            for (index, state) in states.iter_mut().enumerate() {
                let all = NDArray::stack(&history.iter().map(|states| &states[index]).collect::<Vec<_>>(), 0)?;
                *state = all.apply(op::SequenceLast::new().use_sequence_length(true), &[lengths])?;
            }
        }
        Ok((layout.mask(&NDArray::stack(&Vec::from_iter(&outputs), axis as isize)?, lengths)?, states))
    }
}

fn with_batch(batch: usize, shape: &Shape) -> Shape {
    [batch].into_iter().chain(shape.iter().copied()).collect()
}

/// Each step runs as a plan. To make one plan of all the steps, hybridize an [`Unrolled`].
impl<C: RecurrentCell> RecurrentCell for Hybrid<C> {
    fn state_shapes(&self) -> Vec<Shape> {
        self.block().state_shapes()
    }
}

macro_rules! through_pointer {
    ($($pointer:ident),*) => {$(
        impl<C: RecurrentCell + ?Sized> RecurrentCell for $pointer<C> {
            fn state_shapes(&self) -> Vec<Shape> {
                (**self).state_shapes()
            }

            fn unroll(
                &self, x: &NDArray, layout: Layout, states: &[NDArray], lengths: Option<&NDArray>,
            ) -> Result<WithStates> {
                (**self).unroll(x, layout, states, lengths)
            }
        }
    )*};
}

through_pointer!(Box, Arc);

/// A cell as a layer that reads whole sequences. Its parameters have the cell's own names.
#[derive(Clone, Debug)]
#[must_use]
pub struct Unrolled<C> {
    cell: C,
    layout: Layout,
}

impl<C: RecurrentCell> Unrolled<C> {
    /// For inputs and outputs in this layout.
    pub fn new(cell: C, layout: Layout) -> Self {
        Self { cell, layout }
    }

    /// The cell.
    pub fn cell(&self) -> &C {
        &self.cell
    }
}

impl<C: Children> Children for Unrolled<C> {
    fn visit(&self, visitor: &mut Visitor) {
        self.cell.visit(visitor);
    }
}

impl<C: RecurrentCell> Block for Unrolled<C> {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        unroll_inputs(inputs, |x, states, lengths| self.cell.unroll(x, self.layout, states, lengths))
    }
}
