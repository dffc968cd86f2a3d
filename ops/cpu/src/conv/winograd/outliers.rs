//! Finds the tiles in which one value dwarfs the others.
//!
//! The transforms mix all of a patch, so each output is rounded in proportion to the patch's largest value, and a NaN
//! or an infinity reaches every output. That is wrong for those whose window does not hold the value.
//!
//! Sizes are compared as energies, which are sums of squares over all channels. Every window holds one of the pixels in
//! the middle of its patch, so those give a first test that the transform makes in passing. Only a tile that fails it
//! has its windows measured.

use mxrs_base::number::Number;
use num_traits::Float;

use super::boxes::Boxes;
use crate::conv::tile::{Side, Tile};
use crate::norm::Source;
use crate::simd::{Simd, for_vectors};

/// How many times a window's energy a patch may have. Outputs are then within about 2e-5 of their own size.
pub(super) const MOST_IN_OUTPUTS: f64 = 64.0 * 64.0;
/// The same for the filter's gradient, where one tile is a small part of a long sum.
pub(super) const MOST_IN_SUMS: f64 = 1024.0 * 1024.0;

/// The middle pixel or two along one side of a patch.
#[inline(always)]
const fn middle(side: Side) -> [usize; 2] {
    [(side.points() - 1) / 2, if side.pixels > side.taps { side.points() / 2 } else { (side.points() - 1) / 2 }]
}

/// The energies of one patch, by lane.
pub(super) struct Energies<S: Simd> {
    middle: [[S::V; 2]; 2],
    /// The other pixels, in several sums that do not wait for each other.
    rest: [S::V; 3],
}

impl<S: Simd> Energies<S> {
    /// They start above zero, so that no sum is denormal.
    #[inline(always)]
    pub(super) fn new(s: S) -> Self {
        let least = s.splat(S::T::min_positive_value());
        Self { middle: [[least; 2]; 2], rest: [least; 3] }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, s: S, tile: Tile, pixel: usize, x: S::V) {
        let (row, column) = (pixel / tile.across.points(), pixel % tile.across.points());
        let ([top, bottom], [left, right]) = (middle(tile.down), middle(tile.across));
        let sum = match (top..=bottom).contains(&row) && (left..=right).contains(&column) {
            true => &mut self.middle[row - top][column - left],
            false => &mut self.rest[(row + column) % 3],
        };
        *sum = s.mul_add(x, x, *sum);
    }

    /// By how much the patch stays within `most` times each middle pixel. Every fourth lane belongs to one of them, and
    /// the margins of several sets of channels add up.
    #[inline(always)]
    pub(super) fn margins(&self, s: S, tile: Tile, most: f64) -> S::V {
        let ([top, bottom], [left, right]) = (middle(tile.down), middle(tile.across));
        let (upper, lower, far) = (self.middle[0], self.middle[bottom - top], right - left);
        let [[a, b], [c, d]] = self.middle;
        let whole = s.add(s.add(s.add(a, b), s.add(c, d)), s.add(s.add(self.rest[0], self.rest[1]), self.rest[2]));
        let (most, debt) = (s.splat(S::T::from_f64(most)), s.sub(s.zero(), whole));
        let near = halved(s, s.mul_add(upper[0], most, debt), s.mul_add(lower[0], most, debt));
        halved(s, near, halved(s, s.mul_add(upper[far], most, debt), s.mul_add(lower[far], most, debt)))
    }
}

/// The lanes of `a`, added in pairs, in the even lanes, and those of `b` in the odd ones.
#[inline(always)]
fn halved<S: Simd>(s: S, a: S::V, b: S::V) -> S::V {
    let (low, high) = s.interleave(a, b);
    s.add(low, high)
}

/// Whether the transforms would spoil any of a tile's outputs. `margins` are from its [`Energies`].
pub(super) fn is_spoiled<S: Simd>(
    s: S,
    (patches, tiles): (&Boxes, &Boxes),
    (source, margins): (Source<'_, S::T>, &[S::T]),
    (index, most): (usize, f64),
) -> bool {
    let add = |sums: [S::T; 4], lanes: &[S::T; 4]| std::array::from_fn(|at| sums[at] + lanes[at]);
    let margins = margins.as_chunks().0.iter().fold([S::T::default(); 4], add);
    let [near, right, below, far] = margins.map(|margin| margin >= S::T::default());
    if near && right && below && far {
        return false;
    }
    // Only a tile's last row and column rely on the further middle pixels, which are padding where the image ends.
    let [has_last_row, has_last_column] = tiles.is_whole(index);
    let passes =
        near && (right || !has_last_column) && (below || !has_last_row) && (far || !has_last_row || !has_last_column);
    !passes && has_dwarfed_window(s, (patches, tiles), source, index, most)
}

#[inline(never)]
fn has_dwarfed_window<S: Simd>(
    s: S,
    (patches, tiles): (&Boxes, &Boxes),
    source: Source<'_, S::T>,
    index: usize,
    most: f64,
) -> bool {
    let (Tile { down, across }, corner) = (patches.grid.tile, patches.corner(index));
    let mut energies = [0.0; Tile::MOST_POINTS];
    s.vectorize(
        #[inline(always)]
        || {
            patches.for_pixels(
                corner,
                (down.points(), across.points()),
                #[inline(always)]
                |pixel, offset| {
                    if let Some(offset) = offset {
                        energies[pixel] = energy(s, source, offset, patches.end.channels);
                    }
                },
            )
        },
    );
    let (whole, mut dwarfed) = (energies.iter().sum::<f64>(), false);
    tiles.for_pixels(corner, (down.pixels, across.pixels), |pixel, offset| {
        let rows = energies[pixel / across.pixels * across.points()..].chunks(across.points()).take(down.taps);
        let window: f64 = rows.flat_map(|row| &row[pixel % across.pixels..][..across.taps]).sum();
        // Anything dwarfs zeros. They are judged as ones, so that sparse images keep their speed.
        let window = if window == 0.0 { (patches.end.channels * down.taps * across.taps) as f64 } else { window };
        dwarfed |= offset.is_some() && whole > most * window;
    });
    dwarfed || !whole.is_finite()
}

#[inline(always)]
fn energy<S: Simd>(s: S, source: Source<'_, S::T>, offset: usize, channels: usize) -> f64 {
    let (values, mut sum) = (&source.values[offset..][..channels], s.zero());
    for_vectors::<S>(
        channels,
        #[inline(always)]
        |at, count| {
            let mut x = s.load(&values[at..at + count]);
            if let Some(prologue) = &source.prologue {
                x = prologue.lanes(s, at, count).apply(s, x);
            }
            sum = s.mul_add(x, x, sum);
        },
    );
    for _ in 0..S::LANES.ilog2() {
        sum = halved(s, sum, sum);
    }
    s.lanes(sum)[0].as_f64()
}
