//! A sum that threads compute in shares, each in an array of its own.

use mxrs_base::Result;
use mxrs_base::number::Float;
use mxrs_storage::Context;

use crate::elementwise::accumulate;
use crate::memory::{Disjoint, Workspace};

/// The first share is written in the total's place.
pub(crate) struct PartialSums<'a, T> {
    total: &'a mut [T],
    others: Workspace<T>,
}

impl<'a, T: Float> PartialSums<'a, T> {
    pub(crate) fn new(context: Context, shares: usize, total: &'a mut [T]) -> Result<Self> {
        Ok(Self { others: Workspace::new(context, (shares - 1) * total.len())?, total })
    }

    /// Gives the place where each share starts. Its values are unspecified.
    pub(crate) fn targets<'b>(&'b mut self) -> impl Fn(usize) -> Disjoint<'b, T> + Copy + Sync {
        let (len, first, others) = (self.total.len(), Disjoint::new(self.total), Disjoint::new(&mut self.others));
        move |share| share.checked_sub(1).map_or(first, |before| others.skip(before * len))
    }

    /// Adds the shares in their order.
    pub(crate) fn add_up(self) {
        self.others.chunks(self.total.len()).for_each(|share| accumulate(share, self.total));
    }
}
