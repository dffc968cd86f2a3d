//! Sliding windows that treat each channel by itself, as pooling and depthwise convolution do. Channels come last.

mod any;
mod axis;
mod fold;
mod narrow;
mod sweep;

use std::ops::Range;

use mxrs_engine::{parallel_for, parallelism};
use smallvec::SmallVec;

pub(crate) use self::axis::{Link, Reach};
pub(crate) use self::fold::{Fold, Lanes, Part, Pixel, Windows};
use self::fold::{Kernel, Line};
use super::machine::cache_bytes;
use super::memory::{Disjoint, aligned_part, even_part, shares_by_pixels};
use super::simd::Simd;

/// Rows are filled in groups of at most this many.
const MOST_LINES: usize = 4;
/// A thread that has only some channels has at least this many, in whole cache lines.
const FEWEST_CHANNELS: usize = 64;
const LINE_CHANNELS: usize = 16;

impl Windows {
    /// Fills each pixel of `target` from the pixels of `source` that it reaches.
    pub(crate) fn gather<S: Simd, F: Fold<S>>(&self, s: S, fold: &F, source: &[S::T], target: &mut [S::T]) {
        let (heights, widths) = (self.height.ends(self.direction), self.width.ends(self.direction));
        let (rows, line_len) = (Reach::new(&self.height, self.direction), widths.1 * self.channels);
        let kernel = sweep::kernel::<S, F>(self).or_else(|| narrow::kernel::<S, F>(self));
        let kernel = kernel.ok_or_else(|| Reach::new(&self.width, self.direction));
        let (count, target) = (target.len() / line_len, Disjoint::new(target));
        self.share_out::<S>(source.len() / self.channels, count, &|numbers, channels| {
            let part = |row: usize| Part { values: target.skip(row * line_len), channels: channels.clone() };
            let lines = SmallVec::<[_; MOST_LINES]>::from_iter(numbers.clone().map(|number| {
                let (image, row) = (number / heights.1, number % heights.1);
                Line { source: &source[image * heights.0 * widths.0 * self.channels..], down: rows.of(row), row }
            }));
            match &kernel {
                Ok(kernel) => kernel(s, self, fold, &lines, &part(numbers.start)),
                Err(columns) => {
                    for (line, number) in lines.iter().zip(numbers.clone()) {
                        any::fill_line(s, (self, columns), fold, line, &part(number));
                    }
                }
            }
            fold.finish_part(s, &part(numbers.start), numbers.len() * widths.1);
        });
    }

    /// Calls `fill` in parallel for some of the target's `count` rows and some channels. The source has these `pixels`.
    fn share_out<S: Simd>(&self, pixels: usize, count: usize, fill: &(dyn Fn(Range<usize>, Range<usize>) + Sync)) {
        let line_len = self.width.ends(self.direction).1 * self.channels;
        // A group's rows share most of what they read. They are few enough for the next group's to be fetched meanwhile.
        let most =
            (cache_bytes() / 4 / size_of::<S::T>() / (self.height.stride.pow(2) * line_len)).clamp(1, MOST_LINES);
        // As a pointwise convolution before it did, so that each thread finds its share in its own cache.
        let most_shares = if shares_by_pixels(self.channels, pixels) { 1 } else { self.channels / FEWEST_CHANNELS };
        let shares = most_shares.clamp(1, parallelism());
        let threads = parallelism() / shares;
        let groups = count.div_ceil(most).next_multiple_of(threads).min(count);
        let tasks = groups.min((count * line_len).div_ceil(4096)).min(16 * threads);
        parallel_for(shares * tasks, |task| {
            let channels = aligned_part(self.channels, LINE_CHANNELS, shares, task / tasks);
            even_part(groups, tasks, task % tasks)
                .for_each(|group| fill(even_part(count, groups, group), channels.clone()));
        });
    }
}
