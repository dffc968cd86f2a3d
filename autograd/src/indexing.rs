//! Looks elements up by an array of indices. MXNet's operators pass over an index that is out of range, and these do
//! not: reading their result is then an error.

use mxrs_ops::Result;
use mxrs_ops::op::{OneHot, Pick, PickMode, RangeCheck, Take};

use crate::ndarray::NDArray;

impl NDArray {
    /// The slices along an axis that `indices` chooses. A negative index counts from the end, and one that is out of
    /// range fails the result.
    pub fn take(&self, indices: &Self, axis: isize) -> Result<Self> {
        self.apply(Take::new().axis(axis).mode(PickMode::Wrap), &[&self.checked_along(indices, axis)?])
    }

    /// One element along an axis for each position, with indices as in [`take`](Self::take).
    pub fn pick(&self, indices: &Self, axis: isize) -> Result<Self> {
        self.apply(Pick::new().axis(axis).mode(PickMode::Wrap), &[&self.checked_along(indices, axis)?])
    }

    /// A float32 row of `depth` zeros for each index, with a one at the index. One that is out of range fails the
    /// result.
    pub fn one_hot(&self, depth: usize) -> Result<Self> {
        self.checked_below(depth, "classes of one_hot")?.apply(OneHot::new(depth), &[])
    }

    /// These indices, which fail unless each is one of `count` things.
    pub fn checked_below(&self, count: usize, things: &str) -> Result<Self> {
        let last = i64::try_from(count).unwrap_or(i64::MAX) - 1;
        let complaint = format!("is none of the {count} {things}, which are the whole numbers from 0 to {last}");
        self.apply(RangeCheck::new(0..=last, "index", complaint), &[])
    }

    fn checked_along(&self, indices: &Self, axis: isize) -> Result<Self> {
        let shape = self.spec_for_checks().shape();
        let from_start = if axis < 0 { shape.len().checked_add_signed(axis) } else { Some(axis.unsigned_abs()) };
        // The operator refuses an axis that is not there.
        let Some(len) = from_start.and_then(|at| i64::try_from(*shape.get(at)?).ok()) else {
            return Ok(indices.clone());
        };
        let complaint = format!("is no position along axis {axis}, which has length {len}");
        indices.apply(RangeCheck::new(-len..=len - 1, "index", complaint), &[])
    }
}
