//! Windows three, five or seven wide at a stride of one or two, which are nearly all that networks have.
//!
//! A tile is one vector of channels in several neighbouring pixels. They share each value and weight that is loaded.
//! It goes down a few rows before the next channels are taken, so most of its values are in the first cache.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use mxrs_base::geometry::{Axis, Direction};

use super::{Fold, Kernel, Lanes, Line, Part, Pixel, Windows};
use crate::simd::{Simd, prefetch, unrolled};

/// The function that fills some rows, if the windows are of this kind.
pub(super) fn kernel<S: Simd, F: Fold<S>>(windows: &Windows) -> Option<Kernel<S, F>> {
    let Axis { input, output, kernel, stride, pad, dilate } = windows.width;
    // The middle of each window lies in the image, so only a tile's outermost columns can be padding.
    let centred = pad <= kernel / 2 && (output - 1) * stride + kernel / 2 < input + pad;
    if const { !F::BY_TAP || size_of::<S::T>() != 4 } || !centred || dilate != 1 || windows.channels < S::LANES {
        return None;
    }
    Some(match (windows.direction, kernel, stride) {
        (Direction::Forward, 3, 1) => fill_lines::<S, F, 3, 1, false>,
        (Direction::Forward, 3, 2) => fill_lines::<S, F, 3, 2, false>,
        (Direction::Forward, 5, 1) => fill_lines::<S, F, 5, 1, false>,
        (Direction::Forward, 5, 2) => fill_lines::<S, F, 5, 2, false>,
        _ if const { !F::GOES_BACKWARD } || pad != kernel / 2 || output != input.div_ceil(stride) => return None,
        (Direction::Forward, 7, 1) => fill_lines::<S, F, 7, 1, false>,
        (Direction::Backward, 3, 1) => fill_lines::<S, F, 3, 1, true>,
        (Direction::Backward, 3, 2) => fill_lines::<S, F, 3, 2, true>,
        (Direction::Backward, 5, 1) => fill_lines::<S, F, 5, 1, true>,
        _ => return None,
    })
}

fn fill_lines<S: Simd, F: Fold<S>, const KERNEL: usize, const STRIDE: usize, const BACKWARD: bool>(
    s: S,
    windows: &Windows,
    fold: &F,
    lines: &[Line<'_, S::T>],
    part: &Part<'_, S::T>,
) {
    let (source_width, width) = windows.width.ends(windows.direction);
    let source_line = source_width * windows.channels;
    assert!(lines.iter().all(|line| line.down.iter().all(|link| (link.at + 1) * source_line <= line.source.len())));
    assert!(part.values.len() >= lines.len() * width * windows.channels);
    assert!(part.channels.len() >= S::LANES && part.channels.end <= windows.channels);
    let tiles = Tiles::<S, F, KERNEL, STRIDE, BACKWARD> { s, windows, fold, lines, source_width };
    s.vectorize(
        #[inline(always)]
        // SAFETY: the assertions, and each tile ends within the row. Going backward, each starts on a whole stride.
        || unsafe {
            let mut column = 0;
            if BACKWARD && STRIDE == 2 {
                tiles.fill::<8>(&mut column, width, part);
                tiles.fill::<2>(&mut column, width, part);
            } else {
                tiles.fill::<7>(&mut column, width, part);
                tiles.fill::<3>(&mut column, width, part);
            }
            tiles.fill::<1>(&mut column, width, part);
        },
    );
}

struct Tiles<'a, S: Simd, F, const KERNEL: usize, const STRIDE: usize, const BACKWARD: bool> {
    s: S,
    windows: &'a Windows,
    fold: &'a F,
    lines: &'a [Line<'a, S::T>],
    source_width: usize,
}

#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the tile in registers")]
impl<S: Simd, F: Fold<S>, const KERNEL: usize, const STRIDE: usize, const BACKWARD: bool>
    Tiles<'_, S, F, KERNEL, STRIDE, BACKWARD>
{
    /// The source columns of a tile. There are at most 17.
    const fn span(pixels: usize) -> usize {
        KERNEL + if BACKWARD { (pixels - 1) / STRIDE } else { (pixels - 1) * STRIDE }
    }

    /// Whether a source column of a tile can never be padding.
    const fn is_inner(at: usize, pixels: usize) -> bool {
        at >= KERNEL / 2 && at + KERNEL / 2 < Self::span(pixels)
    }

    /// Which of a tile's `pixels` reads the tile's source column `at` through `tap`, if any does.
    const fn reader(at: usize, tap: usize, pixels: usize) -> Option<usize> {
        let pixel = match at.checked_sub(tap) {
            _ if BACKWARD => (at * STRIDE + tap).checked_sub(KERNEL / 2 * (STRIDE + 1)),
            Some(gap) if gap % STRIDE == 0 => Some(gap / STRIDE),
            _ => None,
        };
        match pixel {
            Some(pixel) if pixel < pixels => Some(pixel),
            _ => None,
        }
    }

    /// Fills tiles of `PIXELS` from `column` on, for as long as they fit in the row.
    ///
    /// # Safety
    /// The source's rows and the part have the lengths that the windows say, and [`kernel`] has accepted those.
    #[inline(always)]
    unsafe fn fill<const PIXELS: usize>(&self, column: &mut usize, width: usize, part: &Part<'_, S::T>) {
        // A copy cannot alias the output, so what it holds stays in registers.
        let (&Self { s, windows, lines, source_width, .. }, fold) = (self, *self.fold);
        let (channels, own, out) = (windows.channels, part.channels.clone(), part.values.as_ptr());
        // Channels are shared out only in small images, which are in the cache already.
        let is_whole = own.len() == channels;
        let Some(last) = lines.last() else { return };
        let (source_line, rows_each) = (source_width * channels, if BACKWARD { 1 } else { STRIDE });
        let next_rows = last.source.as_ptr().wrapping_add(last.down.last().map_or(0, |link| link.at + 1) * source_line);
        while *column + PIXELS <= width {
            let origin = if BACKWARD { *column / STRIDE } else { *column * STRIDE };
            let left = origin.wrapping_sub(windows.width.pad);
            for vector in 0..own.len().div_ceil(S::LANES) {
                // The last vector overlaps the one before it, and so needs no mask.
                let lanes = Lanes { channel: (own.start + vector * S::LANES).min(own.end - S::LANES), count: S::LANES };
                let start = fold.start(s, lanes);
                let upcoming = next_rows.wrapping_add(origin * channels + vector * PIXELS * rows_each * S::LANES);
                for (index, line) in lines.iter().enumerate() {
                    let mut folded = [start; PIXELS];
                    for &down in line.down {
                        let weights = fold.row_of_weights::<KERNEL>(s, down, lanes);
                        let first = (down.at * source_width).wrapping_add(left).wrapping_mul(channels);
                        let values = line.source.as_ptr().wrapping_add(first).wrapping_add(lanes.channel);
                        unrolled!(AT < Self::span(PIXELS) => {
                            let surely_inside = const { Self::is_inner(AT, PIXELS) };
                            let value = if surely_inside || left.wrapping_add(AT) < source_width {
                                // SAFETY: the column lies in a row of the source, and the vector within its pixel.
                                let vector = unsafe { from_raw_parts(values.wrapping_add(AT * channels), S::LANES) };
                                fold.read(s, s.load(vector), lanes)
                            } else {
                                fold.padding(s)
                            };
                            unrolled!(TAP < KERNEL => {
                                if const { Self::reader(AT, TAP, PIXELS).is_some() } {
                                    let pixel =
                                        const { match Self::reader(AT, TAP, PIXELS) { Some(at) => at, None => 0 } };
                                    folded[pixel] = fold.step(s, folded[pixel], value, weights[TAP]);
                                }
                            }, (); 0 1 2 3 4 5 6);
                        }, (); 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
                    }
                    // A tile reads by columns, which the processor's own prefetcher follows badly.
                    for row in (0..rows_each).filter(|_| is_whole) {
                        let upcoming = upcoming.wrapping_add((index * rows_each + row) * source_line);
                        for at in 0..(PIXELS * rows_each * S::LANES).div_ceil(16) {
                            prefetch::<false>(upcoming.wrapping_add(16 * at).cast());
                        }
                    }
                    for pixel in 0..PIXELS {
                        let at = (index * width + *column + pixel) * channels;
                        let place = Pixel { column: *column + pixel, row: line.row };
                        // SAFETY: the tile ends within the row.
                        let out = unsafe { from_raw_parts_mut(out.add(at + lanes.channel), S::LANES) };
                        s.store(fold.finish(s, folded[pixel], place, lanes), out);
                    }
                }
            }
            *column += PIXELS;
        }
    }
}
