//! Sliding windows that treat each channel by itself, as pooling and depthwise convolution do. Channels come last.

mod any;
mod axis;
mod fold;
mod narrow;

use mxrs_engine::{parallel_for, parallelism};
use smallvec::SmallVec;

pub(crate) use self::axis::{Link, Reach};
use self::fold::Line;
pub(crate) use self::fold::{Fold, Lanes, Pixel, Windows};
use super::machine::cache_bytes;
use super::memory::{Disjoint, even_part};
use super::simd::Simd;

/// Rows are filled in groups of at most this many.
const MOST_LINES: usize = 4;

impl Windows {
    /// Fills each pixel of `target` from the pixels of `source` that it reaches.
    pub(crate) fn gather<S: Simd, F: Fold<S>>(&self, s: S, fold: &F, source: &[S::T], target: &mut [S::T]) {
        let (heights, widths) = (self.height.ends(self.direction), self.width.ends(self.direction));
        let (rows, line_len) = (Reach::new(&self.height, self.direction), widths.1 * self.channels);
        let kernel = narrow::kernel::<S, F>(self).ok_or_else(|| Reach::new(&self.width, self.direction));
        // A group's rows share most of what they read. They are few enough for the next group's to be fetched meanwhile.
        let most =
            (cache_bytes() / 4 / size_of::<S::T>() / (self.height.stride.pow(2) * line_len)).clamp(1, MOST_LINES);
        let (count, target) = (target.len() / line_len, Disjoint::new(target));
        let groups = count.div_ceil(most).next_multiple_of(parallelism()).min(count);
        let tasks = groups.min((count * line_len).div_ceil(4096)).min(16 * parallelism());
        parallel_for(tasks, |task| {
            for numbers in even_part(groups, tasks, task).map(|group| even_part(count, groups, group)) {
                // SAFETY: each task has its own rows.
                let out = unsafe { target.slice(numbers.start * line_len, numbers.len() * line_len) };
                let lines = SmallVec::<[_; MOST_LINES]>::from_iter(numbers.map(|number| {
                    let (image, row) = (number / heights.1, number % heights.1);
                    Line { source: &source[image * heights.0 * widths.0 * self.channels..], down: rows.of(row), row }
                }));
                match &kernel {
                    Ok(kernel) => kernel(s, self, fold, &lines, out),
                    Err(columns) => {
                        for (line, out) in lines.iter().zip(out.chunks_exact_mut(line_len)) {
                            any::fill_line(s, (self, columns), fold, line, out);
                        }
                    }
                }
                fold.finish_lines(s, out);
            }
        });
    }
}
