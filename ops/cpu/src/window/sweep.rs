//! Weighted sums over 3x3 windows, which most depthwise convolutions have.
//!
//! All nine weights of one vector of channels stay in registers, while it sweeps along a few rows at once. Each value is
//! loaded once, and goes into all the sums that are open.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use mxrs_base::geometry::Direction;

use super::{Fold, Kernel, Lanes, Line, Link, Part, Pixel, Windows};
use crate::simd::{MAX_LANES, Simd, prefetch, unrolled};

/// The source rows of the tallest sweep.
const MOST_ROWS: usize = 6;

/// The function that fills some rows, if the windows are of this kind.
pub(super) fn kernel<S: Simd, F: Fold<S>>(
    &Windows { height, width, channels, direction }: &Windows,
) -> Option<Kernel<S, F>> {
    let is_square = [height, width].iter().all(|axis| (axis.kernel, axis.dilate, axis.stride) == (3, 1, width.stride));
    let is_centred = width.pad == 1 && width.output == width.input.div_ceil(width.stride);
    if const { !F::IS_WEIGHTED_SUM || size_of::<S::T>() != 4 } || !is_square || !is_centred || channels < S::LANES {
        return None;
    }
    match (width.stride, direction) {
        // All the pixels of a sweep would share two sets of the first cache.
        _ if channels.is_multiple_of(512) => None,
        (1, _) => Some(fill_lines::<S, F, 1>),
        (2, Direction::Forward) => Some(fill_lines::<S, F, 2>),
        _ => None,
    }
}

fn fill_lines<S: Simd, F: Fold<S>, const STRIDE: usize>(
    s: S,
    windows: &Windows,
    fold: &F,
    lines: &[Line<'_, S::T>],
    part: &Part<'_, S::T>,
) {
    let line_len = windows.width.ends(windows.direction).1 * windows.channels;
    let mut done = 0;
    for mut lines in lines.chunk_by(|above, below| below.row == above.row + 1) {
        while !lines.is_empty() {
            let part = Part { values: part.values.skip(done * line_len), channels: part.channels.clone() };
            let count = match lines.len() {
                4.. if const { STRIDE == 1 && S::TILE_VECTORS >= 4 } => {
                    sweep::<S, F, 1, 4>(s, windows, fold, lines, &part)
                }
                2.. => sweep::<S, F, STRIDE, 2>(s, windows, fold, lines, &part),
                _ => sweep::<S, F, STRIDE, 1>(s, windows, fold, lines, &part),
            };
            (lines, done) = (&lines[count..], done + count);
        }
    }
}

/// Fills the first `LINES`, which are neighbours in one image, and returns their number.
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
fn sweep<S: Simd, F: Fold<S>, const STRIDE: usize, const LINES: usize>(
    s: S,
    windows: &Windows,
    fold: &F,
    lines: &[Line<'_, S::T>],
    part: &Part<'_, S::T>,
) -> usize {
    let (channels, own, (source_width, width)) =
        (windows.channels, part.channels.clone(), windows.width.ends(windows.direction));
    assert!(own.len() >= S::LANES && own.end <= channels && width == source_width.div_ceil(STRIDE));
    // Going backward, the window is turned around.
    let tap = |place: usize| if windows.direction == Direction::Forward { place } else { 2 - place };
    // Each row with the distance between its pixels. One of padding has a single pixel of zeros.
    let zeros = [S::T::default(); MAX_LANES];
    let (mut rows, source_line) = ([(zeros.as_ptr(), 0); MOST_ROWS], source_width * channels);
    for (index, line) in lines[..LINES].iter().enumerate() {
        for link in line.down {
            rows[index * STRIDE + tap(link.tap)] =
                (line.source[link.at * source_line..][..source_line].as_ptr(), channels);
        }
    }
    let (line_len, first_row) = (width * channels, lines[0].row);
    let (out, height) = (part.values.place(0, LINES * line_len), (LINES - 1) * STRIDE + 3);
    // It reads by columns, which the processor's own prefetcher follows badly. Channels are shared out only in small
    // images, which are in the cache already.
    let (mut upcoming, step) = match own.len() == channels {
        true => (rows[height - 1].0.wrapping_add(source_line), LINES * STRIDE * STRIDE * S::LANES),
        false => (zeros.as_ptr(), 0),
    };
    // A copy cannot alias the output, so what it holds stays in registers.
    let fold = *fold;
    s.vectorize(
        #[inline(always)]
        move || {
            for vector in 0..own.len().div_ceil(S::LANES) {
                // The last vector overlaps the one before it, and so needs no mask.
                let lanes = Lanes { channel: (own.start + vector * S::LANES).min(own.end - S::LANES), count: S::LANES };
                let mut weights = [[s.zero(); 3]; 3];
                for down in 0..3 {
                    for across in 0..3 {
                        let links = (Link { tap: tap(down), at: 0 }, Link { tap: tap(across), at: 0 });
                        weights[down][across] = fold.weight(s, links, lanes);
                    }
                }
                let mut rows = rows;
                for (start, pitch) in &mut rows {
                    *start = start.wrapping_add(if *pitch > 0 { lanes.channel } else { 0 });
                }
                // Takes the next column of the source into each of some sums, through a column of the weights.
                macro_rules! take_column {
                    ($($sums:ident by $across:literal),*) => {
                        unrolled!(ROW < (LINES - 1) * STRIDE + 3 => {
                            let (pixel, pitch) = &mut rows[ROW];
                            // SAFETY: each row is read once for each of its pixels, within the pixel.
                            let value = s.load(unsafe { from_raw_parts(*pixel, S::LANES) });
                            *pixel = pixel.wrapping_add(*pitch);
                            for line in 0..LINES {
                                if let Some(weights) = weights.get(ROW.wrapping_sub(line * STRIDE)) {
                                    $($sums[line] = fold.step(s, $sums[line], value, weights[$across]);)*
                                }
                            }
                        }, (); 0 1 2 3 4 5)
                    };
                }
                macro_rules! store {
                    ($sums:ident, $column:expr) => {
                        for line in 0..LINES {
                            let at = line * line_len + ($column) * channels + lanes.channel;
                            let result =
                                fold.finish(s, $sums[line], Pixel { row: first_row + line, column: $column }, lanes);
                            // SAFETY: the pixel lies in the part's rows, and the lanes among its channels.
                            s.store(result, unsafe { from_raw_parts_mut(out.add(at), S::LANES) });
                        }
                    };
                }
                macro_rules! fetch_ahead {
                    () => {
                        for line in 0..(LINES * STRIDE * STRIDE * S::LANES).div_ceil(16) {
                            prefetch::<false>(upcoming.wrapping_add(16 * line).cast());
                        }
                        upcoming = upcoming.wrapping_add(step);
                    };
                }
                let start = [fold.start(s, lanes); LINES];
                let (mut open, mut next) = (start, start);
                if STRIDE == 1 {
                    take_column!(open by 1, next by 0);
                    for column in 0..width - 1 {
                        let mut last = start;
                        take_column!(open by 2, next by 1, last by 0);
                        store!(open, column);
                        (open, next) = (next, last);
                        fetch_ahead!();
                    }
                    store!(open, width - 1);
                } else {
                    for column in 0..source_width / 2 {
                        take_column!(open by 1);
                        take_column!(open by 2, next by 0);
                        store!(open, column);
                        (open, next) = (next, start);
                        fetch_ahead!();
                    }
                    if source_width % 2 == 1 {
                        take_column!(open by 1);
                        store!(open, width - 1);
                    }
                }
            }
        },
    );
    LINES
}
