//! The transforms along one axis, for tiles of `SIDE`, and their use along both.
//!
//! Tiles of two interpolate at 0, ±1 and infinity. Tiles of four do at 0, ±1/√2, ±√2 and infinity, which rounds a
//! quarter as much as the usual 0, ±1, ±2. Each function reads and writes only the start of its line.

use std::f64::consts::{FRAC_1_SQRT_2 as A, SQRT_2 as B};

use crate::cpu::number::Number;
use crate::cpu::simd::Simd;

/// Room for a patch's side.
pub(super) type Line<S> = [<S as Simd>::V; 6];

#[inline(always)]
fn times<S: Simd>(s: S, factor: f64, x: S::V) -> S::V {
    s.mul(s.splat(S::T::from_f64(factor)), x)
}

/// `x + factor * y`
#[inline(always)]
fn plus<S: Simd>(s: S, x: S::V, factor: f64, y: S::V) -> S::V {
    s.mul_add(s.splat(S::T::from_f64(factor)), y, x)
}

/// From a patch's pixels to its points.
#[inline(always)]
pub(super) fn patch_to_points<S: Simd, const SIDE: usize>(s: S, [d0, d1, d2, d3, d4, d5]: Line<S>) -> Line<S> {
    if SIDE == 2 {
        return [s.sub(d2, d0), s.add(d1, d2), s.sub(d2, d1), s.sub(d3, d1), d4, d5];
    }
    let (even_a, odd_a) = (plus(s, d4, -2.0, d2), plus(s, d3, -2.0, d1));
    let (even_b, odd_b) = (plus(s, d4, -0.5, d2), plus(s, d3, -0.5, d1));
    [
        plus(s, s.add(d0, d4), -2.5, d2),
        plus(s, even_a, A, odd_a),
        plus(s, even_a, -A, odd_a),
        plus(s, even_b, B, odd_b),
        plus(s, even_b, -B, odd_b),
        plus(s, s.add(d1, d5), -2.5, d3),
    ]
}

/// From the products at the points to a tile's pixels.
#[inline(always)]
pub(super) fn points_to_tile<S: Simd, const SIDE: usize>(s: S, [m0, m1, m2, m3, m4, m5]: Line<S>) -> Line<S> {
    let (sum_a, gap_a) = (s.add(m1, m2), s.sub(m1, m2));
    if SIDE == 2 {
        return [s.add(m0, sum_a), s.add(gap_a, m3), m2, m3, m4, m5];
    }
    let (sum_b, gap_b) = (s.add(m3, m4), s.sub(m3, m4));
    [
        s.add(m0, s.add(sum_a, sum_b)),
        plus(s, times(s, A, gap_a), B, gap_b),
        plus(s, times(s, 0.5, sum_a), 2.0, sum_b),
        plus(s, plus(s, m5, A / 2.0, gap_a), B * 2.0, gap_b),
        m4,
        m5,
    ]
}

/// The transpose of [`points_to_tile`], for a tile's gradient.
#[inline(always)]
pub(super) fn tile_to_points<S: Simd, const SIDE: usize>(s: S, [y0, y1, y2, y3, y4, y5]: Line<S>) -> Line<S> {
    if SIDE == 2 {
        return [y0, s.add(y0, y1), s.sub(y0, y1), y1, y4, y5];
    }
    let (even_a, odd_a) = (plus(s, y0, 0.5, y2), plus(s, y1, 0.5, y3));
    let (even_b, odd_b) = (plus(s, y0, 2.0, y2), plus(s, y1, 2.0, y3));
    [
        y0,
        plus(s, even_a, A, odd_a),
        plus(s, even_a, -A, odd_a),
        plus(s, even_b, B, odd_b),
        plus(s, even_b, -B, odd_b),
        y3,
    ]
}

/// From a filter's three taps to the points.
#[inline(always)]
pub(super) fn taps_to_points<S: Simd, const SIDE: usize>(s: S, [g0, g1, g2, _, g4, g5]: Line<S>) -> Line<S> {
    if SIDE == 2 {
        let even = times(s, 0.5, s.add(g0, g2));
        return [times(s, -1.0, g0), plus(s, even, 0.5, g1), plus(s, even, -0.5, g1), g2, g4, g5];
    }
    let (even_a, even_b) = (times(s, -1.0 / 1.5, plus(s, g0, 0.5, g2)), times(s, 1.0 / 6.0, plus(s, g0, 2.0, g2)));
    let (odd_a, odd_b) = (-A / 1.5, B / 6.0);
    [
        g0,
        plus(s, even_a, odd_a, g1),
        plus(s, even_a, -odd_a, g1),
        plus(s, even_b, odd_b, g1),
        plus(s, even_b, -odd_b, g1),
        g2,
    ]
}

/// The transpose of [`taps_to_points`], for a filter's gradient.
#[inline(always)]
pub(super) fn points_to_taps<S: Simd, const SIDE: usize>(s: S, [u0, u1, u2, u3, u4, u5]: Line<S>) -> Line<S> {
    let (sum_a, gap_a) = (s.add(u1, u2), s.sub(u1, u2));
    if SIDE == 2 {
        let half = times(s, 0.5, sum_a);
        return [s.sub(half, u0), times(s, 0.5, gap_a), s.add(half, u3), u3, u4, u5];
    }
    let (sum_b, gap_b) = (s.add(u3, u4), s.sub(u3, u4));
    [
        plus(s, plus(s, u0, -1.0 / 1.5, sum_a), 1.0 / 6.0, sum_b),
        plus(s, times(s, -A / 1.5, gap_a), B / 6.0, gap_b),
        plus(s, plus(s, u5, -1.0 / 3.0, sum_a), 1.0 / 3.0, sum_b),
        u3,
        u4,
        u5,
    ]
}

/// Applies `transform` down and across a square of side `from`, which gives one of side `to`.
///
/// `load` and `store` take a position in the square, counted row by row.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps a line in registers")]
pub(super) fn along_both_axes<S: Simd>(
    s: S,
    (from, to): (usize, usize),
    transform: impl Fn(S, Line<S>) -> Line<S>,
    load: impl Fn(usize) -> S::V,
    mut store: impl FnMut(usize, S::V),
) {
    let mut rows = [[s.zero(); 6]; 6];
    for column in 0..from {
        let mut line = [s.zero(); 6];
        for row in 0..from {
            line[row] = load(row * from + column);
        }
        let line = transform(s, line);
        for row in 0..to {
            rows[row][column] = line[row];
        }
    }
    for row in 0..to {
        let line = transform(s, rows[row]);
        for column in 0..to {
            store(row * to + column, line[column]);
        }
    }
}
