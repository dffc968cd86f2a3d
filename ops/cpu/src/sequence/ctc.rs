//! Connectionist temporal classification: sums over every alignment of a label with a sequence, in logarithms.

use mxrs_base::Result;
use mxrs_base::number::Float;
use mxrs_storage::Context;

use crate::elementwise::for_chunks;
use crate::memory::{Disjoint, parallel_with_scratch};

const NEVER: f64 = f64::NEG_INFINITY;

/// One item of the batch.
pub struct Item {
    pub steps: usize,
    /// The label with a blank before and after each symbol. An alignment walks through these from first to last.
    pub states: Vec<usize>,
}

impl Item {
    /// Whether an alignment may reach `state` without the blank before it, which only equal neighbours need.
    fn skips_to(&self, state: usize) -> bool {
        (2..self.states.len()).contains(&state) && self.states[state] != self.states[state - 2]
    }
}

/// Scores by step, item and symbol, with what each item should spell.
pub struct Alignments<'a, T> {
    pub scores: &'a [T],
    pub alphabet: usize,
    pub items: &'a [Item],
}

fn log_sum(terms: [f64; 3]) -> f64 {
    let highest = terms.into_iter().fold(NEVER, f64::max);
    let shift = if highest == NEVER { 0.0 } else { highest };
    shift + terms.iter().map(|term| (term - shift).exp()).sum::<f64>().ln()
}

impl<T: Float> Alignments<'_, T> {
    fn start(&self, step: usize, item: usize) -> usize {
        (step * self.items.len() + item) * self.alphabet
    }

    fn row(&self, step: usize, item: usize) -> &[T] {
        &self.scores[self.start(step, item)..][..self.alphabet]
    }

    /// Calls `body(item, log_likelihood, normalisers, prefixes)` for each item, in parallel.
    ///
    /// A step's normaliser turns its scores into log-probabilities. Its prefixes are the log-probabilities of being in
    /// each state after it.
    fn walk(&self, context: Context, body: impl Fn(usize, f64, &[f64], &[f64]) + Sync) -> Result<()> {
        let most = |size: fn(&Item) -> usize| self.items.iter().map(size).max().unwrap_or(0);
        let scratch = [most(|item| item.steps), most(|item| item.steps.saturating_mul(item.states.len()))];
        parallel_with_scratch(context, self.items.len(), scratch, |(): &mut (), [normalisers, prefixes], index| {
            let item = &self.items[index];
            let count = item.states.len();
            let mut beginning = vec![NEVER; count];
            beginning[0] = 0.0;
            let mut before = &beginning[..];
            for (step, now) in prefixes.chunks_mut(count).take(item.steps).enumerate() {
                let row = self.row(step, index);
                let highest = row.iter().copied().fold(T::neg_infinity(), T::max);
                let total: f64 = row.iter().map(|&score| (score - highest).exp().as_f64()).sum();
                normalisers[step] = highest.as_f64() + total.ln();
                for (state, now) in now.iter_mut().enumerate() {
                    let advanced = if state > 0 { before[state - 1] } else { NEVER };
                    let skipped = if item.skips_to(state) { before[state - 2] } else { NEVER };
                    let emitted = row[item.states[state]].as_f64() - normalisers[step];
                    *now = log_sum([before[state], advanced, skipped]) + emitted;
                }
                before = now;
            }
            let likelihood = log_sum([before[count - 1], if count > 1 { before[count - 2] } else { NEVER }, NEVER]);
            body(index, likelihood, normalisers, prefixes);
        })
    }

    /// Each item's negative log-likelihood, or zero if it has no alignment.
    pub fn loss(&self, context: Context, losses: &mut [T]) -> Result<()> {
        let losses = Disjoint::new(losses);
        self.walk(context, |item, likelihood, _, _| {
            // SAFETY: each task has its own item.
            let loss = unsafe { losses.slice(item, 1) };
            loss[0] = T::from_f64(if likelihood == NEVER { 0.0 } else { -likelihood });
        })
    }

    /// The scores' gradient: each symbol's probability, less the share of the alignments that emit it at that step.
    pub fn gradient(&self, context: Context, heads: &[T], gradient: &mut [T]) -> Result<()> {
        for_chunks(gradient, |_, part| part.fill(T::zero()));
        let gradient = Disjoint::new(gradient);
        self.walk(context, |index, likelihood, normalisers, prefixes| {
            if likelihood == NEVER {
                return;
            }
            let (item, head) = (&self.items[index], heads[index]);
            let count = item.states.len();
            // The log-probability of finishing from each state, with two more states from which nothing finishes.
            let mut suffixes = vec![NEVER; count + 2];
            suffixes[count.saturating_sub(2)..count].fill(0.0);
            for step in (0..item.steps).rev() {
                let (row, normaliser) = (self.row(step, index), normalisers[step]);
                // SAFETY: each task has its own item's rows.
                let slopes = unsafe { gradient.slice(self.start(step, index), self.alphabet) };
                for (slope, &score) in slopes.iter_mut().zip(row) {
                    *slope = head * T::from_f64(score.as_f64() - normaliser).exp();
                }
                for (state, &symbol) in item.states.iter().enumerate() {
                    let share = (prefixes[step * count + state] + suffixes[state] - likelihood).exp();
                    slopes[symbol] = slopes[symbol] - head * T::from_f64(share);
                    suffixes[state] += row[symbol].as_f64() - normaliser;
                }
                for state in 0..count {
                    let skipped = if item.skips_to(state + 2) { suffixes[state + 2] } else { NEVER };
                    suffixes[state] = log_sum([suffixes[state], suffixes[state + 1], skipped]);
                }
            }
        })
    }
}
