//! Pooling of channels-last levels.

use std::ops::Range;

use mxrs_base::geometry::{Axis, Divisor};
use mxrs_engine::{parallel_chunks, parallel_for};

use crate::finish::{BLOCK, Block, Ending, Finish, Rows, Target};
use crate::grid::Grid;
use crate::isa::Isa;

/// How many pixels' sums are finished at once.
const PIXELS: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Pooling {
    pub batch: usize,
    pub channels: usize,
    pub height: Axis,
    pub width: Axis,
}

/// The part of a window that lies in the image.
#[inline(always)]
fn inside(axis: &Axis, output: usize) -> Range<usize> {
    let edge = |padded: usize| padded.saturating_sub(axis.pad).min(axis.input);
    edge(output * axis.stride)..edge(output * axis.stride + axis.kernel)
}

impl Pooling {
    /// Calls `body` with the start of each pixel in a window. `line` counts the rows of all the output's images.
    #[inline(always)]
    fn for_window(&self, line: usize, column: usize, mut body: impl FnMut(usize)) {
        let (image, columns) = (line / self.height.output, inside(&self.width, column));
        for row in inside(&self.height, line % self.height.output) {
            for column in columns.clone() {
                body(((image * self.height.input + row) * self.width.input + column) * self.channels);
            }
        }
    }

    /// The greatest level is that of the greatest value, on any grid.
    pub(crate) fn max<S: Isa>(&self, s: S, x: &[u8], y: &mut [u8]) {
        parallel_chunks(y, self.width.output * self.channels, |line, y| {
            s.vectorize(
                #[inline(always)]
                || {
                    for (column, y) in y.chunks_exact_mut(self.channels).enumerate() {
                        let done = self.max_of::<BLOCK>(x, (line, column), y, 0);
                        let done = self.max_of::<16>(x, (line, column), y, done);
                        self.max_of::<1>(x, (line, column), y, done);
                    }
                },
            );
        });
    }

    /// Takes `N` channels at a time from `first` on, and returns how far that gets.
    #[inline(always)]
    fn max_of<const N: usize>(
        &self,
        x: &[u8],
        (line, column): (usize, usize),
        y: &mut [u8],
        mut first: usize,
    ) -> usize {
        for y in y[first..].as_chunks_mut::<N>().0 {
            let mut most = [0; N];
            self.for_window(
                line,
                column,
                #[inline(always)]
                |start| most.iter_mut().zip(&x[start + first..][..N]).for_each(|(most, &x)| *most = x.max(*most)),
            );
            (*y, first) = (most, first + N);
        }
        first
    }

    pub(crate) fn average<S: Isa>(&self, s: S, divisor: Divisor, (x, grid): (&[u8], Grid), target: Target<'_>) {
        let Self { channels, height, width, .. } = *self;
        let (finish, [down, across]) =
            (Finish::new(Ending::default(), target, channels), [height, width].map(|it| divisor.weights::<f32>(&it)));
        let (pixels, blocks) = (self.batch * height.output * width.output, channels.div_ceil(BLOCK));
        parallel_for(pixels.div_ceil(PIXELS) * blocks, |task| {
            let (start, first) = (task / blocks * PIXELS, task % blocks * BLOCK);
            let (rows, count) = (PIXELS.min(pixels - start), BLOCK.min(channels - first));
            let (mut sums, mut grids) = ([[0; BLOCK]; PIXELS], [grid; PIXELS]);
            s.vectorize(
                #[inline(always)]
                || {
                    for (pixel, (sums, grid)) in (start..start + rows).zip(sums.iter_mut().zip(&mut grids)) {
                        let (line, column, mut taps) = (pixel / width.output, pixel % width.output, 0.0);
                        self.for_window(
                            line,
                            column,
                            #[inline(always)]
                            |start| {
                                let x = &x[start + first..][..count];
                                sums.iter_mut().zip(x).for_each(|(sum, &x)| *sum += i32::from(x));
                                taps += 1.0;
                            },
                        );
                        let weight = down[line % height.output] * across[column];
                        *grid = Grid { scale: grid.scale * weight, zero: grid.zero * taps };
                    }
                },
            );
            let mut columns = finish.columns(count, std::iter::repeat((1.0, 0.0)));
            columns.sums.fill(1.0);
            let source = Rows::Sums(sums.as_flattened(), &grids);
            // SAFETY: each task has its own channels of its own pixels.
            unsafe { finish.block(s, Block { source, pitch: BLOCK, rows, at: start * channels + first }, &columns) }
        });
    }
}
