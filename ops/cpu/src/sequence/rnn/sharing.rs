//! Shares out a sweep's steps: the batch among teams of threads, and each step's units within a team.
//!
//! Teams never wait for each other. A team's threads meet after every step, but each reads only its part of the weights,
//! which can then stay in its cache. No sum is ever split, so the results do not depend on the number of threads.

use std::ops::Range;

use mxrs_base::geometry::rnn::Stack;
use mxrs_engine::{parallel_for, parallelism, sequentially};

use super::blocks::Target;
use crate::machine::cache_bytes;
use crate::memory::{Disjoint, aligned_part, even_part};
use crate::simd::Simd;

/// With fewer items than this, a step takes as long as reading the weights does.
const FEWEST_ITEMS: usize = 4;
/// Many items are finished after about so many columns. More would push their sums out of the cache, and fewer cost
/// more to begin than to do.
const FINISHED_COLUMNS: usize = 64;
/// A step with fewer multiplications is over before other threads could join it.
const SHARED_STEP: usize = 1 << 19;

/// Calls `body` for each team, with its items.
pub(super) fn for_teams<S: Simd>(stack: &Stack, body: &(dyn Fn(Range<usize>) + Sync)) {
    let (threads, weights) = (parallelism(), stack.gate_width() * stack.outputs());
    let cached = weights * size_of::<S::T>() <= cache_bytes() / 2;
    let wanted = if cached { threads } else { threads.div_ceil(stack.units.div_ceil(S::PANEL)) };
    let teams = wanted.min(stack.batch / FEWEST_ITEMS).max(1);
    let alone = teams == threads || weights * (stack.batch / teams).max(FEWEST_ITEMS) < SHARED_STEP;
    parallel_for(teams, |team| {
        let run = || body(even_part(stack.batch, teams, team));
        if alone { sequentially(run) } else { run() }
    });
}

/// One of the even runs of `0..columns`, which start at whole vectors and fit in a panel.
fn run_of<S: Simd>(columns: usize, index: usize) -> Range<usize> {
    aligned_part(columns, S::LANES, columns.div_ceil(S::PANEL), index)
}

/// Calls `body` in parallel for each run.
pub(super) fn for_runs<S: Simd>(columns: usize, body: &(dyn Fn(&Range<usize>) + Sync)) {
    parallel_for(columns.div_ceil(S::PANEL), |index| body(&run_of::<S>(columns, index)));
}

/// Gives each thread some neighbouring runs. It calls `multiply` for each, and `finish` for the columns that are done.
///
/// Every other `turn` goes through them backwards, and so begins with the weights that are still in the core's cache.
pub(super) fn for_shares<S: Simd>(
    (columns, items, turn): (usize, usize, usize),
    multiply: &(dyn Fn(&Range<usize>) + Sync),
    finish: &(dyn Fn(&Range<usize>) + Sync),
) {
    let runs = columns.div_ceil(S::PANEL);
    let shares = parallelism().min(runs);
    let most = if items < FEWEST_ITEMS { runs } else { FINISHED_COLUMNS.div_ceil(S::PANEL) };
    parallel_for(shares, |share| {
        let (own, run) = (even_part(runs, shares, share), |index| run_of::<S>(columns, index));
        let in_turn =
            |of: &Range<usize>, at: usize| if turn.is_multiple_of(2) { of.start + at } else { of.end - 1 - at };
        let groups = 0..own.len().div_ceil(most);
        for index in groups.clone() {
            let group = even_part(own.len(), groups.len(), in_turn(&groups, index));
            let group = own.start + group.start..own.start + group.end;
            (0..group.len()).for_each(|at| multiply(&run(in_turn(&group, at))));
            finish(&(run(group.start).start..run(group.end - 1).end));
        }
    });
}

/// A matrix that threads write in different places. An empty one stands for an array that the cell does not have.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a, T> {
    values: Disjoint<'a, T>,
    width: usize,
}

impl<'a, T: Copy> Matrix<'a, T> {
    pub(super) fn new(values: &'a mut [T], width: usize) -> Self {
        Self { values: Disjoint::new(values), width }
    }

    pub(super) fn starting_at(self, row: usize, column: usize) -> Disjoint<'a, T> {
        self.values.skip(row * self.width + column)
    }

    pub(super) fn block(self, row: usize, column: usize) -> Target<'a, T> {
        Target::of(self.values, row * self.width + column, self.width)
    }

    /// # Safety
    /// Nothing may write these rows while the slice lives.
    pub(super) unsafe fn rows(self, first: usize, count: usize) -> &'a [T] {
        let (rest, len) = (self.starting_at(first, 0), count * self.width);
        assert!(len <= rest.len());
        // SAFETY: in bounds by the assertion, and unchanged by the caller's promise.
        unsafe { std::slice::from_raw_parts(rest.as_ptr(), len) }
    }

    /// Some columns of a row, counted from `first`. It is empty if the matrix has no such columns.
    ///
    /// # Safety
    /// Nothing else may use them while the slice lives.
    pub(super) unsafe fn run(self, row: usize, first: usize, run: &Range<usize>) -> &'a mut [T] {
        if self.values.len() == 0 || first + run.end > self.width {
            return &mut [];
        }
        // SAFETY: the caller's promise.
        unsafe { self.values.slice(row * self.width + first + run.start, run.len()) }
    }
}
