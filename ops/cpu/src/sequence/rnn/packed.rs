//! The weights that every step multiplies by, packed once for the micro-kernel.

use std::ops::Range;

use mxrs_base::number::Float;
use mxrs_engine::parallel_for;

use super::sharing::Matrix;
use crate::conv::copy_flushed;
use crate::layout::transpose_from;
use crate::matmul::{BoundEpilogue, Home, Panels, Product, Repeat, Row, Rows, Run, Start, multiply_panels};
use crate::memory::Disjoint;
use crate::simd::Simd;

/// The panels of one gate after those of another.
pub(super) struct Packed<'a, S: Simd> {
    s: S,
    panels: &'a [S::T],
    columns: usize,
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

impl<'a, S: Simd> Packed<'a, S> {
    pub(super) fn len([gates, columns, depth]: [usize; 3]) -> usize {
        gates * columns.next_multiple_of(S::LANES) * depth
    }

    /// Panels that have been filled.
    pub(super) fn new(s: S, [_, columns, depth]: [usize; 3], panels: &'a [S::T]) -> Self {
        Self { s, panels, columns, depth }
    }

    /// For multiplying by the transpose of `weights`, which are by gate, column and depth.
    pub(super) fn forward(s: S, weights: &[S::T], [gates, columns, depth]: [usize; 3], panels: &'a mut [S::T]) -> Self {
        Self::filled(s, [gates, columns, depth], panels, &|gate, run, panel| {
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
    pub(super) fn backward(s: S, weights: &[S::T], [depth, columns]: [usize; 2], panels: &'a mut [S::T]) -> Self {
        Self::filled(s, [1, columns, depth], panels, &|_, run, panel| {
            copy_flushed(s, (&weights[run.start..], columns), (run.len(), least()), panel)
        })
    }

    fn filled(s: S, [gates, columns, depth]: [usize; 3], panels: &'a mut [S::T], fill: &Fill<'_, S::T>) -> Self {
        let (shared, width) = (Disjoint::new(panels), columns.next_multiple_of(S::LANES));
        let runs = Panels::of::<S>(columns);
        parallel_for(runs.count, |index| {
            let run = runs.columns(&(index..index + 1));
            let len = run.len().next_multiple_of(S::LANES) * depth;
            for gate in 0..gates {
                // SAFETY: each task has the panels of its own run.
                fill(gate, &run, unsafe { shared.slice((gate * width + run.start) * depth, len) });
            }
        });
        Self::new(s, [gates, columns, depth], panels)
    }

    /// Multiplies `factor` by some `panels` of one gate. That gate's results start at a `row` and `column` of `target`.
    ///
    /// # Safety
    /// No other thread may use those elements of `target`.
    pub(super) unsafe fn multiply(
        &self,
        factor: Factor<'_, S::T>,
        (gate, panels): (usize, &Range<usize>),
        start: Start<'_, S::T>,
        (target, row, column): (Matrix<'_, S::T>, usize, usize),
    ) {
        let product = Product {
            a: factor.values,
            rows: factor.rows,
            runs: &[Run { a: 0, len: self.depth }],
            step: 1,
            b: &self.panels[Self::len([gate, self.columns, self.depth])..],
            b_is_cached: false,
            columns: self.columns,
            c: target.starting_at(row, column),
            start,
            epilogue: BoundEpilogue::default(),
            upcoming: Default::default(),
            repeat: Repeat::ONCE,
        };
        // SAFETY: the caller's promise.
        unsafe { multiply_panels(self.s, &product, panels, Home::Cache) };
    }
}

/// Fills the panel of a gate and a run.
type Fill<'a, T> = dyn Fn(usize, &Range<usize>, &mut [T]) + Sync + 'a;
