//! What the kernels for windows are given.

use std::ops::Range;

use mxrs_base::geometry::{Axis, Direction};

use super::axis::Link;
use crate::memory::Disjoint;
use crate::simd::Simd;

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
}

/// How the values in a window become one.
pub(crate) trait Fold<S: Simd>: Copy + Sync {
    /// Whether a weight depends on the taps alone, and not on where they fall.
    const BY_TAP: bool = true;
    /// Whether it is ever used from the outputs to the inputs. This keeps unused kernels out of the build.
    const GOES_BACKWARD: bool = false;
    /// Whether it sums the source's own values by tap, so that zeros can stand for padding.
    const IS_WEIGHTED_SUM: bool = false;

    fn start(&self, s: S, lanes: Lanes) -> S::V;
    fn step(&self, s: S, folded: S::V, value: S::V, weight: S::V) -> S::V;
    fn finish(&self, s: S, folded: S::V, pixel: Pixel, lanes: Lanes) -> S::V;

    /// Has so many `pixels` of the target once they are whole, and still in the cache.
    #[inline(always)]
    fn finish_part(&self, _s: S, _part: &Part<'_, S::T>, _pixels: usize) {}

    /// What a value of the source counts as.
    #[inline(always)]
    fn read(&self, _s: S, value: S::V, _lanes: Lanes) -> S::V {
        value
    }

    #[inline(always)]
    fn weight(&self, s: S, _links: (Link, Link), _lanes: Lanes) -> S::V {
        s.zero()
    }

    /// The weights of one row of a window that is `KERNEL` wide, if they are [`BY_TAP`](Self::BY_TAP).
    #[inline(always)]
    fn row_of_weights<const KERNEL: usize>(&self, s: S, _down: Link, _lanes: Lanes) -> [S::V; KERNEL] {
        [s.zero(); KERNEL]
    }

    /// A value that changes nothing.
    #[inline(always)]
    fn padding(&self, s: S) -> S::V {
        s.zero()
    }
}

/// A window's way over images.
#[derive(Clone, Copy)]
pub(crate) struct Windows {
    pub(crate) height: Axis,
    pub(crate) width: Axis,
    pub(crate) channels: usize,
    pub(crate) direction: Direction,
}

/// One row of the target, and what it reads.
pub(super) struct Line<'a, T> {
    /// From the first pixel of the source's image on.
    pub(super) source: &'a [T],
    pub(super) down: &'a [Link],
    pub(super) row: usize,
}

/// Some channels of some rows of the target, which no other thread uses.
pub(crate) struct Part<'a, T> {
    /// From the first row's first pixel on.
    pub(crate) values: Disjoint<'a, T>,
    pub(crate) channels: Range<usize>,
}

/// Fills some rows.
pub(super) type Kernel<S, F> = fn(S, &Windows, &F, &[Line<'_, <S as Simd>::T>], &Part<'_, <S as Simd>::T>);
