//! Where tiles and patches lie in a batch of images, and their way into scratch memory.

use std::ops::Range;

use super::transforms::{Line, along_both_axes};
use crate::cpu::conv::geometry::End;
use crate::cpu::matmul::Upcoming;
use crate::cpu::simd::{Simd, for_vectors};

/// In place of the offset of a pixel that lies outside its image.
pub(super) const OUTSIDE: usize = usize::MAX;

/// The tiles that cover a batch of target images, numbered image by image and row by row.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    side: usize,
    down: usize,
    across: usize,
    pub(super) count: usize,
}

/// Squares of one size in images at either end of the convolution, one for each tile.
#[derive(Clone, Copy)]
pub(super) struct Squares {
    pub(super) grid: Grid,
    pub(super) end: End,
    /// From a tile's corner to its square's.
    pub(super) shift: (isize, isize),
}

/// Transformed squares in scratch memory, by point, tile and channel.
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
}

impl Grid {
    pub(super) fn new(side: usize, batch: usize, target: &End) -> Self {
        let (down, across) = (target.height.div_ceil(side), target.width.div_ceil(side));
        Self { side, down, across, count: batch * down * across }
    }
}

impl Squares {
    /// The offset of each pixel of a tile's square of `len`, row by row.
    #[inline(always)]
    pub(super) fn offsets(&self, tile: usize, len: usize) -> [usize; 36] {
        let (Grid { side, down, across, .. }, End { height, width, channels, .. }) = (self.grid, self.end);
        let (image, top, left) = (tile / (down * across), tile / across % down * side, tile % across * side);
        let mut offsets = [OUTSIDE; 36];
        for (row, offsets) in offsets.chunks_exact_mut(len).take(len).enumerate() {
            for (column, offset) in offsets.iter_mut().enumerate() {
                let (y, x) =
                    ((top + row).wrapping_add_signed(self.shift.0), (left + column).wrapping_add_signed(self.shift.1));
                if y < height && x < width {
                    *offset = ((image * height + y) * width + x) * channels;
                }
            }
        }
        offsets
    }

    /// The rows of an array of `len` elements that some tiles' squares of `side` lie in, less those of the tile before.
    pub(super) fn upcoming<T>(&self, (array, len): (*const T, usize), tiles: Range<usize>, side: usize) -> Upcoming {
        let (Grid { down, across, .. }, End { height, width, channels, .. }) = (self.grid, self.end);
        let end_of = |tile: usize| {
            let bottom = (tile / across % down * self.grid.side + side).saturating_add_signed(self.shift.0);
            (tile / (down * across) * height + bottom.min(height)) * width * channels
        };
        Upcoming::of(array, len, end_of(tiles.start.saturating_sub(1))..end_of(tiles.end.saturating_sub(1)))
    }

    /// Transforms some channels of some tiles' squares of side `from` into planes. Spare lanes get zeros.
    #[inline(always)]
    pub(super) fn transform<S: Simd>(
        &self,
        s: S,
        (from, to): (usize, usize),
        transform: impl Fn(S, Line<S>) -> Line<S> + Copy,
        (images, tiles, channels): (&[S::T], Range<usize>, &Range<usize>),
        (scratch, planes): (&mut [S::T], Planes),
    ) {
        for (row, tile) in tiles.enumerate() {
            let offsets = self.offsets(tile, from);
            for_vectors::<S>(
                channels.len(),
                #[inline(always)]
                |channel, count| {
                    let (images, scratch) =
                        (&images[channels.start + channel..], &mut scratch[row * planes.pitch + channel..]);
                    along_both_axes(
                        s,
                        (from, to),
                        transform,
                        #[inline(always)]
                        |pixel| match images.get(offsets[pixel]..offsets[pixel].wrapping_add(count)) {
                            Some(values) => s.load(values),
                            None => s.zero(),
                        },
                        #[inline(always)]
                        |point, vector| {
                            s.store(vector, &mut scratch[point * planes.stride..point * planes.stride + S::LANES])
                        },
                    );
                },
            );
        }
    }
}
