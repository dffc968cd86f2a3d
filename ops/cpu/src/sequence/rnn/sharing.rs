//! Shares out a sweep's steps: the batch among teams of threads, and each step's units within a team.
//!
//! Teams never wait for each other. A team's threads meet after every step, but each reads only its part of the weights,
//! which can then stay in its cache. No sum is ever split, so the results do not depend on the number of threads.

use std::ops::Range;

use mxrs_base::geometry::rnn::Stack;
use mxrs_engine::{parallel_for, parallelism, sequentially};

use super::blocks::Target;
use crate::machine::cache_bytes;
use crate::matmul::{MOST_PANELS, Panels};
use crate::memory::{Disjoint, even_part};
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

/// The order in which a step of so many `items` reads `count` parts of the weights.
///
/// Where that reading is what takes the time, every other `turn` goes backwards, and so begins with the weights that
/// are still in the core's cache.
pub(super) fn in_turn<S: Simd>((items, turn): (usize, usize), count: usize) -> impl Iterator<Item = usize> {
    let goes_back = turn % 2 == 1 && 2 * items < S::LANES;
    (0..count).map(move |at| if goes_back { count - 1 - at } else { at })
}

/// Gives each thread some neighbouring panels. It calls `multiply` for a few at a time, and `finish` for the columns
/// that are done.
pub(super) fn for_shares<S: Simd>(
    (columns, items, turn): (usize, usize, usize),
    multiply: &(dyn Fn(&Range<usize>) + Sync),
    finish: &(dyn Fn(&Range<usize>) + Sync),
) {
    let (panels, has_few) = (Panels::of::<S>(columns), items < FEWEST_ITEMS);
    let shares = parallelism().min(panels.count);
    let most = if has_few { MOST_PANELS } else { FINISHED_COLUMNS.div_ceil(S::PANEL) };
    parallel_for(shares, |share| {
        let own = even_part(panels.count, shares, share);
        for first in in_turn::<S>((items, turn), own.len().div_ceil(most)).map(|index| own.start + index * most) {
            let some = first..own.end.min(first + most);
            multiply(&some);
            if !has_few {
                finish(&panels.columns(&some));
            }
        }
        if has_few {
            finish(&panels.columns(&own));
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
