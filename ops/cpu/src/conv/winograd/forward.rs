//! The forward pass, and the backward-data pass, which is one with the filter turned round.

use std::ops::Range;
use std::slice::from_raw_parts;
use std::sync::Mutex;

use mxrs_base::Result;
use mxrs_base::geometry::{Axis, Direction, Geometry};
use mxrs_engine::fork::lock;
use mxrs_engine::parallelism;
use mxrs_storage::Context;

use super::boxes::{Boxes, Grid, Planes};
use super::filter::transform_taps;
use super::outliers::{MOST_IN_OUTPUTS, is_spoiled};
use super::patches::transform_patches;
use super::redo::redo;
use super::transforms::{PointsToTile, transform};
use crate::conv::geometry::Traversal;
use crate::conv::tile::{Tile, Transform, with_tile};
use crate::conv::{Method, Operands};
use crate::machine::cache_bytes;
use crate::matmul::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, Upcoming, multiply};
use crate::memory::{Disjoint, even_part, parallel_with_scratch};
use crate::simd::{Simd, for_vectors};

const FEWEST_TILES: usize = 12;
/// The channels of a filter that are transformed in passing at a time. Large blocks take twice as many.
const PASSING_CHANNELS: usize = 32;

/// How many blocks to cut the tiles into.
fn block_count(tiles: usize, most: usize, panels: usize) -> usize {
    let threads = parallelism();
    let enough = |&blocks: &usize| {
        blocks * panels >= 8 * threads
            || (blocks * panels).is_multiple_of(threads)
            || tiles / (blocks + 1) < if blocks * panels < threads { 4 } else { FEWEST_TILES }
    };
    (tiles.div_ceil(most)..).find(enough).unwrap_or(1)
}

pub(in crate::conv) fn convolve<S: Simd>(
    s: S,
    context: Context,
    geometry: &Geometry,
    (direction, tile, when): (Direction, Tile, Transform),
    packed: &[S::T],
    operands: Operands<'_, S::T>,
    target: &mut [S::T],
) -> Result<()> {
    let (from, to) = geometry.ends(direction);
    let filter = Method::Winograd(tile, when).packed_filter(&geometry.filter());
    let grid = Grid::new(tile, geometry, &to);
    let shift =
        |axis: Axis| if direction == Direction::Forward { axis.offset(0) } else { -axis.offset(axis.kernel - 1) };
    let patches = Boxes { grid, end: from, shift: (shift(geometry.height), shift(geometry.width)) };
    let (tiles, panels) = (Boxes { grid, end: to, shift: (0, 0) }, filter.panel_count::<S>(direction));

    // Weights that fit in the cache stay there, if the blocks leave them room.
    let (in_passing, widest) = (when == Transform::InPassing, filter.panel::<S>(direction, 0).width);
    let tile_bytes = tile.points() * (from.channels + widest) * size_of::<S::T>();
    let most = if !in_passing && size_of_val(packed) <= cache_bytes() * 5 / 8 {
        (cache_bytes() / 4 / tile_bytes / 6 * 6).max(24)
    } else {
        tile.most_in_block()
    };
    let blocks = block_count(grid.count, most, panels);
    let block_len = grid.count.div_ceil(blocks);

    let part_len =
        if in_passing { (PASSING_CHANNELS * block_len.div_ceil(48).min(2)).min(from.channels) } else { from.channels };
    let parts = || (0..from.channels).step_by(part_len).map(|first| first..from.channels.min(first + part_len));
    let points = Planes::new(block_len, part_len.next_multiple_of(S::LANES));
    let [products, weights] = [block_len, part_len].map(|rows| Planes::new(rows, widest));
    let part_points = tile.points() * points.stride;
    let scratch = [
        parts().count() * part_points,
        usize::from(in_passing) * tile.points() * weights.stride,
        tile.points() * products.stride,
        block_len * S::LANES,
    ];
    let rows =
        [block_len - 1, block_len].map(|count| Rows::evenly_spaced(count, Row { a: points.pitch, c: products.pitch }));
    let (target, all_spoiled) = (Disjoint::new(target), Mutex::new(Vec::new()));

    // Panels vary fastest, so a thread's next task usually finds its patches already transformed.
    parallel_with_scratch(context, blocks * panels, scratch, |ready: &mut Ready, [a, b, c, margins], task| {
        let (block, panel) =
            (even_part(grid.count, blocks, task / panels), filter.panel::<S>(direction, task % panels));
        let fresh = ready.block.replace(task / panels) != Some(task / panels);
        if fresh {
            margins.fill(S::T::default());
        }
        let source = (operands.source.values.as_ptr(), operands.source.values.len());
        let written = operands.epilogue.residual.map_or(target.as_ptr().cast_const(), <[_]>::as_ptr);
        let mut upcoming = [
            patches
                .upcoming(source, block.end..block.end + block.len(), tile.down.points())
                .part(panels, task % panels),
            if panels == 1 {
                tiles.upcoming((written, target.len()), block.clone(), tile.down.pixels)
            } else {
                Upcoming::default()
            },
        ];
        for (index, part) in parts().enumerate() {
            if fresh {
                let (boxes, scratch) =
                    ((operands.source, block.clone(), &part), (&mut a[index * part_points..], points));
                transform_patches(s, &patches, boxes, scratch, (margins, MOST_IN_OUTPUTS));
            }
            let (b, b_stride) = if in_passing {
                let taps = panel.offset + part.start * tile.taps() * panel.width
                    ..panel.offset + part.end * tile.taps() * panel.width;
                // SAFETY: this is the thread's scratch memory.
                unsafe {
                    transform_taps(s, tile, (&packed[taps.clone()], panel.width), (Disjoint::new(b), weights.stride))
                };
                let next_points = (index + 1) * part_points..(index + 2) * part_points;
                upcoming = [
                    Upcoming::of(packed.as_ptr(), packed.len(), taps.end..taps.end + taps.len()),
                    Upcoming::of(a.as_ptr(), if fresh { 0 } else { a.len() }, next_points),
                ];
                (&*b, weights.stride)
            } else {
                (&packed[panel.offset..], part.len() * panel.width)
            };
            let product = Product {
                a: &a[index * part_points..],
                rows: &rows[usize::from(block.len() == block_len)],
                runs: &[Run { a: 0, len: part.len() }],
                step: 1,
                b,
                b_is_cached: in_passing,
                columns: panel.width,
                c: Disjoint::new(c),
                start: if index == 0 { Start::Zero } else { Start::Resume },
                epilogue: BoundEpilogue::default(),
                upcoming,
                repeat: Repeat { count: tile.points(), a: points.stride, b: b_stride, c: products.stride },
            };
            // SAFETY: the products are this thread's scratch memory.
            unsafe { multiply(s, &product) };
        }
        if fresh {
            let judge = |(index, margins)| {
                is_spoiled(s, (&patches, &tiles), (operands.source, margins), (index, MOST_IN_OUTPUTS))
            };
            ready.spoiled.clear();
            ready.spoiled.extend(block.clone().zip(margins.chunks(S::LANES)).map(judge));
        }
        if task % panels == 0 && ready.spoiled.contains(&true) {
            lock(&all_spoiled).extend(block.clone().filter(|index| ready.spoiled[index - block.start]));
        }
        let channels = panel.first..panel.first + panel.columns;
        let output = Output { tiles: &tiles, block, spoiled: &ready.spoiled, channels, operands, target };
        // SAFETY: no other task has this block and this panel.
        with_tile!(tile, TILE => s.vectorize(#[inline(always)] || unsafe { output.write::<S, TILE>(s, c, products) }));
    })?;
    match &lock(&all_spoiled)[..] {
        [] => Ok(()),
        spoiled => redo(s, context, (&patches, &tiles, spoiled), (packed, when), operands, target),
    }
}

/// The block whose patches a thread has transformed, and whether each of its tiles is left to the direct way.
#[derive(Default)]
struct Ready {
    block: Option<usize>,
    spoiled: Vec<bool>,
}

/// Some channels of a block of the target's tiles.
struct Output<'a, T> {
    tiles: &'a Boxes,
    block: Range<usize>,
    spoiled: &'a [bool],
    channels: Range<usize>,
    operands: Operands<'a, T>,
    target: Disjoint<'a, T>,
}

impl<T: mxrs_base::number::Float> Output<'_, T> {
    /// # Safety
    /// No other thread may use these channels of these tiles.
    #[inline(always)]
    unsafe fn write<S: Simd<T = T>, const TILE: usize>(&self, s: S, products: &[T], planes: Planes) {
        let Operands { bias, epilogue: BoundEpilogue { residual, in_place, .. }, .. } = self.operands;
        let (clamp, target) = (s.splat_clamp(self.operands.epilogue.bounds()), self.target);
        let size = [Tile::ALL[TILE].points(), self.block.len(), self.channels.len().next_multiple_of(S::LANES)];
        assert!(planes.fit(products.len(), size));
        let mut offsets = [None; 16];
        for (row, corner) in self.tiles.corners(self.block.clone()).enumerate() {
            if self.spoiled[row] {
                continue;
            }
            self.tiles.for_pixels(
                corner,
                (Tile::ALL[TILE].down.pixels, Tile::ALL[TILE].across.pixels),
                #[inline(always)]
                |pixel, offset| offsets[pixel] = offset,
            );
            for_vectors::<S>(
                self.channels.len(),
                #[inline(always)]
                |column, count| {
                    let (products, channel) =
                        (products[row * planes.pitch + column..].as_ptr(), self.channels.start + column);
                    let bias = match bias {
                        Some(bias) => s.load(&bias[channel..channel + count]),
                        None => s.zero(),
                    };
                    transform::<S, PointsToTile<TILE>>(
                        s,
                        #[inline(always)]
                        // SAFETY: the assertion.
                        |point| s.load(unsafe { from_raw_parts(products.add(point * planes.stride), S::LANES) }),
                        #[inline(always)]
                        |pixel, sum| {
                            if let Some(offset) = offsets[pixel] {
                                let (at, mut sum) = (offset + channel, s.add(sum, bias));
                                if let Some(residual) = residual {
                                    sum = s.add(sum, s.load(&residual[at..at + count]));
                                }
                                // SAFETY: the caller's promise.
                                let place = unsafe { target.slice(at, count) };
                                if in_place {
                                    sum = s.add(sum, s.load(place));
                                }
                                s.store(s.clamp(sum, clamp), place);
                            }
                        },
                    );
                },
            );
        }
    }
}
