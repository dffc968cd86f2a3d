//! Softmax along any axis.

use mxrs_base::Result;
use mxrs_base::geometry::{Channels, Layout};
use mxrs_base::number::Float;
use mxrs_engine::{parallel_chunks, parallel_for};
use mxrs_storage::Context;

use super::layout::{Stored, through_channels_last};
use super::memory::Disjoint;
use super::rows::{rows_per_task, totals};
use super::simd::{MAX_LANES, Simd, Vector};

/// How many neighbouring softmaxes along an outer axis are computed together.
const COLUMNS: usize = 256;

/// `softmax(x / temperature)` over the channels, or its logarithm.
#[derive(Clone, Copy)]
pub struct Softmax<'a, T> {
    pub channels: Channels,
    pub temperature: T,
    pub log: bool,
    /// For each softmax, how many of the channels count. The others get zero.
    pub lengths: Option<&'a [usize]>,
}

impl<T: Float> Softmax<'_, T> {
    pub(crate) fn compute<S: Simd<T = T>>(&self, s: S, context: Context, x: &[T], y: &mut [T]) -> Result<()> {
        let Channels { outer, count, inner } = self.channels;
        if inner >= MAX_LANES && self.lengths.is_none() {
            let (blocks, y) = (inner.div_ceil(COLUMNS), Disjoint::new(y));
            parallel_for(outer * blocks, |task| {
                let (start, first) = (task / blocks * count * inner, task % blocks * COLUMNS);
                let (x, y) = (&x[start + first..], y.skip(start + first));
                s.vectorize(
                    #[inline(always)]
                    // SAFETY: each task has its own columns.
                    || unsafe { self.columns(COLUMNS.min(inner - first), x, y) },
                );
            });
            return Ok(());
        }
        let (stored, per_task) = (Layout::ChannelsFirst, rows_per_task(4 * count));
        through_channels_last(
            &s,
            context,
            (outer, count),
            [Stored::new(stored, x)],
            Stored::new(stored, y),
            |[x], y| {
                parallel_chunks(y, per_task * count, |task, rows| {
                    s.vectorize(
                        #[inline(always)]
                        || {
                            for (row, y) in (task * per_task..).zip(rows.chunks_exact_mut(count)) {
                                let (y, masked) = y.split_at_mut(self.lengths.map_or(count, |all| all[row].min(count)));
                                self.row(s, &x[row * count..][..y.len()], y);
                                masked.fill(T::zero());
                            }
                        },
                    );
                });
                Ok(())
            },
        )
    }

    /// The result is greatest where this is.
    #[inline(always)]
    fn signed(self, x: T) -> T {
        if self.temperature < T::zero() { -x } else { x }
    }

    #[inline(always)]
    fn shifted(self, x: T, highest: T) -> T {
        (self.signed(x) - highest) / self.temperature.abs()
    }

    /// What the total of the powers is applied as.
    #[inline(always)]
    fn normaliser(self, total: f64) -> T {
        T::from_f64(if self.log { total.ln() } else { total.recip() })
    }

    #[inline(always)]
    fn finish(self, (x, power): (T, T), highest: T, normaliser: T) -> T {
        if self.log { self.shifted(x, highest) - normaliser } else { power * normaliser }
    }

    #[inline(always)]
    fn row<S: Simd<T = T>>(self, s: S, x: &[T], y: &mut [T]) {
        let ((vectors, rest), mut lanes) = (x.as_chunks::<MAX_LANES>(), [T::neg_infinity(); MAX_LANES]);
        for vector in vectors {
            for (highest, &x) in lanes.iter_mut().zip(vector) {
                *highest = highest.at_least(self.signed(x));
            }
        }
        let highest = rest.iter().map(|&x| self.signed(x)).chain(lanes).fold(T::neg_infinity(), T::at_least);
        let is_plain = self.temperature == T::one();
        if !is_plain {
            y.iter_mut().zip(x).for_each(|(y, &x)| *y = self.shifted(x, highest));
        }
        let [total] = totals(
            s,
            y.len(),
            #[inline(always)]
            |at, count| {
                let (x, y) = (&x[at..at + count], &mut y[at..at + count]);
                let shifted = if is_plain { s.sub(s.load(x), s.splat(highest)) } else { s.load(y) };
                let [powers] = Vector(s, [shifted]).exp_of_negative().1;
                s.store(powers, y);
                [powers]
            },
        );
        let normaliser = self.normaliser(total);
        for (y, &x) in y.iter_mut().zip(x) {
            *y = self.finish((x, *y), highest, normaliser);
        }
    }

    /// # Safety
    /// No other thread may use the first `len` elements of each channel of `y`.
    #[inline(always)]
    unsafe fn columns(self, len: usize, x: &[T], y: Disjoint<'_, T>) {
        let starts = (0..self.channels.count).map(|channel| channel * self.channels.inner);
        let (mut highest, mut totals) = ([T::neg_infinity(); COLUMNS], [0.0; COLUMNS]);
        for start in starts.clone() {
            for (highest, &x) in highest.iter_mut().zip(&x[start..][..len]) {
                *highest = highest.at_least(self.signed(x));
            }
        }
        for start in starts.clone() {
            // SAFETY: the caller's promise.
            let y = unsafe { y.slice(start, len) };
            for (((y, &x), &highest), total) in y.iter_mut().zip(&x[start..]).zip(&highest).zip(&mut totals) {
                *y = self.shifted(x, highest).fast_exp();
                *total += y.as_f64();
            }
        }
        let mut normalisers = [T::zero(); COLUMNS];
        for (normaliser, &total) in normalisers.iter_mut().zip(&totals[..len]) {
            *normaliser = self.normaliser(total);
        }
        for start in starts {
            // SAFETY: as above.
            let y = unsafe { y.slice(start, len) };
            for (((y, &x), &highest), &normaliser) in y.iter_mut().zip(&x[start..]).zip(&highest).zip(&normalisers) {
                *y = self.finish((x, *y), highest, normaliser);
            }
        }
    }
}
