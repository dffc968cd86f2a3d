//! Convolution with one filter for each channel, vectorised across channels.

use super::stage::{Reading, STRIP};
use super::tile::{CHUNK, Product, SPARE_ROWS};
use crate::finish::BLOCK;
use crate::isa::Isa;

/// Writes a row of [`BLOCK`] sums for each of the first few windows, and returns how many. The first is for `pixel`.
pub(super) fn sums<S: Isa>(
    s: S,
    product: &Product<'_>,
    reading: &Reading,
    (starts, pixel): (&[usize], usize),
    sums: &mut [i32],
) -> usize {
    let (height, width) = (reading.geometry.height, reading.geometry.width);
    let last = (height.extent() - 1) * reading.row + ((STRIP - 1) * width.stride + width.extent() - 1) * reading.pixel;
    assert!(product.weights.len() == product.vectors * S::LANES * height.kernel * width.kernel);
    assert!(sums.len() >= (CHUNK + SPARE_ROWS) * BLOCK && product.vectors * S::LANES <= BLOCK);
    s.vectorize(
        #[inline(always)]
        || {
            let (mut done, mut column) = (0, pixel % width.output);
            while done < starts.len().min(CHUNK) {
                let levels = product.levels[starts[done]..][..last + product.vectors * S::LANES].as_ptr();
                let places = (levels, sums[done * BLOCK..].as_mut_ptr());
                // SAFETY: the slice above has all that a strip reads, and the assertions cover the rest.
                unsafe {
                    match (width.kernel, width.stride, width.dilate) {
                        (3, 1, 1) => strip(s, product, reading, [3, 1, 1], places),
                        (3, 2, 1) => strip(s, product, reading, [3, 2, 1], places),
                        (5, 1, 1) => strip(s, product, reading, [5, 1, 1], places),
                        other => strip(s, product, reading, other.into(), places),
                    }
                }
                // What a strip writes past the end of its line, the next writes over.
                let count = STRIP.min(width.output - column);
                (done, column) = (done + count, if column + count < width.output { column + count } else { 0 });
            }
            done
        },
    )
}

/// # Safety
/// The levels have [`STRIP`] windows, and the target as many rows.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
unsafe fn strip<S: Isa>(
    s: S,
    product: &Product<'_>,
    reading: &Reading,
    [kernel, stride, dilate]: [usize; 3],
    (levels, target): (*const u8, *mut i32),
) {
    let (height, pitch, mut weights) = (reading.geometry.height, reading.pixel, product.weights.as_ptr());
    for first in (0..product.vectors).map(|vector| vector * S::LANES) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut sums = [s.load(product.start.as_ptr().add(first)); STRIP];
            for row in 0..height.kernel {
                let line = levels.add(row * height.dilate * reading.row + first);
                for pixel in 0..STRIP {
                    for tap in 0..kernel {
                        let level = s.widen(line.add((pixel * stride + tap * dilate) * pitch));
                        sums[pixel] = s.tap(sums[pixel], level, s.load(weights.add(tap * S::LANES)));
                    }
                }
                weights = weights.add(kernel * S::LANES);
            }
            for pixel in 0..STRIP {
                s.store(sums[pixel], target.add(pixel * BLOCK + first));
            }
        }
    }
}
