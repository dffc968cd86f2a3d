//! Max, average and sum pooling, with channels last.

mod volume;

use mxrs_base::geometry::{Axis, Channels, Direction, Divisor};
use mxrs_base::number::Number;
use mxrs_engine::parallel_for;
use num_traits::Float;

pub use self::volume::Volume;
use super::channels;
use super::elementwise::CHUNK;
use super::memory::Disjoint;
use super::simd::{Simd, for_vectors};
use super::window::{Fold, Lanes, Link, Pixel, Reach, Windows};

/// A pooling window over a batch of images.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pool {
    pub(crate) batch: usize,
    pub(crate) channels: usize,
    pub(crate) height: Axis,
    pub(crate) width: Axis,
}

#[derive(Clone, Copy)]
struct Max;

impl<S: Simd> Fold<S> for Max {
    /// A window that lies wholly in the padding gives the lowest finite value, as in MXNet.
    #[inline(always)]
    fn start(&self, s: S, _: Lanes) -> S::V {
        self.padding(s)
    }

    #[inline(always)]
    fn padding(&self, s: S) -> S::V {
        s.splat(S::T::min_value())
    }

    #[inline(always)]
    fn step(&self, s: S, max: S::V, value: S::V, _: S::V) -> S::V {
        // A NaN that is the maximum so far is not less than anything, and so stays.
        s.if_equal(value, value, s.if_greater(value, max, value, max), value)
    }

    #[inline(always)]
    fn finish(&self, _: S, max: S::V, _: Pixel, _: Lanes) -> S::V {
        max
    }
}

/// A sum in which each window has a weight. The windows are the target's pixels, or going `BACKWARD` the source's.
#[derive(Clone, Copy)]
struct Weighted<'a, T, const BACKWARD: bool> {
    rows: &'a [T],
    columns: &'a [T],
}

impl<S: Simd, const BACKWARD: bool> Fold<S> for Weighted<'_, S::T, BACKWARD> {
    const BY_TAP: bool = !BACKWARD;

    #[inline(always)]
    fn start(&self, s: S, _: Lanes) -> S::V {
        s.zero()
    }

    #[inline(always)]
    fn weight(&self, s: S, (down, across): (Link, Link), _: Lanes) -> S::V {
        if BACKWARD { s.splat(self.rows[down.at] * self.columns[across.at]) } else { s.zero() }
    }

    #[inline(always)]
    fn step(&self, s: S, sum: S::V, value: S::V, weight: S::V) -> S::V {
        if BACKWARD { s.mul_add(value, weight, sum) } else { s.add(sum, value) }
    }

    #[inline(always)]
    fn finish(&self, s: S, sum: S::V, pixel: Pixel, _: Lanes) -> S::V {
        if BACKWARD { sum } else { s.mul(sum, s.splat(self.rows[pixel.row] * self.columns[pixel.column])) }
    }
}

impl Pool {
    fn windows(&self, direction: Direction) -> Windows {
        Windows { height: self.height, width: self.width, channels: self.channels, direction }
    }

    /// The maximum if there is no divisor.
    pub(crate) fn forward<S: Simd>(&self, s: S, divisor: Option<Divisor>, x: &[S::T], y: &mut [S::T]) {
        match divisor {
            None => self.max(s, x, y),
            Some(divisor) => self.average(s, divisor, x, y),
        }
    }

    fn max<S: Simd>(&self, s: S, x: &[S::T], y: &mut [S::T]) {
        self.windows(Direction::Forward).gather(s, &Max, x, y);
    }

    fn average<S: Simd>(&self, s: S, divisor: Divisor, x: &[S::T], y: &mut [S::T]) {
        let Self { batch, channels, height, width } = *self;
        let fold = Weighted::<_, false> { rows: &divisor.weights(&height), columns: &divisor.weights(&width) };
        let is_global = |axis: Axis| axis.output == 1 && axis.pad == 0 && axis.kernel >= axis.input;
        let has_few_channels = x.len() >= 2 * CHUNK && channels < height.input * width.input;
        if batch > 1 || !is_global(height) || !is_global(width) || !has_few_channels {
            return self.windows(Direction::Forward).gather(s, &fold, x, y);
        }
        // One window of few channels would be one task, on a core that has only a part of the image.
        let sums = channels::sums(s, Channels { outer: height.input * width.input, count: channels, inner: 1 }, x);
        y.iter_mut().zip(sums).for_each(|(y, sum)| *y = S::T::from_f64(sum) * fold.rows[0] * fold.columns[0]);
    }

    pub(crate) fn average_backward<S: Simd>(&self, s: S, divisor: Divisor, dy: &[S::T], dx: &mut [S::T]) {
        let fold = Weighted::<_, true> { rows: &divisor.weights(&self.height), columns: &divisor.weights(&self.width) };
        self.windows(Direction::Backward).gather(s, &fold, dy, dx);
    }

    /// Gives each window's gradient to the first element that equals its maximum. Finding that again from `x` and `y`
    /// means that the forward pass saves nothing, so it is the same in every mode.
    pub(crate) fn max_backward<S: Simd>(&self, s: S, [dy, x, y]: [&[S::T]; 3], dx: &mut [S::T]) {
        let Self { batch, channels, height, width } = *self;
        let ([rows, columns], dx) =
            ([height, width].map(|axis| Reach::new(&axis, Direction::Forward)), Disjoint::new(dx));
        // Windows overlap, so threads share the work by image and by channel, never by pixel.
        let parts = (2 * mxrs_engine::parallelism()).div_ceil(batch);
        let part_channels = channels.div_ceil(parts).next_multiple_of(16);
        let parts = channels.div_ceil(part_channels);
        parallel_for(batch * parts, |task| {
            let (image, first) = (task / parts, task % parts * part_channels);
            let len = part_channels.min(channels - first);
            let input_at = |row, column| ((image * height.input + row) * width.input + column) * channels + first;
            let mut cleared = 0;
            let mut clear_up_to = |end: usize| {
                for (row, column) in (cleared..end).flat_map(|row| (0..width.input).map(move |column| (row, column))) {
                    // SAFETY: these channels of this image are this task's.
                    unsafe { dx.slice(input_at(row, column), len) }.fill(S::T::default());
                }
                cleared = cleared.max(end);
            };
            for row in 0..height.output {
                let down = rows.of(row);
                clear_up_to(down.last().map_or(0, |link| link.at + 1));
                s.vectorize(
                    #[inline(always)]
                    || {
                        for column in 0..width.output {
                            let across = columns.of(column);
                            let window = ((image * height.output + row) * width.output + column) * channels + first;
                            for_vectors::<S>(
                                len,
                                #[inline(always)]
                                |channel, count| {
                                    let max = s.load(&y[window + channel..][..count]);
                                    let mut unspent = s.load(&dy[window + channel..][..count]);
                                    for down in down {
                                        for across in across {
                                            let at = input_at(down.at, across.at) + channel;
                                            let value = s.load(&x[at..][..count]);
                                            // SAFETY: as above.
                                            let dx = unsafe { dx.slice(at, count) };
                                            let before = s.load(dx);
                                            // A NaN is its window's maximum, and is not less than anything.
                                            let max = s.if_equal(max, max, max, s.splat(S::T::infinity()));
                                            s.store(s.if_greater(max, value, before, s.add(before, unspent)), dx);
                                            unspent = s.if_greater(max, value, unspent, s.zero());
                                        }
                                    }
                                },
                            );
                        }
                    },
                );
            }
            clear_up_to(height.input);
        });
    }
}

#[cfg(test)]
mod tests;
