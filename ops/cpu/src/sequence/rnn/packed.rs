//! The weights that every step multiplies by, packed once for the micro-kernel.

use std::ops::Range;

use mxrs_base::number::Float;

use super::sharing::{Matrix, for_runs};
use crate::conv::copy_flushed;
use crate::layout::transpose_from;
use crate::matmul::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, multiply};
use crate::memory::Disjoint;
use crate::simd::{Simd, prefetch};

/// How far ahead a single row fetches its weights.
const AHEAD_BYTES: usize = 1 << 10;

/// For each run of columns, a panel for each gate, so that one thread has all the gates of its units.
pub(super) struct Packed<'a, S: Simd> {
    s: S,
    panels: &'a [S::T],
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

impl<'a, S: Simd> Packed<'a, S> {
    pub(super) fn len([gates, columns, depth]: [usize; 3]) -> usize {
        gates * columns.next_multiple_of(S::LANES) * depth
    }

    /// Panels that have been filled.
    pub(super) fn new(s: S, [gates, _, depth]: [usize; 3], panels: &'a [S::T]) -> Self {
        Self { s, panels, gates, depth }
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
        let shared = Disjoint::new(panels);
        for_runs::<S>(columns, &|run| {
            for gate in 0..gates {
                let place = place::<S>((gates, depth), gate, run);
                // SAFETY: each task has the panels of its own run.
                fill(gate, run, unsafe { shared.slice(place.start, place.len()) });
            }
        });
        Self { s, panels, gates, depth }
    }

    /// Adds the products of one row to a whole panel's width of each gate. A fourth that the cell lacks is empty.
    ///
    /// One gate alone would have too few sums to keep the multipliers busy.
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
    pub(super) fn multiply_row(&self, row: &[S::T], run: &Range<usize>, targets: [&mut [S::T]; 4]) {
        let (s, shape) = (self.s, (self.gates, self.depth));
        let panels = [0, 1, 2, self.gates - 1].map(|gate| &self.panels[place::<S>(shape, gate, run)]);
        assert!(panels.iter().all(|panel| panel.len() == row.len() * S::PANEL));
        s.vectorize(
            #[inline(always)]
            move || {
                let mut sums = [[s.zero(); 4]; 4];
                for (step, &value) in row.iter().enumerate() {
                    for gate in 0..4 {
                        // SAFETY: the assertion above.
                        let weights = unsafe { panels[gate].get_unchecked(step * S::PANEL..(step + 1) * S::PANEL) };
                        for line in (0..S::PANEL).step_by(64 / size_of::<S::T>()) {
                            prefetch::<true>(
                                weights.as_ptr().wrapping_add(line).cast::<u8>().wrapping_add(AHEAD_BYTES),
                            );
                        }
                        for vector in 0..S::TILE_VECTORS {
                            let weights = s.load(&weights[vector * S::LANES..][..S::LANES]);
                            sums[gate][vector] = s.mul_add(s.splat(value), weights, sums[gate][vector]);
                        }
                    }
                }
                for gate in 0..4 {
                    for vector in 0..S::TILE_VECTORS {
                        if let Some(target) = targets[gate].get_mut(vector * S::LANES..(vector + 1) * S::LANES) {
                            s.store(s.add(sums[gate][vector], s.load(target)), target);
                        }
                    }
                }
            },
        );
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
