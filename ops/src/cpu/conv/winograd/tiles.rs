//! Where tiles and patches lie in a batch of images, and their way into scratch memory.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use smallvec::SmallVec;

use super::transforms::{Way, transform};
use crate::cpu::conv::geometry::End;
use crate::cpu::conv::tile::Tile;
use crate::cpu::matmul::Upcoming;
use crate::cpu::norm::Source;
use crate::cpu::simd::{Simd, for_vectors};

/// The tiles that cover a batch of target images, numbered image by image and row by row.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    tile: Tile,
    batch: usize,
    down: usize,
    across: usize,
    pub(super) count: usize,
}

/// Boxes of one size in images at either end of the convolution, one for each tile.
#[derive(Clone, Copy)]
pub(super) struct Boxes {
    pub(super) grid: Grid,
    pub(super) end: End,
    /// From a tile's corner to its box's.
    pub(super) shift: (isize, isize),
}

/// Transformed boxes in scratch memory, by point, tile and channel.
#[derive(Clone, Copy)]
pub(super) struct Planes {
    /// From one tile to the next.
    pub(super) pitch: usize,
    /// From one point to the next.
    pub(super) stride: usize,
}

impl Planes {
    /// A transform touches every plane, so they are kept from sharing cache sets by an odd number of lines.
    pub(super) fn new(rows: usize, pitch: usize) -> Self {
        Self { pitch, stride: ((rows * pitch).div_ceil(16) | 1) * 16 }
    }

    /// Whether `len` elements hold `rows` rows of `columns` at each of `points`.
    pub(super) fn fit(&self, len: usize, [points, rows, columns]: [usize; 3]) -> bool {
        rows == 0 || (points - 1) * self.stride + (rows - 1) * self.pitch + columns <= len
    }
}

impl Grid {
    pub(super) fn new(tile: Tile, batch: usize, target: &End) -> Self {
        let (down, across) = (target.height.div_ceil(tile.down.pixels), target.width.div_ceil(tile.across.pixels));
        Self { tile, batch, down, across, count: batch * down * across }
    }
}

impl Boxes {
    /// The image, and the row and column in the grid, of each tile.
    #[inline(always)]
    pub(super) fn corners(&self, tiles: Range<usize>) -> impl Iterator<Item = [usize; 3]> + use<> {
        let Grid { down, across, .. } = self.grid;
        let first = [tiles.start / (down * across), tiles.start / across % down, tiles.start % across];
        let next = move |&[image, row, column]: &[usize; 3]| match (row + 1 < down, column + 1 < across) {
            (_, true) => Some([image, row, column + 1]),
            (true, false) => Some([image, row + 1, 0]),
            (false, false) => Some([image + 1, 0, 0]),
        };
        std::iter::successors(Some(first), next).take(tiles.len())
    }

    /// Calls `body` with the number of each pixel of a tile's box of this size, and its offset unless it lies outside.
    #[inline(always)]
    pub(super) fn for_pixels(
        &self,
        [image, row, column]: [usize; 3],
        (rows, columns): (usize, usize),
        mut body: impl FnMut(usize, Option<usize>),
    ) {
        let End { height, width, pitches, .. } = self.end;
        let top = (row * self.grid.tile.down.pixels).wrapping_add_signed(self.shift.0);
        let left = (column * self.grid.tile.across.pixels).wrapping_add_signed(self.shift.1);
        for row in 0..rows {
            for column in 0..columns {
                let (y, x) = (top.wrapping_add(row), left.wrapping_add(column));
                body(row * columns + column, (y < height && x < width).then(|| pitches.at(image, y, x)));
            }
        }
    }

    /// The rows of an array of `len` elements that some tiles' boxes of `rows` lie in, less those of the tile before.
    pub(super) fn upcoming<T>(&self, (array, len): (*const T, usize), tiles: Range<usize>, rows: usize) -> Upcoming {
        let (Grid { down, across, .. }, End { height, pitches, .. }) = (self.grid, self.end);
        let end_of = |tile: usize| {
            let bottom = (tile / across % down * self.grid.tile.down.pixels + rows).saturating_add_signed(self.shift.0);
            pitches.at(tile / (down * across), bottom.min(height), 0)
        };
        Upcoming::of(array, len, end_of(tiles.start.saturating_sub(1))..end_of(tiles.end.saturating_sub(1)))
    }

    /// Transforms some channels of some tiles' boxes into planes. Spare lanes get zeros.
    #[inline(always)]
    pub(super) fn transform<S: Simd, W: Way>(
        &self,
        s: S,
        (Source { values: images, prologue }, tiles, channels): (Source<'_, S::T>, Range<usize>, &Range<usize>),
        (scratch, planes): (&mut [S::T], Planes),
    ) {
        let End { height, width, pitches, .. } = self.end;
        assert!(
            pitches.at(self.grid.batch - 1, height - 1, width - 1) + channels.end <= images.len()
                && tiles.end <= self.grid.count
        );
        assert!(planes.fit(scratch.len(), [W::TILE.points(), tiles.len(), channels.len().next_multiple_of(S::LANES)]));
        let zeros = SmallVec::<[S::T; 128]>::from_elem(S::T::default(), channels.len());
        let (images, scratch) = (images[channels.start..].as_ptr(), scratch.as_mut_ptr());
        let mut pixels = [zeros.as_ptr(); Tile::MOST_POINTS];
        for (row, corner) in self.corners(tiles).enumerate() {
            self.for_pixels(
                corner,
                (W::LENGTHS[0].0, W::LENGTHS[1].0),
                #[inline(always)]
                |pixel, offset| pixels[pixel] = offset.map_or(zeros.as_ptr(), |at| images.wrapping_add(at)),
            );
            for_vectors::<S>(
                channels.len(),
                #[inline(always)]
                |channel, count| {
                    #[allow(
                        clippy::manual_map,
                        reason = "a closure that is not inlined would lose the instruction set"
                    )]
                    let lanes = match &prologue {
                        Some(prologue) => Some(prologue.lanes(s, channels.start + channel, count)),
                        None => None,
                    };
                    let mut point = scratch.wrapping_add(row * planes.pitch + channel);
                    transform::<S, W>(
                        s,
                        #[inline(always)]
                        |pixel| {
                            // SAFETY: each pixel is in the images, by the first assertion, or is the zeros.
                            let value = s.load(unsafe { from_raw_parts(pixels[pixel].add(channel), count) });
                            match &lanes {
                                Some(lanes) if pixels[pixel] != zeros.as_ptr() => lanes.apply(s, value),
                                _ => value,
                            }
                        },
                        #[inline(always)]
                        |_, vector| {
                            // SAFETY: the second assertion.
                            s.store(vector, unsafe { from_raw_parts_mut(point, S::LANES) });
                            point = point.wrapping_add(planes.stride);
                        },
                    );
                },
            );
        }
    }
}
