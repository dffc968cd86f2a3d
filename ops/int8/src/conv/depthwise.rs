//! Convolution with one filter for each channel, vectorised across channels.

use super::stage::{Reading, STRIP};
use super::tile::Product;
use crate::finish::BLOCK;
use crate::isa::Isa;

/// The windows are whole lines of the target.
///
/// # Safety
/// The product's sink is as its field says.
pub(super) unsafe fn compute<S: Isa>(s: S, product: &Product<'_>, reading: &Reading, starts: &[usize]) {
    let (height, width) = (reading.geometry.height, reading.geometry.width);
    let last = (height.extent() - 1) * reading.row + ((STRIP - 1) * width.stride + width.extent() - 1) * reading.pixel;
    assert!(product.weights.len() == product.vectors * S::LANES * height.kernel * width.kernel);
    assert!(starts.len().is_multiple_of(width.output) && product.vectors * S::LANES <= BLOCK);
    macro_rules! strips {
        ($rows:expr, $across:expr) => {
            s.vectorize(
                #[inline(always)]
                || {
                    for line in (0..starts.len()).step_by(width.output) {
                        for pixel in (line..line + width.output).step_by(STRIP) {
                            let levels = product.levels[starts[pixel]..][..last + product.vectors * S::LANES].as_ptr();
                            let pixels = (pixel, STRIP.min(line + width.output - pixel));
                            // SAFETY: the slice above has all that a strip reads, and the assertions cover the rest.
                            unsafe { strip(s, (product, reading), ($rows, $across), levels, pixels) }
                        }
                    }
                },
            )
        };
    }
    match (height.kernel, width.kernel, width.stride, width.dilate) {
        (3, 3, 1, 1) => strips!(3, [3, 1, 1]),
        (3, 3, 2, 1) => strips!(3, [3, 2, 1]),
        (rows, 5, 1, 1) => strips!(rows, [5, 1, 1]),
        (rows, kernel, stride, dilate) => strips!(rows, [kernel, stride, dilate]),
    }
}

/// # Safety
/// The levels have [`STRIP`] windows, and the sink has the `count` of them that are wanted from `row` on.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
unsafe fn strip<S: Isa>(
    s: S,
    (product, reading): (&Product<'_>, &Reading),
    (rows, [kernel, stride, dilate]): (usize, [usize; 3]),
    levels: *const u8,
    (row, count): (usize, usize),
) {
    let (height, pitch, mut weights) = (reading.geometry.height, reading.pixel, product.weights.as_ptr());
    for first in (0..product.vectors).map(|vector| vector * S::LANES) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut sums = [[s.load(product.start.as_ptr().add(first))]; STRIP];
            for row in 0..rows {
                let line = levels.add(row * height.dilate * reading.row + first);
                for pixel in 0..STRIP {
                    for tap in 0..kernel {
                        let level = s.widen(line.add((pixel * stride + tap * dilate) * pitch));
                        sums[pixel][0] = s.tap(sums[pixel][0], level, s.load(weights.add(tap * S::LANES)));
                    }
                }
                weights = weights.add(kernel * S::LANES);
            }
            product.sink.tile(s, sums, (row, first), count);
        }
    }
}
