//! The transforms along one axis, and their use along both.
//!
//! They evaluate polynomials at 0, at pairs of opposite numbers, and at infinity, in that order. A pair shares the
//! sums of the even and of the odd terms. Every coefficient here is a constant once the tile is, and is folded.

#![allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps a line in registers")]

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use mxrs_base::number::Number;

use crate::conv::tile::{Side, Tile};
use crate::simd::{PortableF64, Simd, unrolled};

/// Room for a patch's side. Each transform reads and writes only the start.
type Line<S> = [<S as Simd>::V; 8];

/// For four, six and eight points: the positive number of each pair, and its square.
const PAIRS: [&[(f64, f64)]; 3] = [
    &[(1.0, 1.0)],
    // These round a quarter as much as the usual 1 and 2.
    &[(FRAC_1_SQRT_2, 0.5), (SQRT_2, 2.0)],
    &[(1.0, 1.0), (0.5, 0.25), (2.0, 4.0)],
];

#[inline(always)]
const fn pairs(side: Side) -> &'static [(f64, f64)] {
    PAIRS[side.points() / 2 - 2]
}

/// The numbers of the transforms with one count of points. They are a table so that the compiler need not work them out
/// again in each of the thousands of lines that it unrolls.
struct Coefficients {
    /// The polynomial in x², lowest term first, that is zero at every pair but one. The last is zero at all of them.
    zeros: [[f64; 4]; 4],
    /// The reciprocal of what interpolation divides the value at each pair by. The last is for that at zero.
    scales: [f64; 4],
}

/// The place of the last in [`Coefficients`].
const NO_PAIR: usize = 3;

impl Coefficients {
    const fn new(pairs: &[(f64, f64)]) -> Self {
        let (mut zeros, mut scales, mut skipped) = ([[1.0, 0.0, 0.0, 0.0]; 4], [0.0; 4], 0);
        while skipped <= NO_PAIR {
            let mut pair = 0;
            while pair < pairs.len() {
                let ([a, b, c, d], root) = (zeros[skipped], pairs[pair].1);
                if pair != skipped {
                    zeros[skipped] = [-root * a, a - root * b, b - root * c, c - root * d];
                }
                pair += 1;
            }
            let [a, b, c, _] = zeros[skipped];
            let square = if skipped < pairs.len() { pairs[skipped].1 } else { 0.0 };
            scales[skipped] = 1.0 / if square == 0.0 { a } else { 2.0 * square * (a + square * (b + square * c)) };
            skipped += 1;
        }
        Self { zeros, scales }
    }
}

#[inline(always)]
const fn coefficients(side: Side) -> &'static Coefficients {
    const ALL: &[Coefficients; 3] =
        &[Coefficients::new(PAIRS[0]), Coefficients::new(PAIRS[1]), Coefficients::new(PAIRS[2])];
    &ALL[side.points() / 2 - 2]
}

#[inline(always)]
fn times<S: Simd>(s: S, factor: f64, x: S::V) -> S::V {
    if factor == 1.0 { x } else { s.mul(s.splat(S::T::from_f64(factor)), x) }
}

/// `x + factor * y`
#[inline(always)]
fn plus<S: Simd>(s: S, x: S::V, factor: f64, y: S::V) -> S::V {
    match factor {
        1.0 => s.add(x, y),
        -1.0 => s.sub(x, y),
        _ => s.mul_add(s.splat(S::T::from_f64(factor)), y, x),
    }
}

/// Every second value from `first` on, weighted by a polynomial whose highest coefficient, of `degree`, is one.
#[inline(always)]
fn weighted<S: Simd>(s: S, line: &Line<S>, first: usize, (coefficients, degree): ([f64; 4], usize)) -> S::V {
    let mut sum = line[first + 2 * degree];
    for term in 0..degree {
        sum = plus(s, sum, coefficients[term], line[first + 2 * term]);
    }
    sum
}

#[inline(always)]
fn patch_to_points<S: Simd>(s: S, side: Side, patch: Line<S>) -> Line<S> {
    let (mut points, count) = (patch, pairs(side).len());
    points[0] = weighted(s, &patch, 0, (coefficients(side).zeros[NO_PAIR], count));
    points[2 * count + 1] = weighted(s, &patch, 1, (coefficients(side).zeros[NO_PAIR], count));
    for pair in 0..count {
        let (others, at) = ((coefficients(side).zeros[pair], count - 1), pairs(side)[pair].0);
        let (even, odd) = (weighted(s, &patch, 2, others), weighted(s, &patch, 1, others));
        (points[2 * pair + 1], points[2 * pair + 2]) = (plus(s, even, at, odd), plus(s, even, -at, odd));
    }
    points
}

/// The values at the points of the polynomial with `len` coefficients, `divided` as for interpolation or not.
#[inline(always)]
fn evaluate<S: Simd>(s: S, side: Side, (len, divided): (usize, bool), terms: Line<S>) -> Line<S> {
    let (mut points, count) = (terms, pairs(side).len());
    points[0] = times(s, if divided { coefficients(side).scales[NO_PAIR] } else { 1.0 }, terms[0]);
    points[2 * count + 1] = terms[len - 1];
    for pair in 0..count {
        let ((at, square), scale) = (pairs(side)[pair], if divided { coefficients(side).scales[pair] } else { 1.0 });
        let (mut sums, mut power) = ([terms[0], terms[1]], 1.0);
        for term in 2..len {
            power *= if term % 2 == 0 { square } else { 1.0 };
            sums[term % 2] = plus(s, sums[term % 2], power, terms[term]);
        }
        let even = times(s, scale, sums[0]);
        (points[2 * pair + 1], points[2 * pair + 2]) =
            (plus(s, even, at * scale, sums[1]), plus(s, even, -at * scale, sums[1]));
    }
    points
}

/// The transpose of [`evaluate`].
#[inline(always)]
fn gather<S: Simd>(s: S, side: Side, (len, divided): (usize, bool), points: Line<S>) -> Line<S> {
    let (mut terms, count) = (points, pairs(side).len());
    terms[0] = times(s, if divided { coefficients(side).scales[NO_PAIR] } else { 1.0 }, points[0]);
    terms[len - 1] = points[2 * count + 1];
    for pair in 0..count {
        let (positive, negative) = (points[2 * pair + 1], points[2 * pair + 2]);
        let (parts, (at, square)) = ([s.add(positive, negative), s.sub(positive, negative)], pairs(side)[pair]);
        let mut power = if divided { coefficients(side).scales[pair] } else { 1.0 };
        for term in 0..len {
            power *= if term % 2 == 0 && term > 0 { square } else { 1.0 };
            let (factor, part) = (if term % 2 == 0 { power } else { power * at }, parts[term % 2]);
            let is_first = pair == 0 && term != 0 && term != len - 1;
            terms[term] = if is_first { times(s, factor, part) } else { plus(s, terms[term], factor, part) };
        }
    }
    terms
}

/// The factor of each of a filter's points in one of its taps, which is the first output for a patch with a single one.
pub(super) fn points_to_tap(side: Side, tap: usize) -> [f64; 8] {
    let s = PortableF64;
    let mut line = [s.zero(); 8];
    line[tap] = s.splat(1.0);
    if side.points() > 1 {
        line = patch_to_points(s, side, line);
        // The point at infinity has a part only in the last output.
        line[side.points() - 1] = s.zero();
    }
    line.map(|factor| s.lanes(factor)[0])
}

/// What is turned into what.
pub(super) trait Way {
    /// The lengths before and after, down and across.
    const LENGTHS: [(usize, usize); 2];
    const TILE: Tile;

    fn along<S: Simd>(s: S, side: Side, line: Line<S>) -> Line<S>;
}

macro_rules! ways {
    ($($(#[$doc:meta])* $name:ident: |$s:ident, $side:ident, $line:ident| $lengths:expr, $body:expr;)*) => {$(
        $(#[$doc])*
        pub(super) struct $name<const TILE: usize>;

        impl<const TILE: usize> Way for $name<TILE> {
            const TILE: Tile = Tile::ALL[TILE];
            const LENGTHS: [(usize, usize); 2] = {
                const fn lengths($side: Side) -> (usize, usize) {
                    $lengths
                }
                [lengths(Tile::ALL[TILE].down), lengths(Tile::ALL[TILE].across)]
            };

            #[inline(always)]
            fn along<S: Simd>($s: S, $side: Side, $line: Line<S>) -> Line<S> {
                $body
            }
        }
    )*};
}

ways! {
    PatchToPoints: |s, side, line| (side.points(), side.points()), patch_to_points(s, side, line);
    TapsToPoints: |s, side, line| (side.taps, side.points()), evaluate(s, side, (side.taps, true), line);
    PointsToTile: |s, side, line| (side.points(), side.pixels), gather(s, side, (side.pixels, false), line);
    /// For the output's gradient.
    TileToPoints: |s, side, line| (side.pixels, side.points()), evaluate(s, side, (side.pixels, false), line);
    /// For the filter's gradient.
    PointsToTaps: |s, side, line| (side.points(), side.taps), gather(s, side, (side.taps, true), line);
}

/// Transforms along both axes. `load` and `store` take a position that is counted row by row, and `store` is called in
/// that order.
#[inline(always)]
pub(super) fn transform<S: Simd, W: Way>(
    s: S,
    mut load: impl FnMut(usize) -> S::V,
    mut store: impl FnMut(usize, S::V),
) {
    let (zero, Tile { down, across }, (from_width, to_width)) = (s.zero(), W::TILE, W::LENGTHS[1]);
    let columns = unrolled!(COLUMN < W::LENGTHS[1].0 => {
        let line = unrolled!(ROW < W::LENGTHS[0].0 => load(ROW * from_width + COLUMN), zero);
        if const { W::TILE.down.points() > 1 } { W::along(s, down, line) } else { line }
    }, [zero; 8]);
    unrolled!(ROW < W::LENGTHS[0].1 => {
        let line = unrolled!(COLUMN < W::LENGTHS[1].0 => columns[COLUMN][ROW], zero);
        let line = if const { W::TILE.across.points() > 1 } { W::along(s, across, line) } else { line };
        unrolled!(COLUMN < W::LENGTHS[1].1 => store(ROW * to_width + COLUMN, line[COLUMN]), ());
    }, ());
}
