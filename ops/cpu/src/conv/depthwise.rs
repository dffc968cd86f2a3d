//! Convolution with one filter for each channel, vectorised across channels, which come last. It adds no residual.

use mxrs_base::epilogue::{Clamp, Gating};
use mxrs_base::geometry::{Direction, Geometry};

use super::Operands;
use crate::activation::gate;
use crate::norm::Normalised;
use crate::simd::Simd;
use crate::window::{Fold, Lanes, Link, Part, Pixel, Windows};

/// `NORMALISED` says whether there is a prologue.
#[derive(Clone, Copy)]
struct Taps<'a, T, const NORMALISED: bool> {
    packed: &'a [T],
    kernel_width: usize,
    channels: usize,
    prologue: Option<Normalised<'a, T>>,
    bias: Option<&'a [T]>,
    clamp: Clamp<T>,
    gating: Option<Gating>,
}

impl<S: Simd, const NORMALISED: bool> Fold<S> for Taps<'_, S::T, NORMALISED> {
    const GOES_BACKWARD: bool = !NORMALISED;
    const IS_WEIGHTED_SUM: bool = !NORMALISED;

    #[inline(always)]
    fn start(&self, s: S, lanes: Lanes) -> S::V {
        match self.bias {
            Some(bias) => s.load(&bias[lanes.channel..][..lanes.count]),
            None => s.zero(),
        }
    }

    #[inline(always)]
    fn read(&self, s: S, value: S::V, lanes: Lanes) -> S::V {
        match &self.prologue {
            Some(prologue) if NORMALISED => prologue.lanes(s, lanes.channel, lanes.count).apply(s, value),
            _ => value,
        }
    }

    #[inline(always)]
    fn weight(&self, s: S, (down, across): (Link, Link), lanes: Lanes) -> S::V {
        let at = (down.tap * self.kernel_width + across.tap) * self.channels + lanes.channel;
        s.load(&self.packed[at..at + lanes.count])
    }

    #[inline(always)]
    fn row_of_weights<const KERNEL: usize>(&self, s: S, down: Link, lanes: Lanes) -> [S::V; KERNEL] {
        let first = down.tap * KERNEL * self.channels + lanes.channel;
        let (row, mut weights) =
            (&self.packed[first..first + (KERNEL - 1) * self.channels + lanes.count], [s.zero(); KERNEL]);
        for (tap, weight) in weights.iter_mut().enumerate() {
            // SAFETY: the row reaches to the end of the last tap's lanes.
            *weight = s.load(unsafe { row.get_unchecked(tap * self.channels..tap * self.channels + lanes.count) });
        }
        weights
    }

    #[inline(always)]
    fn step(&self, s: S, sum: S::V, value: S::V, weight: S::V) -> S::V {
        s.mul_add(value, weight, sum)
    }

    #[inline(always)]
    fn finish(&self, s: S, sum: S::V, _: Pixel, _: Lanes) -> S::V {
        s.clamp(sum, s.splat_clamp(self.clamp))
    }

    fn finish_part(&self, s: S, Part { values, channels: own }: &Part<'_, S::T>, pixels: usize) {
        let Some(gating) = self.gating else { return };
        let (runs, len) = if own.len() == self.channels { (1, pixels * own.len()) } else { (pixels, own.len()) };
        for run in 0..runs {
            // SAFETY: no other thread uses a part.
            gate(s, gating, None, unsafe { values.slice(run * self.channels + own.start, len) });
        }
    }
}

pub(super) fn convolve<S: Simd>(
    s: S,
    geometry: &Geometry,
    direction: Direction,
    packed: &[S::T],
    Operands { source, bias, epilogue, .. }: Operands<'_, S::T>,
    target: &mut [S::T],
) {
    assert!(epilogue.residual.is_none() && !epilogue.in_place);
    let Geometry { height, width, channels, .. } = *geometry;
    let (windows, kernel_width) = (Windows { height, width, channels, direction }, width.kernel);
    let (prologue, clamp, gating) = (source.prologue, epilogue.bounds(), epilogue.gating);
    match prologue {
        None => windows.gather(
            s,
            &Taps::<_, false> { packed, kernel_width, channels, prologue, bias, clamp, gating },
            source.values,
            target,
        ),
        Some(_) => windows.gather(
            s,
            &Taps::<_, true> { packed, kernel_width, channels, prologue, bias, clamp, gating },
            source.values,
            target,
        ),
    }
}
