//! One pass over arrays with a few constants for each channel, which may also sum by channel.
//!
//! Normalisation, PReLU and bias gradients are all such passes, along whichever axis holds the channels.

use std::ops::Range;

use mxrs_base::geometry::Channels;
use mxrs_base::number::Number;
use mxrs_engine::{parallel_chunks, parallelism};

use super::machine::cache_bytes;
use super::memory::{Disjoint, even_part};
use super::rows::ADDITIONS;
use super::simd::{Simd, finish_streaming, for_vectors};

const ELEMENTS_PER_TASK: usize = 16 << 10;
const TASKS_PER_THREAD: usize = 4;

/// Calls `formula(inputs, constants)` on every element, a vector at a time. It returns the `outputs`' values and
/// `SUMS` more, whose totals for each channel are the result.
pub(crate) fn sweep<S: Simd, const IN: usize, const CONSTANTS: usize, const OUT: usize, const SUMS: usize>(
    s: S,
    channels: Channels,
    inputs: [&[S::T]; IN],
    constants: [&[S::T]; CONSTANTS],
    outputs: [&mut [S::T]; OUT],
    formula: impl Fn([S::V; IN], [S::V; CONSTANTS]) -> ([S::V; OUT], [S::V; SUMS]) + Sync,
) -> [Vec<f64>; SUMS] {
    // An output far larger than the caches would be out of them before it is read. Only whole lines stream well.
    let bytes = channels.population() * channels.count * size_of::<S::T>();
    let whole_lines = (if channels.inner == 1 { channels.count } else { channels.inner }).is_multiple_of(16);
    let streams = whole_lines && bytes > 4 * parallelism() * cache_bytes();
    let sweep = Sweep { s, channels, inputs, constants, outputs: outputs.map(Disjoint::new), streams, formula };
    let units = if channels.inner == 1 { channels.outer } else { channels.outer * channels.count };
    let tasks = (channels.population() * channels.count / ELEMENTS_PER_TASK)
        .min(units)
        .clamp(1, TASKS_PER_THREAD * parallelism());
    let mut totals = vec![vec![[0.0; SUMS]; channels.count]; tasks];
    parallel_chunks(&mut totals, 1, |task, totals| {
        let (part, totals) = (even_part(units, tasks, task), &mut totals[0]);
        if channels.inner == 1 {
            s.vectorize(
                #[inline(always)]
                || sweep.rows(part, totals),
            );
        } else {
            s.vectorize(
                #[inline(always)]
                || sweep.planes(part, totals),
            );
        }
        if streams {
            finish_streaming();
        }
    });
    let total = |sum: usize, channel: usize| totals.iter().map(|task| task[channel][sum]).sum();
    std::array::from_fn(|sum| (0..channels.count).map(|channel| total(sum, channel)).collect())
}

/// The total of each channel.
pub(crate) fn sums<S: Simd>(s: S, channels: Channels, x: &[S::T]) -> Vec<f64> {
    let [sums] = sweep(
        s,
        channels,
        [x],
        [],
        [],
        #[inline(always)]
        |[x], []| ([], [x]),
    );
    sums
}

struct Sweep<'a, S: Simd, Formula, const IN: usize, const CONSTANTS: usize, const OUT: usize> {
    s: S,
    channels: Channels,
    inputs: [&'a [S::T]; IN],
    constants: [&'a [S::T]; CONSTANTS],
    outputs: [Disjoint<'a, S::T>; OUT],
    streams: bool,
    formula: Formula,
}

#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the values in registers")]
impl<S: Simd, Formula, const IN: usize, const CONSTANTS: usize, const OUT: usize>
    Sweep<'_, S, Formula, IN, CONSTANTS, OUT>
{
    #[inline(always)]
    fn apply<const SUMS: usize>(&self, at: usize, count: usize, constants: [S::V; CONSTANTS]) -> [S::V; SUMS]
    where
        Formula: Fn([S::V; IN], [S::V; CONSTANTS]) -> ([S::V; OUT], [S::V; SUMS]),
    {
        let s = self.s;
        let mut inputs = [s.zero(); IN];
        for index in 0..IN {
            inputs[index] = s.load(&self.inputs[index][at..at + count]);
        }
        let (outputs, terms) = (self.formula)(inputs, constants);
        for index in 0..OUT {
            // SAFETY: each task has its own rows or planes, and ends by waiting for what it has streamed.
            unsafe {
                let place = self.outputs[index].slice(at, count);
                if self.streams { s.stream(outputs[index], place) } else { s.store(outputs[index], place) }
            }
        }
        terms
    }

    /// Channels are innermost, so each lane is a channel.
    #[inline(always)]
    fn rows<const SUMS: usize>(&self, rows: Range<usize>, totals: &mut [[f64; SUMS]])
    where
        Formula: Fn([S::V; IN], [S::V; CONSTANTS]) -> ([S::V; OUT], [S::V; SUMS]),
    {
        let (s, channels) = (self.s, self.channels.count);
        let mut columns = vec![([s.zero(); CONSTANTS], [s.zero(); SUMS]); channels.div_ceil(S::LANES)];
        for (vector, (constants, _)) in columns.iter_mut().enumerate() {
            for index in 0..CONSTANTS {
                constants[index] = s.load(&self.constants[index][vector * S::LANES..]);
            }
        }
        for first in rows.clone().step_by(ADDITIONS) {
            for row in first..rows.end.min(first + ADDITIONS) {
                for_vectors::<S>(
                    channels,
                    #[inline(always)]
                    |channel, count| {
                        let (constants, sums) = &mut columns[channel / S::LANES];
                        let terms = self.apply(row * channels + channel, count, *constants);
                        for index in 0..SUMS {
                            sums[index] = s.add(sums[index], terms[index]);
                        }
                    },
                );
            }
            for ((_, sums), totals) in columns.iter_mut().zip(totals.chunks_mut(S::LANES)) {
                for index in 0..SUMS {
                    let lanes = s.lanes(std::mem::replace(&mut sums[index], s.zero()));
                    totals.iter_mut().zip(lanes).for_each(|(totals, sum)| totals[index] += sum.as_f64());
                }
            }
        }
    }

    /// Each plane belongs to one channel, so all lanes share it.
    #[inline(always)]
    fn planes<const SUMS: usize>(&self, planes: Range<usize>, totals: &mut [[f64; SUMS]])
    where
        Formula: Fn([S::V; IN], [S::V; CONSTANTS]) -> ([S::V; OUT], [S::V; SUMS]),
    {
        let (s, inner) = (self.s, self.channels.inner);
        for plane in planes {
            let channel = plane % self.channels.count;
            let mut constants = [s.zero(); CONSTANTS];
            for index in 0..CONSTANTS {
                constants[index] = s.splat(self.constants[index][channel]);
            }
            for first in (0..inner).step_by(ADDITIONS * S::LANES) {
                let mut sums = [s.zero(); SUMS];
                for_vectors::<S>(
                    (inner - first).min(ADDITIONS * S::LANES),
                    #[inline(always)]
                    |at, count| {
                        let terms = self.apply(plane * inner + first + at, count, constants);
                        for index in 0..SUMS {
                            // The lanes past the end hold the formula's value at zero, which must not count.
                            sums[index] = s.add(sums[index], s.load(&s.lanes(terms[index])[..count]));
                        }
                    },
                );
                for index in 0..SUMS {
                    totals[channel][index] +=
                        s.lanes(sums[index])[..S::LANES].iter().map(|sum| sum.as_f64()).sum::<f64>();
                }
            }
        }
    }
}
