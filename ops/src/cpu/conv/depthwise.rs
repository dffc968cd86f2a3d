//! Convolution with one filter for each channel, vectorised across channels, which come last.

use mxrs_engine::{parallel_chunks, parallelism};

use super::Operands;
use super::geometry::{Direction, Geometry};
use crate::cpu::memory::even_part;
use crate::cpu::number::Number;
use crate::cpu::simd::{Simd, for_vectors};
use crate::cpu::window::{Fold, Lanes, Link, Pixel, Reach, gather};

struct Taps<'a, T> {
    packed: &'a [T],
    kernel_width: usize,
    channels: usize,
    operands: Operands<'a, T>,
}

impl<S: Simd> Fold<S> for Taps<'_, S::T> {
    #[inline(always)]
    fn start(&self, s: S, lanes: Lanes) -> S::V {
        match self.operands.bias {
            Some(bias) => s.load(&bias[lanes.channel..][..lanes.count]),
            None => s.zero(),
        }
    }

    #[inline(always)]
    fn step(&self, s: S, sum: S::V, value: S::V, (down, across): (Link, Link), lanes: Lanes) -> S::V {
        let at = (down.tap * self.kernel_width + across.tap) * self.channels + lanes.channel;
        s.mul_add(value, s.load(&self.packed[at..at + lanes.count]), sum)
    }

    #[inline(always)]
    fn finish(&self, s: S, mut sum: S::V, pixel: Pixel, lanes: Lanes) -> S::V {
        if let Some(residual) = self.operands.finish.residual {
            sum = s.add(sum, s.load(&residual[pixel.offset + lanes.channel..][..lanes.count]));
        }
        match self.operands.finish.clamp {
            Some((low, high)) => s.clamp(sum, s.splat(low), s.splat(high)),
            None => sum,
        }
    }
}

pub(super) fn convolve<S: Simd>(
    s: S,
    geometry: &Geometry,
    direction: Direction,
    packed: &[S::T],
    operands: Operands<'_, S::T>,
    target: &mut [S::T],
) {
    let reach = if direction == Direction::Forward { Reach::forward } else { Reach::backward };
    let taps = Taps { packed, kernel_width: geometry.width.kernel, channels: geometry.channels, operands };
    gather(s, (&reach(&geometry.height), &reach(&geometry.width)), geometry.channels, &taps, operands.source, target);
}

pub(super) fn weight_gradient<S: Simd>(s: S, geometry: &Geometry, x: &[S::T], dy: &[S::T], dw: &mut [S::T]) {
    let Geometry { batch, channels, height, width, .. } = *geometry;
    let (taps, lines) = (geometry.filter().taps(), batch * height.output);
    let rows = Reach::forward(&height);
    // For each column of the kernel: the first output that it reaches the image from, that input, and how many do.
    let mut spans = vec![(0, 0, 0); width.kernel];
    for (column, links) in Reach::forward(&width).links.iter().enumerate().rev() {
        links.iter().for_each(|link| spans[link.tap] = (column, link.at, spans[link.tap].2 + 1));
    }

    let tasks = lines.min(4 * parallelism());
    let mut partial = vec![S::T::default(); tasks * taps * channels];
    parallel_chunks(&mut partial, taps * channels, |task, sums| {
        s.vectorize(
            #[inline(always)]
            || {
                for line in even_part(lines, tasks, task) {
                    let dy = &dy[line * width.output * channels..];
                    for down in &rows.links[line % height.output] {
                        let x = &x[(line / height.output * height.input + down.at) * width.input * channels..];
                        for (tap, &(output, input, len)) in (down.tap * width.kernel..).zip(&spans) {
                            for_vectors::<S>(
                                channels,
                                #[inline(always)]
                                |channel, count| {
                                    let mut sum = s.zero();
                                    for step in 0..len {
                                        let x =
                                            s.load(&x[(input + step * width.stride) * channels + channel..][..count]);
                                        sum = s.mul_add(
                                            x,
                                            s.load(&dy[(output + step) * channels + channel..][..count]),
                                            sum,
                                        );
                                    }
                                    let total = &mut sums[tap * channels + channel..][..count];
                                    s.store(s.add(sum, s.load(total)), total);
                                },
                            );
                        }
                    }
                }
            },
        );
    });
    for (channel, dw) in dw.chunks_mut(taps).enumerate() {
        for (tap, dw) in dw.iter_mut().enumerate() {
            let parts = partial[tap * channels + channel..].iter().step_by(taps * channels);
            *dw = S::T::from_f64(parts.map(|part| part.as_f64()).sum());
        }
    }
}
