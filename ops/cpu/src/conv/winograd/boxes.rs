//! Where tiles and patches lie in a batch of images, and in scratch memory.

use std::ops::Range;

use mxrs_base::geometry::Geometry;

use crate::conv::geometry::End;
use crate::conv::tile::{Tile, tiles_along};
use crate::matmul::Upcoming;

/// The tiles that cover a batch of target images, numbered image by image and row by row.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub(super) tile: Tile,
    pub(super) batch: usize,
    down: usize,
    across: usize,
    /// From one of a tile's rows to the next in the image, and likewise for its columns.
    pub(super) spacing: (usize, usize),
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
    pub(super) fn new(tile: Tile, geometry: &Geometry, target: &End) -> Self {
        let (batch, spacing) = (geometry.batch, (geometry.height.dilate, geometry.width.dilate));
        let down = tiles_along(target.height, spacing.0, tile.down.pixels);
        let across = tiles_along(target.width, spacing.1, tile.across.pixels);
        Self { tile, batch, down, across, spacing, count: batch * down * across }
    }
}

/// The first pixel of a tile along an axis.
#[inline(always)]
fn start(tile: usize, spacing: usize, pixels: usize) -> usize {
    if spacing == 1 { tile * pixels } else { tile / spacing * spacing * pixels + tile % spacing }
}

impl Boxes {
    /// The image, and the row and column in the grid, of a tile.
    #[inline(always)]
    pub(super) fn corner(&self, tile: usize) -> [usize; 3] {
        let Grid { down, across, .. } = self.grid;
        [tile / (down * across), tile / across % down, tile % across]
    }

    /// The first row and column of a tile's box.
    #[inline(always)]
    pub(super) fn origin(&self, [_, row, column]: [usize; 3]) -> (isize, isize) {
        let (Tile { down, across }, spacing) = (self.grid.tile, self.grid.spacing);
        (
            start(row, spacing.0, down.pixels) as isize + self.shift.0,
            start(column, spacing.1, across.pixels) as isize + self.shift.1,
        )
    }

    /// Whether all the rows of a tile lie in the image, and whether all its columns do.
    pub(super) fn is_whole(&self, tile: usize) -> [bool; 2] {
        let ([_, row, column], Tile { down, across }) = (self.corner(tile), self.grid.tile);
        let last = |tile: usize, spacing: usize, pixels: usize| start(tile, spacing, pixels) + (pixels - 1) * spacing;
        let spacing = self.grid.spacing;
        [last(row, spacing.0, down.pixels) < self.end.height, last(column, spacing.1, across.pixels) < self.end.width]
    }

    /// The [`corner`](Self::corner) of each tile.
    #[inline(always)]
    pub(super) fn corners(&self, tiles: Range<usize>) -> impl Iterator<Item = [usize; 3]> + use<> {
        let Grid { down, across, .. } = self.grid;
        let next = move |&[image, row, column]: &[usize; 3]| match (row + 1 < down, column + 1 < across) {
            (_, true) => Some([image, row, column + 1]),
            (true, false) => Some([image, row + 1, 0]),
            (false, false) => Some([image + 1, 0, 0]),
        };
        std::iter::successors(Some(self.corner(tiles.start)), next).take(tiles.len())
    }

    /// Calls `body` with the number of each pixel of a tile's box of this size, and its offset unless it lies outside.
    #[inline(always)]
    pub(super) fn for_pixels(
        &self,
        corner @ [image, ..]: [usize; 3],
        (rows, columns): (usize, usize),
        mut body: impl FnMut(usize, Option<usize>),
    ) {
        let End { height, width, pitches, .. } = self.end;
        let ((top, left), (down, across)) = (self.origin(corner), self.grid.spacing);
        for row in 0..rows {
            for column in 0..columns {
                let (y, x) = ((row * down).wrapping_add_signed(top), (column * across).wrapping_add_signed(left));
                body(row * columns + column, (y < height && x < width).then(|| pitches.at(image, y, x)));
            }
        }
    }

    /// The rows of an array of `len` elements that some tiles' boxes of `rows` lie in, less those of the tile before.
    pub(super) fn upcoming<T>(&self, (array, len): (*const T, usize), tiles: Range<usize>, rows: usize) -> Upcoming {
        let (Grid { down, across, .. }, End { height, pitches, .. }) = (self.grid, self.end);
        let end_of = |tile: usize| {
            let spacing = self.grid.spacing.0;
            let bottom = (tile / across % down / spacing * self.grid.tile.down.pixels + rows) * spacing;
            let bottom = bottom.saturating_add_signed(self.shift.0);
            pitches.at(tile / (down * across), bottom.min(height), 0)
        };
        Upcoming::of(array, len, end_of(tiles.start.saturating_sub(1))..end_of(tiles.end.saturating_sub(1)))
    }
}
