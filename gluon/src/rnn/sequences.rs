//! How layers and cells take batches of sequences.

use mxrs_autograd::{Context, DType, NDArray, Result, Shape, op};
use mxrs_base::{bail, ensure};

use crate::block::Block;

/// The order of a batch's axes: time, the items, and then the channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Time comes first.
    Tnc,
    /// The items come first.
    Ntc,
}

impl Layout {
    pub(super) fn time_axis(self) -> usize {
        usize::from(self == Self::Ntc)
    }

    /// Turns this layout into the one with time first, or back.
    pub(super) fn swap_with_time_first(self, x: &NDArray) -> Result<NDArray> {
        if self == Self::Ntc { x.swapaxes(0, 1) } else { Ok(x.clone()) }
    }

    /// Zeroes the steps past each sequence's length.
    pub(super) fn mask(self, x: &NDArray, lengths: Option<&NDArray>) -> Result<NDArray> {
        let mask = op::SequenceMask::new().use_sequence_length(true).axis(self.time_axis());
        lengths.map_or(Ok(x.clone()), |lengths| x.apply(mask, &[lengths]))
    }
}

/// An output, and the states after it.
pub(super) type WithStates = (NDArray, Vec<NDArray>);

pub(super) fn joined((output, mut states): WithStates) -> Vec<NDArray> {
    states.insert(0, output);
    states
}

/// A block's `forward_many`, from its `unroll(sequences, states, lengths)`.
pub(super) fn unroll_inputs(
    inputs: &[NDArray],
    unroll: impl FnOnce(&NDArray, &[NDArray], Option<&NDArray>) -> Result<WithStates>,
) -> Result<Vec<NDArray>> {
    let (x, states, lengths) = match inputs {
        [] => bail!("a recurrent block takes the sequences, then any states, then any lengths; it got no inputs"),
        [x, states @ .., lengths] if lengths.spec_for_checks().shape().len() == 1 => (x, states, Some(lengths)),
        [x, states @ ..] => (x, states, None),
    };
    let mut outputs = joined(unroll(x, states, lengths)?);
    outputs.truncate(1 + states.len());
    Ok(outputs)
}

pub(super) fn check_state_count(needed: usize, given: usize) -> Result<()> {
    ensure!(needed == given, "the recurrent block takes {needed} states, not {given}; begin_state makes them");
    Ok(())
}

/// Zeros of each shape, in the data type of the block's parameters.
pub(super) fn zero_states(
    block: &(impl Block + ?Sized),
    shapes: impl IntoIterator<Item = Shape>,
    context: Context,
) -> Result<Vec<NDArray>> {
    let dtype = block.parameters().iter().next().map_or(DType::F32, |(_, parameter)| parameter.dtype());
    shapes.into_iter().map(|shape| zeros(&shape, dtype, context)).collect()
}

pub(super) fn zeros(shape: &[usize], dtype: DType, context: Context) -> Result<NDArray> {
    NDArray::generate(op::Full::new(shape.to_vec(), 0.0).dtype(dtype), context)
}

/// A step's input and its states.
pub(super) fn step_inputs(inputs: &[NDArray], states: usize) -> Result<(&NDArray, &[NDArray])> {
    let Some((x, given)) = inputs.split_first() else { bail!("a cell takes an input and its states; it got nothing") };
    check_state_count(states, given.len())?;
    Ok((x, given))
}
