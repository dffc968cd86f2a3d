//! Two products with a softmax between them, a few queries at a time, so that their scores never leave the cache.

mod adjustment;
mod softmax;
#[cfg(test)]
mod tests;

use mxrs_base::Result;
use mxrs_base::geometry::Selection;
use mxrs_engine::parallelism;
use mxrs_storage::Context;
use num_traits::Float as _;

pub use self::adjustment::{Adjustment, Mask};
use self::softmax::softmax;
use crate::machine::cache_bytes;
use crate::matmul::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, multiply};
use crate::memory::{Disjoint, even_part, parallel_with_scratch};
use crate::simd::{ABREAST, Simd};
use crate::tensor::product::{copy_rows, copy_transposed};

/// Whole tiles of the micro-kernel, and whole groups of the softmax.
const QUERIES_AT_ONCE: usize = 12;

/// A batch of matrices within an array. The last two axes of the selection are their rows and their columns.
#[derive(Clone, Debug)]
pub struct Matrices(Selection);

impl Matrices {
    /// `None` unless the selection ends in such matrices, goes forward, and is dense along one of their axes.
    pub fn new(selection: Selection, (rows, columns): (usize, usize)) -> Option<Self> {
        let [.., down, across] = selection.axes[..] else { return None };
        let is_forward = selection.axes.iter().all(|&(_, stride)| stride >= 0);
        ((down.0, across.0) == (rows, columns) && is_forward && (down.1 == 1 || across.1 == 1))
            .then_some(Self(selection))
    }

    /// The length and the stride of their rows' axis, and of their columns'.
    fn sides(&self) -> [(usize, usize); 2] {
        [2, 1].map(|back| self.0.axes[self.0.axes.len() - back]).map(|(len, stride)| (len, stride as usize))
    }

    pub fn has_dense_rows(&self) -> bool {
        self.sides()[1].1 == 1
    }

    fn batch(&self) -> &[(usize, isize)] {
        &self.0.axes[..self.0.axes.len() - 2]
    }

    fn count(&self) -> usize {
        self.batch().iter().map(|axis| axis.0).product()
    }

    fn start(&self, item: usize) -> usize {
        let step = |(rest, at), &(len, stride): &(usize, isize)| (rest / len, at + rest % len * stride as usize);
        self.batch().iter().rev().fold((item, self.0.first), step).1
    }

    /// Lays one matrix out, times `scale`, as the micro-kernel's panels.
    fn pack<S: Simd>(&self, s: S, (array, item): (&[S::T], usize), scale: f64, panels: &mut [S::T]) {
        let ([(depth, down), (columns, across)], matrix) = (self.sides(), &array[self.start(item)..]);
        for first in (0..columns).step_by(S::PANEL) {
            let (width, source) = (S::PANEL.min(columns - first), &matrix[first * across..]);
            let panel = (&mut panels[first * depth..], width.next_multiple_of(S::LANES));
            match across {
                1 => copy_rows(s, (depth, width), (source, down), panel, scale),
                _ => copy_transposed(s, (width, depth), (source, across), panel, scale),
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Attention {
    /// With dense rows.
    pub queries: Matrices,
    /// With a column for each key.
    pub keys: Matrices,
    /// With a row for each key.
    pub values: Matrices,
    /// With dense rows. They make up the whole output.
    pub results: Matrices,
    /// What multiplies the keys, and the values.
    pub scales: [f64; 2],
    pub before: Vec<Adjustment>,
    /// It is positive.
    pub temperature: f64,
    pub after: Vec<Adjustment>,
}

/// What a thread keeps from one task to the next.
#[derive(Default)]
struct Prepared {
    /// Whose keys and values are packed.
    item: Option<usize>,
    rows: Rows,
}

impl Attention {
    pub fn flops(&self) -> f64 {
        let ([(depth, _), (keys, _)], [(rows, _), (width, _)]) = (self.keys.sides(), self.results.sides());
        2.0 * (self.results.count() * rows * keys) as f64 * (depth + width) as f64
    }

    pub(crate) fn compute<S: Simd>(
        &self,
        s: S,
        context: Context,
        [queries, keys, values]: [&[S::T]; 3],
        masks: &[&[S::T]],
        y: &mut [S::T],
    ) -> Result<()> {
        assert!(self.queries.has_dense_rows() && self.results.has_dense_rows());
        assert!(self.results.0.sorted().1.is_whole(y.len()));
        let ([(depth, _), (key_count, _)], query_pitch) = (self.keys.sides(), self.queries.sides()[0].1);
        let (items, [(rows, result_pitch), (width, _)]) = (self.results.count(), self.results.sides());
        let (pitch, groups) = (key_count.next_multiple_of(S::LANES), rows.div_ceil(QUERIES_AT_ONCE));
        let most_groups = (cache_bytes() / 16 / size_of::<S::T>() / (QUERIES_AT_ONCE * pitch)).max(2);
        let threads = parallelism();
        let fewest_parts = if items.is_multiple_of(threads) { 1 } else { (4 * threads).div_ceil(items) };
        let parts = groups.div_ceil(most_groups).max(fewest_parts).min(groups);
        let scores = groups.div_ceil(parts) * QUERIES_AT_ONCE * pitch;
        let (y, scratch) = (Disjoint::new(y), [depth * pitch, key_count * width.next_multiple_of(S::LANES), scores]);
        parallel_with_scratch(
            context,
            items * parts,
            scratch,
            |own: &mut Prepared, [packed_keys, packed, scores], task| {
                let (item, groups) = (task / parts, even_part(groups, parts, task % parts));
                let (first, end) = (groups.start * QUERIES_AT_ONCE, rows.min(groups.end * QUERIES_AT_ONCE));
                if own.item.replace(item) != Some(item) {
                    self.keys.pack(s, (keys, item), self.scales[0], packed_keys);
                    self.values.pack(s, (values, item), self.scales[1], packed);
                }
                let (queries, scores) =
                    (&queries[self.queries.start(item) + first * query_pitch..], &mut scores[..(end - first) * pitch]);
                own.rows.space_evenly(end - first, Row { a: query_pitch, c: pitch });
                // SAFETY: the scores are this thread's.
                unsafe {
                    multiply_panels(s, (queries, &own.rows), (packed_keys, depth, key_count), Disjoint::new(scores))
                };
                self.weigh(s, (masks, item * rows + first), key_count, scores);
                own.rows.space_evenly(end - first, Row { a: pitch, c: result_pitch });
                let y = y.skip(self.results.start(item) + first * result_pitch);
                // SAFETY: each task has its own rows, and no two results have one place.
                unsafe { multiply_panels(s, (scores, &own.rows), (packed, key_count, width), y) };
            },
        )
    }

    /// Turns rows of scores, which are padded to whole vectors, into the values' weights.
    fn weigh<S: Simd>(&self, s: S, (masks, first_row): (&[&[S::T]], usize), keys: usize, scores: &mut [S::T]) {
        let pitch = keys.next_multiple_of(S::LANES);
        s.vectorize(
            #[inline(always)]
            || {
                for (group, scores) in scores.chunks_mut(ABREAST * pitch).enumerate() {
                    for (is_before, adjustments) in [(true, &self.before), (false, &self.after)] {
                        for (row, scores) in (first_row + group * ABREAST..).zip(scores.chunks_exact_mut(pitch)) {
                            for adjustment in adjustments {
                                adjustment.apply(masks, row, &mut scores[..keys]);
                            }
                            scores[keys..].fill(S::T::neg_infinity());
                        }
                        if is_before {
                            softmax(s, self.temperature, pitch, scores);
                        }
                    }
                }
            },
        );
    }
}

/// Multiplies some rows by a packed matrix of `depth` rows and so many `columns`.
///
/// # Safety
/// No other thread may use the results' places in `c`.
unsafe fn multiply_panels<S: Simd>(
    s: S,
    (a, rows): (&[S::T], &Rows),
    (panels, depth, columns): (&[S::T], usize, usize),
    c: Disjoint<'_, S::T>,
) {
    let (whole, rest) = (columns / S::PANEL, columns % S::PANEL);
    for (first, count, columns) in [(0, whole, S::PANEL), (whole * S::PANEL, rest.min(1), rest)] {
        if count > 0 {
            let product = Product {
                a,
                rows,
                runs: &[Run { a: 0, len: depth }],
                step: 1,
                b: &panels[first * depth..],
                b_is_cached: true,
                columns,
                c: c.skip(first),
                start: Start::Zero,
                epilogue: BoundEpilogue::default(),
                upcoming: Default::default(),
                repeat: Repeat { count, a: 0, b: depth * S::PANEL, c: S::PANEL },
            };
            // SAFETY: the caller's promise.
            unsafe { multiply(s, &product) };
        }
    }
}
