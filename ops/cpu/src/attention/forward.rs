//! The forward pass, as a task for some queries of one head.

use mxrs_base::number::Number;
use mxrs_base::{Precision, Result};
use mxrs_engine::parallelism;
use mxrs_storage::Context;

use super::matrices::{Matrix, Multiplier, Panels};
use super::{Attention, Given, QUERIES_AT_ONCE};
use crate::machine::cache_bytes;
use crate::matmul::{Neighbours, Start};
use crate::memory::{Disjoint, even_part, parallel_with_scratch};
use crate::simd::{Simd, for_vectors};

/// What a thread keeps from one task to the next.
#[derive(Default)]
struct Prepared {
    /// Whose keys and values are packed.
    item: Option<usize>,
    multiplier: Multiplier,
}

impl Attention {
    pub(crate) fn forward<S: Simd>(
        &self,
        s: S,
        context: Context,
        given: Given<'_, S::T>,
        y: &mut [S::T],
    ) -> Result<()> {
        assert!(self.queries.has_dense_rows() && self.results.has_dense_rows() && self.results.make_up(y.len()));
        let ([queries, keys, values], [(depth, _), (key_count, _)]) = (given.factors, self.keys.sides());
        let (items, [(rows, result_pitch), (width, _)]) = (self.results.count(), self.results.sides());
        let (pitch, groups) = (key_count.next_multiple_of(S::LANES), rows.div_ceil(QUERIES_AT_ONCE));
        let most_groups = (cache_bytes() / 16 / size_of::<S::T>() / (QUERIES_AT_ONCE * pitch)).max(2);
        let threads = parallelism();
        let fewest_parts = if items.is_multiple_of(threads) { 1 } else { (4 * threads).div_ceil(items) };
        let parts = groups.div_ceil(most_groups).max(fewest_parts).min(groups);
        let (most_rows, padded_width) = (groups.div_ceil(parts) * QUERIES_AT_ONCE, width.next_multiple_of(S::LANES));
        let are_pairs = size_of::<S::T>() == 4 && self.precision == Precision::BF16;
        // A panel on its way to pairs, or else the pairs of the left factor.
        let spare = (depth * S::PANEL).max(key_count * S::PANEL.min(padded_width)).max(most_rows * depth.max(pitch));
        let scratch =
            [depth * pitch, key_count * padded_width, most_rows * pitch, most_rows, if are_pairs { spare } else { 0 }];
        // The softmax's division is left to the results, which are fewer. The values shrink meanwhile, so that no sum
        // overflows that would not have.
        let (y, defers) = (Disjoint::new(y), self.after.is_empty());
        let room = if defers { key_count.next_power_of_two() as f64 } else { 1.0 };

        parallel_with_scratch(context, items * parts, scratch, |own: &mut Prepared, scratch, task| {
            let [packed_keys, packed_values, scores, shares, spare] = scratch;
            let (item, groups) = (task / parts, even_part(groups, parts, task % parts));
            let own_rows = groups.start * QUERIES_AT_ONCE..rows.min(groups.end * QUERIES_AT_ONCE);
            if own.item.replace(item) != Some(item) {
                let keys = (self.keys.get(keys, item), self.scales[0], &mut *packed_keys);
                let values = (self.values.get(values, item), self.scales[1] / room, &mut *packed_values);
                for (matrix, scale, panels) in [keys, values] {
                    if are_pairs { matrix.pack_pairs(s, scale, panels, spare) } else { matrix.pack(s, scale, panels) }
                }
            }
            let mut multiply =
                |a: Matrix<'_, S::T>, (values, columns): (&[S::T], usize), c: (Disjoint<'_, S::T>, usize)| {
                    let a = if are_pairs { paired(s, a, spare) } else { a };
                    // SAFETY: the scores are this thread's. Each task has its own rows, and no two results have one place.
                    unsafe { own.multiplier.multiply(s, (a, Panels { values, columns, are_pairs }), c, Start::Zero) }
                };
            let (count, place) = (own_rows.len(), (given, item * rows + own_rows.start));
            let (queries, scores) = (self.queries.get(queries, item).rows(&own_rows), &mut scores[..count * pitch]);
            multiply(queries, (packed_keys, key_count), (Disjoint::new(scores), pitch));
            self.weigh(s, place, (scores, pitch), defers.then_some(shares));
            self.adjust_after(s, place, (scores, pitch));
            let y = y.skip(self.results.start(item) + own_rows.start * result_pitch);
            multiply(Matrix::new(scores, (count, key_count), pitch), (packed_values, width), (y, result_pitch));
            if defers {
                // SAFETY: these are the task's own rows.
                unsafe { multiply_rows(s, (&shares[..count], room), (y, result_pitch), width) };
            }
        })
    }
}

/// A matrix with dense rows, as pairs of neighbours.
fn paired<'a, S: Simd>(s: S, Matrix { values, sides }: Matrix<'_, S::T>, pairs: &'a mut [S::T]) -> Matrix<'a, S::T> {
    let [(lines, pitch), (len, _)] = sides;
    s.with_pairs(Neighbours { values, lines, len, pitches: (pitch, len.div_ceil(2)), pairs });
    Matrix::new(pairs, (lines, len.div_ceil(2)), len.div_ceil(2))
}

/// Multiplies each row by its own factor and a `common` one.
///
/// # Safety
/// No other thread may use those rows.
unsafe fn multiply_rows<S: Simd>(
    s: S,
    (factors, common): (&[S::T], f64),
    (y, pitch): (Disjoint<'_, S::T>, usize),
    width: usize,
) {
    s.vectorize(
        #[inline(always)]
        || {
            for (row, &factor) in factors.iter().enumerate() {
                // SAFETY: the caller's promise.
                let (y, factor) = (unsafe { y.slice(row * pitch, width) }, s.splat(factor * S::T::from_f64(common)));
                for_vectors::<S>(
                    width,
                    #[inline(always)]
                    |at, lanes| s.store(s.mul(s.load(&y[at..][..lanes]), factor), &mut y[at..][..lanes]),
                );
            }
        },
    );
}
