//! Sliding windows that treat each channel by itself, as pooling and depthwise convolution do. Channels come last.

use mxrs_engine::parallel_chunks;

use super::simd::{Simd, for_vectors};

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Axis {
    pub(crate) input: usize,
    pub(crate) output: usize,
    pub(crate) kernel: usize,
    pub(crate) stride: usize,
    pub(crate) pad: usize,
    pub(crate) dilate: usize,
}

impl Axis {
    /// A window of one element.
    pub(crate) const fn pointwise(len: usize) -> Self {
        Self { input: len, output: len, kernel: 1, stride: 1, pad: 0, dilate: 1 }
    }

    /// Where a tap of the first window falls, which is negative in the padding.
    pub(crate) fn offset(&self, tap: usize) -> isize {
        (tap * self.dilate) as isize - self.pad as isize
    }
}

/// One tap of a window, and the position in the source that it reads.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub(crate) tap: usize,
    pub(crate) at: usize,
}

/// For each position along an axis of the target, the taps that reach the source without falling in the padding.
pub(crate) struct Reach {
    pub(crate) links: Vec<Vec<Link>>,
    source_len: usize,
}

impl Reach {
    /// From each output to the inputs that it reads.
    pub(crate) fn forward(axis: &Axis) -> Self {
        let links = |output: usize| {
            let origin = output * axis.stride;
            let first = axis.pad.saturating_sub(origin).div_ceil(axis.dilate);
            let link = move |tap| Link { tap, at: origin + tap * axis.dilate - axis.pad };
            (first..axis.kernel).map(link).take_while(|link| link.at < axis.input).collect()
        };
        Self { links: (0..axis.output).map(links).collect(), source_len: axis.input }
    }

    /// From each input to the outputs that read it.
    pub(crate) fn backward(axis: &Axis) -> Self {
        let mut links = vec![Vec::new(); axis.input];
        for (output, forward) in Self::forward(axis).links.into_iter().enumerate() {
            forward.into_iter().for_each(|link| links[link.at].push(Link { tap: link.tap, at: output }));
        }
        Self { links, source_len: axis.output }
    }
}

/// Some channels of one pixel: as many as a vector holds, or fewer.
#[derive(Clone, Copy)]
pub(crate) struct Lanes {
    pub(crate) channel: usize,
    pub(crate) count: usize,
}

/// A pixel of the target.
#[derive(Clone, Copy)]
pub(crate) struct Pixel {
    pub(crate) row: usize,
    pub(crate) column: usize,
    /// Where its first channel lies in the whole batch.
    pub(crate) offset: usize,
}

/// How the values in a window become one.
pub(crate) trait Fold<S: Simd>: Sync {
    fn start(&self, s: S, lanes: Lanes) -> S::V;
    fn step(&self, s: S, folded: S::V, value: S::V, links: (Link, Link), lanes: Lanes) -> S::V;
    fn finish(&self, s: S, folded: S::V, pixel: Pixel, lanes: Lanes) -> S::V;
}

/// Fills each pixel of `target` from the pixels of `source` that it reaches.
pub(crate) fn gather<S: Simd>(
    s: S,
    (rows, columns): (&Reach, &Reach),
    channels: usize,
    fold: &impl Fold<S>,
    source: &[S::T],
    target: &mut [S::T],
) {
    // Four vectors at a time share the address arithmetic and hide each other's latency.
    const GROUP: usize = 4;
    let (line, source_line) = (columns.links.len() * channels, columns.source_len * channels);
    let lines_per_task = (4096 / line).max(1);
    parallel_chunks(target, line * lines_per_task, |task, lines| {
        s.vectorize(
            #[inline(always)]
            || {
                for (number, line_out) in (task * lines_per_task..).zip(lines.chunks_exact_mut(line)) {
                    let (image, row) = (number / rows.links.len(), number % rows.links.len());
                    let source = &source[image * rows.source_len * source_line..];
                    for (column, out) in line_out.chunks_exact_mut(channels).enumerate() {
                        let pixel = Pixel { row, column, offset: number * line + column * channels };
                        let links = (&rows.links[row][..], &columns.links[column][..]);
                        let window = Window { source, source_line, channels, links, pixel };
                        let grouped = channels - channels % (GROUP * S::LANES);
                        for channel in (0..grouped).step_by(GROUP * S::LANES) {
                            window.fold::<S, GROUP>(s, fold, Lanes { channel, count: S::LANES }, out);
                        }
                        for_vectors::<S>(
                            channels - grouped,
                            #[inline(always)]
                            |at, count| window.fold::<S, 1>(s, fold, Lanes { channel: grouped + at, count }, out),
                        );
                    }
                }
            },
        );
    });
}

struct Window<'a, T> {
    source: &'a [T],
    source_line: usize,
    channels: usize,
    links: (&'a [Link], &'a [Link]),
    pixel: Pixel,
}

impl<T: Copy> Window<'_, T> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the values in registers")]
    fn fold<S: Simd<T = T>, const N: usize>(&self, s: S, fold: &impl Fold<S>, first: Lanes, out: &mut [T]) {
        let lanes = |vector: usize| Lanes { channel: first.channel + vector * S::LANES, ..first };
        let len = (N - 1) * S::LANES + first.count;
        let mut folded = [s.zero(); N];
        for vector in 0..N {
            folded[vector] = fold.start(s, lanes(vector));
        }
        for &down in self.links.0 {
            let line = down.at * self.source_line + first.channel;
            for &across in self.links.1 {
                let values = &self.source[line + across.at * self.channels..][..len];
                for vector in 0..N {
                    let value = s.load(&values[vector * S::LANES..]);
                    folded[vector] = fold.step(s, folded[vector], value, (down, across), lanes(vector));
                }
            }
        }
        let out = &mut out[first.channel..][..len];
        for vector in 0..N {
            s.store(fold.finish(s, folded[vector], self.pixel, lanes(vector)), &mut out[vector * S::LANES..]);
        }
    }
}
