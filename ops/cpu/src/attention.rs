//! Two products with a softmax between them, a few queries at a time, so that their scores never leave the cache.

use std::sync::OnceLock;

use mxrs_base::Result;
use mxrs_base::geometry::Channels;
use mxrs_engine::{parallelism, sequentially};
use mxrs_storage::Context;

use crate::Kernels;
use crate::machine::cache_bytes;
use crate::memory::{Disjoint, even_part, parallel_with_scratch};
use crate::softmax::Softmax;
use crate::tensor::product::Products;

/// Fewer queries would not repay the packing of the keys and the values.
const FEWEST_QUERIES: usize = 48;

/// An array that is broadcast over the scores, and is dense along the keys.
#[derive(Clone, Debug)]
pub struct Mask {
    /// Which of the kernel's masks it is.
    pub input: usize,
    /// The length and the stride of each of the other axes, outermost first.
    pub rows: Vec<(usize, usize)>,
}

impl Mask {
    fn row<'a>(&self, masks: &[&'a [f32]], row: usize) -> &'a [f32] {
        let step = |(rest, at): (usize, usize), &(len, stride): &(usize, usize)| (rest / len, at + rest % len * stride);
        &masks[self.input][self.rows.iter().rev().fold((row, 0), step).1..]
    }
}

/// What is done to each score before the softmax, or after it.
#[derive(Clone, Debug)]
pub enum Adjustment {
    Affine {
        scale: f32,
        shift: f32,
    },
    Add(Mask),
    Multiply(Mask),
    /// Puts a value where the mask is zero, or else where it is not.
    Replace {
        mask: Mask,
        at_zeros: bool,
        value: f32,
    },
}

impl Adjustment {
    fn apply(&self, masks: &[&[f32]], row: usize, scores: &mut [f32]) {
        let scores = scores.iter_mut();
        match *self {
            Self::Affine { scale, shift } => scores.for_each(|score| *score = *score * scale + shift),
            Self::Add(ref mask) => scores.zip(mask.row(masks, row)).for_each(|(score, term)| *score += term),
            Self::Multiply(ref mask) => scores.zip(mask.row(masks, row)).for_each(|(score, factor)| *score *= factor),
            Self::Replace { ref mask, at_zeros, value } => {
                for (score, &condition) in scores.zip(mask.row(masks, row)) {
                    *score = if (condition == 0.0) == at_zeros { value } else { *score };
                }
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Attention {
    /// Of the queries and the keys.
    pub scores: Products,
    pub before: Vec<Adjustment>,
    pub temperature: f32,
    pub after: Vec<Adjustment>,
    /// Of the softmax and the values.
    pub mixing: Products,
}

impl Attention {
    /// Whether each matrix of scores is the left factor of one of the other products, and is large enough to gain.
    pub fn fits(&self) -> bool {
        let (scores, mixing) = (self.scores, self.mixing);
        [scores, mixing].iter().all(|it| it.middle == 1 && !it.transposed[0] && it.depth > 0)
            && (scores.outer, scores.rows, scores.columns) == (mixing.outer, mixing.rows, mixing.depth)
            && scores.rows.min(scores.columns) >= FEWEST_QUERIES
    }

    pub fn compute(
        &self,
        kernels: &dyn Kernels<f32>,
        context: Context,
        [queries, keys, values]: [&[f32]; 3],
        masks: &[&[f32]],
        y: &mut [f32],
    ) -> Result<()> {
        let (Products { outer, rows, depth, columns, .. }, width) = (self.scores, self.mixing.columns);
        let most = (cache_bytes() / 16 / columns).max(FEWEST_QUERIES);
        let parts = rows.div_ceil(most).max(parallelism().div_ceil(outer)).min(rows);
        let (y, failure, scratch) = (Disjoint::new(y), OnceLock::new(), [rows.div_ceil(parts) * columns; 2]);
        parallel_with_scratch(context, outer * parts, scratch, |(): &mut (), [scores, chances], task| {
            let (item, own) = (task / parts, even_part(rows, parts, task % parts));
            let (first, len) = (item * rows + own.start, own.len() * columns);
            let [scoring, mixing] = [self.scores, self.mixing].map(|it| Products { outer: 1, rows: own.len(), ..it });
            let channels = Channels { outer: own.len(), count: columns, inner: 1 };
            let softmax = Softmax { channels, temperature: self.temperature, log: false, lengths: None };
            let (queries, keys) = (&queries[first * depth..][..own.len() * depth], &keys[item * columns * depth..]);
            // SAFETY: each task has its own rows.
            let y = unsafe { y.slice(first * width, own.len() * width) };
            let adjust = |adjustments: &[Adjustment], scores: &mut [f32]| {
                for (row, scores) in (first..).zip(scores.chunks_exact_mut(columns)) {
                    adjustments.iter().for_each(|adjustment| adjustment.apply(masks, row, scores));
                }
            };
            let outcome = sequentially(|| {
                kernels.multiply(context, &scoring, [queries, keys], &mut scores[..len])?;
                adjust(&self.before, &mut scores[..len]);
                kernels.softmax(context, &softmax, &scores[..len], &mut chances[..len])?;
                adjust(&self.after, &mut chances[..len]);
                kernels.multiply(context, &mixing, [&chances[..len], &values[item * columns * width..]], y)
            });
            outcome.err().into_iter().for_each(|error| drop(failure.set(error)));
        })?;
        failure.into_inner().map_or(Ok(()), Err)
    }
}
