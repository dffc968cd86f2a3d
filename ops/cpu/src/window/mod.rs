//! Sliding windows that treat each channel by itself, as pooling and depthwise convolution do. Channels come last.

mod any;
mod axis;
mod fold;
mod narrow;

use mxrs_engine::{parallel_chunks, parallelism};

pub(crate) use self::axis::{Link, Reach};
use self::fold::Line;
pub(crate) use self::fold::{Fold, Lanes, Pixel, Windows};
use super::simd::Simd;

impl Windows {
    /// Fills each pixel of `target` from the pixels of `source` that it reaches.
    pub(crate) fn gather<S: Simd, F: Fold<S>>(&self, s: S, fold: &F, source: &[S::T], target: &mut [S::T]) {
        let (heights, widths) = (self.height.ends(self.direction), self.width.ends(self.direction));
        let (rows, line_len) = (Reach::new(&self.height, self.direction), widths.1 * self.channels);
        let kernel = narrow::kernel::<S, F>(self).ok_or_else(|| Reach::new(&self.width, self.direction));
        let lines_per_task = (4096 / line_len).max(target.len() / line_len / (16 * parallelism())).max(1);
        parallel_chunks(target, line_len * lines_per_task, |task, lines| {
            for (number, out) in (task * lines_per_task..).zip(lines.chunks_exact_mut(line_len)) {
                let (image, row) = (number / heights.1, number % heights.1);
                let line =
                    Line { source: &source[image * heights.0 * widths.0 * self.channels..], down: rows.of(row), row };
                match &kernel {
                    Ok(kernel) => kernel(s, self, fold, &line, out),
                    Err(columns) => any::fill_line(s, (self, columns), fold, &line, out),
                }
                fold.finish_line(s, out);
            }
        });
    }
}
