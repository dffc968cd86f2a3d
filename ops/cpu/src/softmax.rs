//! Softmax along any axis.

use mxrs_base::Result;
use mxrs_base::geometry::{Channels, Layout};
use mxrs_base::number::Float;
use mxrs_engine::{parallel_chunks, parallel_for};
use mxrs_storage::Context;

use super::layout::{Stored, through_channels_last};
use super::memory::Disjoint;
use super::rows::{rows_per_task, totals};
use super::simd::{ABREAST, MAX_LANES, Simd, Vector, prefetch};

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

    /// The greatest [`signed`](Self::signed) value of a row.
    #[inline(always)]
    fn highest<S: Simd<T = T>>(self, s: S, x: &[T]) -> T {
        let (sign, mut highest) = (s.splat(self.signed(T::one())), [s.splat(T::neg_infinity()); 2]);
        let pairs = x.chunks_exact(2 * S::LANES);
        let rest = pairs.remainder().iter().map(|&x| self.signed(x)).fold(T::neg_infinity(), T::at_least);
        for pair in pairs {
            highest[0] = s.max(s.mul(s.load(&pair[..S::LANES]), sign), highest[0]);
            highest[1] = s.max(s.mul(s.load(&pair[S::LANES..]), sign), highest[1]);
        }
        let folded = s.fold_lanes(
            s.max(highest[0], highest[1]),
            #[inline(always)]
            |s, a, b| s.max(a, b),
        );
        rest.at_least(s.lanes(folded)[0])
    }

    #[inline(always)]
    fn row<S: Simd<T = T>>(self, s: S, x: &[T], y: &mut [T]) {
        let highest = self.highest(s, x);
        let is_plain = self.temperature == T::one();
        if !is_plain {
            y.iter_mut().zip(x).for_each(|(y, &x)| *y = self.shifted(x, highest));
        }
        let grouped = y.len() - y.len() % (ABREAST * S::LANES);
        let ((x_groups, x_rest), (y_groups, y_rest)) = (x.split_at(grouped), y.split_at_mut(grouped));
        let plain = is_plain.then_some(highest);
        let total = exponentiate::<S, ABREAST>(s, (x_groups, plain), y_groups)
            + exponentiate::<S, 1>(s, (x_rest, plain), y_rest);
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

/// Writes the powers of `x` less `highest`, or without that of `y`, `N` vectors at a time. Returns their total.
///
/// With more than one, the length is whole such groups.
#[inline(always)]
fn exponentiate<S: Simd, const N: usize>(s: S, (x, highest): (&[S::T], Option<S::T>), y: &mut [S::T]) -> f64 {
    let [total] = totals(
        s,
        y.len() / N,
        #[inline(always)]
        |at, count| {
            let (next_row, mut shifted) = (x.as_ptr().wrapping_add(x.len() + N * at), [s.zero(); N]);
            let (x, y) = (&x[N * at..][..N * count], &mut y[N * at..][..N * count]);
            for (index, shifted) in shifted.iter_mut().enumerate() {
                let lanes = index * count..(index + 1) * count;
                *shifted = match highest {
                    Some(highest) => s.sub(s.load(&x[lanes]), s.splat(highest)),
                    None => s.load(&y[lanes]),
                };
                // Its search for the maximum would do nothing but wait.
                prefetch::<false>(next_row.wrapping_add(index * count).cast());
            }
            let mut sum = s.zero();
            for (index, powers) in Vector(s, shifted).exp_of_negative().1.into_iter().enumerate() {
                s.store(powers, &mut y[index * count..][..count]);
                sum = s.add(sum, powers);
            }
            [sum]
        },
    );
    total
}

#[cfg(test)]
mod tests {
    use mxrs_base::number::Number;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::{Check, check_everywhere, seeded};

    struct Row {
        len: usize,
        peak: usize,
        height: f64,
        temperature: f64,
        log: bool,
    }

    impl Check for Row {
        fn check<S: Simd>(&self, s: S, context: Context) {
            let Self { len, peak, height, temperature, log } = *self;
            // Without the right maximum, every power would vanish or overflow.
            let mut x = Vec::from_iter((0..len).map(|at| S::T::from_f64((at as f64).sin() - 300.0)));
            x[peak % len] = S::T::from_f64(-300.0 + height * temperature);
            let (channels, mut y) = (Channels { outer: 1, count: len, inner: 1 }, x.clone());
            let softmax = Softmax { channels, temperature: S::T::from_f64(temperature), log, lengths: None };
            softmax.compute(s, context, &x, &mut y).unwrap();
            let power = |x: &S::T| ((x.as_f64() + 300.0) / temperature).exp();
            let total: f64 = x.iter().map(power).sum();
            for (x, y) in x.iter().zip(y) {
                let found = if log { y.as_f64().exp() } else { y.as_f64() };
                assert!((found - power(x) / total).abs() <= 1e-5 * (power(x) / total).max(1e-30));
            }
        }
    }

    proptest! {
        #![proptest_config(seeded(48))]

        #[test]
        fn rows_of_any_length_match_the_formula(
            len in 1..600usize, peak: usize, height in select(&[5.0, 200.0][..]),
            temperature in select(&[1.0, 1.0, 0.5, -2.0][..]), log: bool,
        ) {
            check_everywhere(Row { len, peak, height, temperature, log });
        }
    }
}
