//! Convolution with one filter for each channel, vectorised across channels, which come last.

use super::Operands;
use super::geometry::{Direction, Geometry};
use crate::cpu::simd::Simd;
use crate::cpu::window::{Fold, Lanes, Link, Pixel, Windows};

/// `NORMALISED` says whether the source has a prologue.
struct Taps<'a, T, const NORMALISED: bool> {
    packed: &'a [T],
    kernel_width: usize,
    channels: usize,
    operands: Operands<'a, T>,
}

impl<S: Simd, const NORMALISED: bool> Fold<S> for Taps<'_, S::T, NORMALISED> {
    const GOES_BACKWARD: bool = !NORMALISED;

    #[inline(always)]
    fn read(&self, s: S, value: S::V, lanes: Lanes) -> S::V {
        match &self.operands.source.prologue {
            Some(prologue) if NORMALISED => prologue.lanes(s, lanes.channel, lanes.count).apply(s, value),
            _ => value,
        }
    }

    #[inline(always)]
    fn start(&self, s: S, lanes: Lanes) -> S::V {
        match self.operands.bias {
            Some(bias) => s.load(&bias[lanes.channel..][..lanes.count]),
            None => s.zero(),
        }
    }

    #[inline(always)]
    fn weight(&self, s: S, (down, across): (Link, Link), lanes: Lanes) -> S::V {
        let at = (down.tap * self.kernel_width + across.tap) * self.channels + lanes.channel;
        s.load(&self.packed[at..at + lanes.count])
    }

    #[inline(always)]
    fn step(&self, s: S, sum: S::V, value: S::V, weight: S::V) -> S::V {
        s.mul_add(value, weight, sum)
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
    let Geometry { height, width, channels, .. } = *geometry;
    let (windows, kernel_width, source) =
        (Windows { height, width, channels, direction }, width.kernel, operands.source.values);
    match operands.source.prologue {
        None => windows.gather(s, &Taps::<_, false> { packed, kernel_width, channels, operands }, source, target),
        Some(_) => windows.gather(s, &Taps::<_, true> { packed, kernel_width, channels, operands }, source, target),
    }
}
