//! The weights that every step multiplies by, packed once for the micro-kernel.

use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::number::Float;
use mxrs_storage::Context;

use super::sharing::{Matrix, for_runs};
use crate::layout::transpose_from;
use crate::matmul::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, multiply};
use crate::memory::{Disjoint, Workspace};
use crate::simd::{Simd, for_vectors};

/// For each run of columns, a panel for each gate, so that one thread has all the gates of its units.
pub(super) struct Packed<S: Simd> {
    s: S,
    panels: Workspace<S::T>,
    gates: usize,
    depth: usize,
}

/// What one step multiplies: a row for each of a thread's items.
#[derive(Clone, Copy)]
pub(super) struct Factor<'a, T> {
    pub(super) values: &'a [T],
    pub(super) rows: &'a Rows,
}

/// The rows of a product of `items` items, from rows of `reads` elements to rows of `writes`.
pub(super) fn item_rows(items: &Range<usize>, reads: usize, writes: usize) -> Rows {
    Rows::evenly_spaced(items.len(), Row { a: reads, c: writes })
}

fn least<T: Float>() -> T {
    T::min_positive_value()
}

impl<S: Simd> Packed<S> {
    /// For multiplying by the transpose of `weights`, which are by gate, column and depth.
    pub(super) fn forward(
        s: S,
        context: Context,
        weights: &[S::T],
        [gates, columns, depth]: [usize; 3],
    ) -> Result<Self> {
        Self::new(s, context, [gates, columns, depth], &|gate, run, panel| {
            let (weights, width) = (&weights[(gate * columns + run.start) * depth..], panel.len() / depth);
            s.vectorize(
                #[inline(always)]
                || {
                    transpose_from(
                        s,
                        (run.len(), depth),
                        (weights, depth),
                        #[inline(always)]
                        |row, column, _, vector| s.store(s.flush(vector, least()), &mut panel[row * width + column..]),
                    )
                },
            );
        })
    }

    /// For multiplying by `weights`, which are by depth and column.
    pub(super) fn backward(s: S, context: Context, weights: &[S::T], [depth, columns]: [usize; 2]) -> Result<Self> {
        Self::new(s, context, [1, columns, depth], &|_, run, panel| {
            let width = panel.len() / depth;
            s.vectorize(
                #[inline(always)]
                || {
                    for (from, to) in weights.chunks(columns).zip(panel.chunks_mut(width)) {
                        for_vectors::<S>(
                            run.len(),
                            #[inline(always)]
                            |start, lanes| {
                                s.store(s.flush(s.load(&from[run.start + start..][..lanes]), least()), &mut to[start..])
                            },
                        );
                    }
                },
            );
        })
    }

    fn new(s: S, context: Context, [gates, columns, depth]: [usize; 3], fill: &Fill<'_, S::T>) -> Result<Self> {
        let mut panels = Workspace::new(context, gates * columns.next_multiple_of(S::LANES) * depth)?;
        let shared = Disjoint::new(&mut panels);
        for_runs::<S>(columns, &|run| {
            for gate in 0..gates {
                let place = place::<S>((gates, depth), gate, run);
                // SAFETY: each task has the panels of its own run.
                fill(gate, run, unsafe { shared.slice(place.start, place.len()) });
            }
        });
        Ok(Self { s, panels, gates, depth })
    }

    /// Multiplies `factor` by one gate's `run` of columns, into the rows of `target` from `row` on, at `column`.
    ///
    /// # Safety
    /// No other thread may use those elements of `target`.
    pub(super) unsafe fn multiply(
        &self,
        factor: Factor<'_, S::T>,
        (gate, run): (usize, &Range<usize>),
        start: Start<'_, S::T>,
        (target, row, column): (Matrix<'_, S::T>, usize, usize),
    ) {
        let product = Product {
            a: factor.values,
            rows: factor.rows,
            runs: &[Run { a: 0, len: self.depth }],
            step: 1,
            b: &self.panels[place::<S>((self.gates, self.depth), gate, run).start..],
            b_is_cached: false,
            columns: run.len(),
            c: target.starting_at(row, column),
            start,
            epilogue: BoundEpilogue::default(),
            upcoming: Default::default(),
            repeat: Repeat::ONCE,
        };
        // SAFETY: the caller's promise.
        unsafe { multiply(self.s, &product) };
    }
}

/// Fills the panel of a gate and a run.
type Fill<'a, T> = dyn Fn(usize, &Range<usize>, &mut [T]) + Sync + 'a;

fn place<S: Simd>((gates, depth): (usize, usize), gate: usize, run: &Range<usize>) -> Range<usize> {
    let width = run.len().next_multiple_of(S::LANES);
    let start = (run.start * gates + gate * width) * depth;
    start..start + width * depth
}
