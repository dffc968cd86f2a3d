//! Two products with a softmax between them, a few queries at a time, so that their scores never leave the cache.

mod adjustment;
mod backward;
mod forward;
mod matrices;
mod softmax;
#[cfg(test)]
mod tests;

use mxrs_base::Precision;
use num_traits::{Float as _, One as _, Zero as _};

pub use self::adjustment::{Adjustment, Mask};
pub use self::matrices::Matrices;
use self::softmax::{exponentiate, scale_rows};
use crate::simd::{ABREAST, Simd};

/// Whole tiles of the micro-kernel, and whole groups of the softmax.
const QUERIES_AT_ONCE: usize = 12;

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
    /// What the forward pass multiplies.
    pub precision: Precision,
}

/// What both passes read.
#[derive(Clone, Copy)]
pub struct Given<'a, T> {
    /// The arrays that hold the queries, the keys and the values.
    pub factors: [&'a [T]; 3],
    pub masks: &'a [&'a [T]],
    /// For each query, how many of the keys count. The others' weights are zero.
    pub lengths: Option<&'a [usize]>,
}

impl Attention {
    pub fn flops(&self) -> f64 {
        let ([(depth, _), (keys, _)], [(rows, _), (width, _)]) = (self.keys.sides(), self.results.sides());
        2.0 * (self.results.count() * rows * keys) as f64 * (depth + width) as f64
    }

    fn key_count(&self) -> usize {
        self.keys.sides()[1].0
    }

    /// Turns rows of scores, which lie `pitch` apart, into their softmax.
    ///
    /// With `shares` it gives the factor of each row there, and does not apply it.
    fn weigh<S: Simd>(
        &self,
        s: S,
        (given, first_row): (Given<'_, S::T>, usize),
        (scores, pitch): (&mut [S::T], usize),
        mut shares: Option<&mut [S::T]>,
    ) {
        let (keys, len) = (self.key_count(), self.key_count().next_multiple_of(S::LANES));
        let counted = |row: usize| given.lengths.map_or(keys, |all| all[row].min(keys));
        s.vectorize(
            #[inline(always)]
            || {
                for (first, scores) in (0..).step_by(ABREAST).zip(scores.chunks_mut(ABREAST * pitch)) {
                    for (row, scores) in (first_row + first..).zip(scores.chunks_exact_mut(pitch)) {
                        for adjustment in &self.before {
                            adjustment.apply(given.masks, row, &mut scores[..keys]);
                        }
                        scores[counted(row)..len].fill(S::T::neg_infinity());
                    }
                    let factors = exponentiate(s, self.temperature, (len, pitch), scores);
                    if shares.is_none() {
                        scale_rows(s, factors, (len, pitch), scores);
                    }
                    for (index, scores) in scores.chunks_exact_mut(pitch).enumerate() {
                        let count = counted(first_row + first + index);
                        if let Some(shares) = &mut shares {
                            shares[first + index] = if count == 0 { S::T::one() } else { s.lanes(factors.1[index])[0] };
                        }
                        if given.lengths.is_some() {
                            scores[count..len].fill(S::T::zero());
                        }
                    }
                }
            },
        );
    }

    /// Has `change` do each of some adjustments, in that order, to each row of scores.
    #[inline(always)]
    fn adjust<'a, S: Simd>(
        &self,
        s: S,
        (adjustments, first_row): (impl Iterator<Item = &'a Adjustment>, usize),
        (scores, pitch): (&mut [S::T], usize),
        change: impl Fn(&Adjustment, usize, &mut [S::T]),
    ) {
        for adjustment in adjustments {
            s.vectorize(
                #[inline(always)]
                || {
                    for (row, scores) in (first_row..).zip(scores.chunks_exact_mut(pitch)) {
                        change(adjustment, row, &mut scores[..self.key_count()]);
                    }
                },
            );
        }
    }

    /// Turns a softmax into the values' weights.
    fn adjust_after<S: Simd>(&self, s: S, (given, first_row): (Given<'_, S::T>, usize), scores: (&mut [S::T], usize)) {
        self.adjust(
            s,
            (self.after.iter(), first_row),
            scores,
            #[inline(always)]
            |adjustment, row, scores| adjustment.apply(given.masks, row, scores),
        );
    }
}
