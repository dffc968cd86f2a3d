//! Stacked recurrent layers.
//!
//! Whatever does not depend on the step before is one product over all steps: the inputs' share of the gates, and the
//! gradients of the inputs and of every weight. Only the recurrent product and the gates go step by step.

mod backward;
mod backward_steps;
mod blocks;
mod cell;
mod forward;
mod groups;
mod packed;
mod parameters;
mod sharing;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::backward::Gradients;
pub use self::forward::Results;
pub(crate) use self::groups::{backward, forward};
pub(crate) use self::parameters::{pack, packed_len};
use mxrs_base::number::Number;

use crate::elementwise::for_chunks;

/// What both passes read.
#[derive(Clone, Copy)]
pub struct Given<'a, T> {
    pub data: &'a [T],
    pub parameters: &'a [T],
    /// Whether those have been packed, which serves only the forward pass.
    pub is_packed: bool,
    /// Past its length, a sequence keeps its states and gives zeros.
    pub lengths: &'a [usize],
}

/// One of `count` equal parts of `all`.
fn part<T>(all: &[T], count: usize, index: usize) -> &[T] {
    let len = all.len() / count;
    &all[index * len..][..len]
}

fn part_mut<T>(all: &mut [T], count: usize, index: usize) -> &mut [T] {
    let len = all.len() / count;
    &mut all[index * len..][..len]
}

fn apply_mask<T: Number>(mask: &[T], values: &mut [T]) {
    for_chunks(values, |start, values| values.iter_mut().zip(&mask[start..]).for_each(|(x, &kept)| *x = x.times(kept)));
}

/// Parts `items` into stretches of neighbours, and says of each whether its sequences have a step at this `time`.
fn stretches(lengths: &[usize], items: Range<usize>, time: usize) -> impl Iterator<Item = (Range<usize>, bool)> {
    let mut end = items.start;
    lengths[items].chunk_by(move |&a, &b| (time < a) == (time < b)).map(move |alike| {
        end += alike.len();
        (end - alike.len()..end, time < alike[0])
    })
}
