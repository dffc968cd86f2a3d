//! The backward pass, as a task for each head. It computes the scores again, a few queries at a time.

use mxrs_base::Result;
use mxrs_base::number::Number;
use mxrs_storage::Context;

use super::matrices::{Matrix, Multiplier, Panels};
use super::{Attention, Given, QUERIES_AT_ONCE};
use crate::machine::cache_bytes;
use crate::matmul::Start;
use crate::memory::{Disjoint, even_part, parallel_with_scratch};
use crate::rows::totals;
use crate::simd::{Simd, for_vectors};

impl Attention {
    /// Each factor makes up its array, and is dense within each query, key or value.
    pub(crate) fn backward<S: Simd>(
        &self,
        s: S,
        context: Context,
        (given, dy): (Given<'_, S::T>, &[S::T]),
        gradients: [&mut [S::T]; 3],
    ) -> Result<()> {
        let factors = [&self.queries, &self.keys, &self.values];
        assert!(factors.iter().zip(&gradients).all(|(matrices, gradient)| matrices.make_up(gradient.len())));
        assert!(self.queries.has_dense_rows() && self.keys.has_dense_columns() && self.values.has_dense_rows());
        let ([(depth, _), (key_count, key_pitch)], [(rows, _), (width, _)]) = (self.keys.sides(), self.results.sides());
        let (query_pitch, value_pitch) = (self.queries.sides()[0].1, self.values.sides()[0].1);
        let [len, padded_depth, padded_width] = [key_count, depth, width].map(|it| it.next_multiple_of(S::LANES));
        // Two products read the scores by columns, which at a pitch of 2^n would share a few cache sets.
        let pitch = len.next_multiple_of(16) | 16;
        let parts = rows.div_ceil((cache_bytes() / 8 / size_of::<S::T>() / pitch).max(4 * QUERIES_AT_ONCE));
        let most_rows = rows.div_ceil(parts);
        let (scores, spare) = (most_rows * pitch, most_rows * padded_depth.max(padded_width));
        let scratch = [depth * len, key_count * padded_depth, width * len, scores, scores, spare];
        let ([d_queries, d_keys, d_values], [key_scale, value_scale]) = (gradients.map(Disjoint::new), self.scales);

        parallel_with_scratch(context, self.results.count(), scratch, |multiplier: &mut Multiplier, scratch, item| {
            let [by_depth, by_key, turned_values, weights, slopes, spare] = scratch;
            let [queries, keys, values] = [0, 1, 2].map(|at| factors[at].get(given.factors[at], item));
            keys.pack(s, key_scale, by_depth);
            keys.transposed().pack(s, key_scale, by_key);
            values.transposed().pack(s, value_scale, turned_values);
            let mut multiply = |a: Matrix<'_, S::T>,
                                (values, columns): (&[S::T], usize),
                                c: (Disjoint<'_, S::T>, usize),
                                adds: bool| {
                let start = if adds { Start::Resume } else { Start::Zero };
                // SAFETY: the scores are this thread's, and no two heads' gradients have one place.
                unsafe { multiplier.multiply(s, (a, Panels { values, columns, are_pairs: false }), c, start) }
            };
            for (part, own) in (0..parts).map(|part| (part, even_part(rows, parts, part))) {
                let (queries, dy) = (queries.rows(&own), self.results.get(dy, item).rows(&own));
                let (size, first_row) = ((own.len(), key_count), item * rows + own.start);
                let (weights, slopes) = (&mut weights[..own.len() * pitch], &mut slopes[..own.len() * pitch]);
                multiply(queries, (by_depth, key_count), (Disjoint::new(weights), pitch), false);
                self.weigh(s, (given, first_row), (weights, pitch), None);

                let adjusted = if self.after.is_empty() {
                    &*weights
                } else {
                    slopes.copy_from_slice(weights);
                    self.adjust_after(s, (given, first_row), (slopes, pitch));
                    &*slopes
                };
                dy.pack(s, value_scale, spare);
                let target = (d_values.skip(self.values.start(item)), value_pitch);
                multiply(Matrix::new(adjusted, size, pitch).transposed(), (spare, width), target, part > 0);

                multiply(dy, (turned_values, key_count), (Disjoint::new(slopes), pitch), false);
                self.back_to_scores(s, (given, first_row), weights, (slopes, pitch));
                let slopes = Matrix::new(slopes, size, pitch);
                let target = (d_queries.skip(self.queries.start(item) + own.start * query_pitch), query_pitch);
                multiply(slopes, (by_key, depth), target, false);
                queries.pack(s, key_scale, spare);
                multiply(
                    slopes.transposed(),
                    (spare, depth),
                    (d_keys.skip(self.keys.start(item)), key_pitch),
                    part > 0,
                );
            }
        })
    }

    /// Takes the gradient of the values' weights back to that of the first product.
    fn back_to_scores<S: Simd>(
        &self,
        s: S,
        (given, first_row): (Given<'_, S::T>, usize),
        softmax: &[S::T],
        (slopes, pitch): (&mut [S::T], usize),
    ) {
        let back_through = |adjustments: &[super::Adjustment], slopes: &mut [S::T]| {
            self.adjust(
                s,
                (adjustments.iter().rev(), first_row),
                (slopes, pitch),
                #[inline(always)]
                |adjustment, row, slopes| adjustment.apply_to_gradient(given.masks, row, slopes),
            );
        };
        back_through(&self.after, slopes);
        s.vectorize(
            #[inline(always)]
            || {
                let (keys, coldness) = (self.key_count(), s.splat(S::T::from_f64(self.temperature.recip())));
                for (slopes, softmax) in slopes.chunks_exact_mut(pitch).zip(softmax.chunks_exact(pitch)) {
                    let (slopes, softmax) = (&mut slopes[..keys], &softmax[..keys]);
                    let [mean] = totals(
                        s,
                        keys,
                        #[inline(always)]
                        |at, lanes| [s.mul(s.load(&slopes[at..at + lanes]), s.load(&softmax[at..at + lanes]))],
                    );
                    let mean = s.splat(S::T::from_f64(mean));
                    for_vectors::<S>(
                        keys,
                        #[inline(always)]
                        |at, lanes| {
                            let (slopes, weights) = (&mut slopes[at..at + lanes], s.load(&softmax[at..at + lanes]));
                            s.store(s.mul(s.mul(s.sub(s.load(slopes), mean), weights), coldness), slopes);
                        },
                    );
                }
            },
        );
        back_through(&self.before, slopes);
    }
}
