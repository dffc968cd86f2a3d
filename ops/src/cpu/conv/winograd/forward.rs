//! The forward pass, and the backward-data pass, which is one with the filter turned round.

use std::ops::Range;

use mxrs_engine::parallelism;
use mxrs_storage::Context;

use super::tiles::{Grid, OUTSIDE, Planes, Squares};
use super::transforms::{along_both_axes, patch_to_points, points_to_tile};
use super::{BLOCK_TILES, Tile, with_side};
use crate::cpu::conv::{Direction, Geometry, Method, Operands};
use crate::cpu::matmul::{Finish, Product, Row, Run, Start, Upcoming, multiply};
use crate::cpu::memory::{Disjoint, even_part, parallel_with_scratch};
use crate::cpu::simd::{Simd, for_vectors};
use crate::error::Result;

/// What a block's patches and products should take together, if its weights are small enough to be cached beside them.
const SCRATCH_BYTES: usize = 320 << 10;
const FEWEST_TILES: usize = 12;

pub(in crate::cpu::conv) fn convolve<S: Simd>(
    s: S,
    context: Context,
    geometry: &Geometry,
    (direction, tile): (Direction, Tile),
    packed: &[S::T],
    operands: Operands<'_, S::T>,
    target: &mut [S::T],
) -> Result<()> {
    let ((from, to), filter) = (geometry.ends(direction), Method::Winograd(tile).packed_filter(&geometry.filter()));
    let grid = Grid::new(tile.side(), geometry.batch, &to);
    let shift = |pad: usize| if direction == Direction::Forward { -(pad as isize) } else { pad as isize - 2 };
    let patches = Squares { grid, end: from, shift: (shift(geometry.height.pad), shift(geometry.width.pad)) };
    let (tiles, panels) = (Squares { grid, end: to, shift: (0, 0) }, filter.panel_count::<S>(direction));

    let tile_bytes = tile.points() * (from.channels + S::PANEL) * size_of::<S::T>();
    let most = if size_of_val(packed) <= 2 * SCRATCH_BYTES {
        (SCRATCH_BYTES / tile_bytes).max(18)
    } else {
        BLOCK_TILES * 36 / tile.points()
    };
    let threads = parallelism();
    let enough = |&blocks: &usize| {
        blocks * panels >= 8 * threads
            || (blocks * panels).is_multiple_of(threads)
            || grid.count / (blocks + 1) < FEWEST_TILES
    };
    let blocks = (grid.count.div_ceil(most)..).find(enough).unwrap_or(1);
    let block_len = grid.count.div_ceil(blocks);
    let points = Planes::new(block_len, from.channels.next_multiple_of(S::LANES));
    let products = Planes::new(block_len, S::PANEL);
    let rows: Vec<_> = (0..block_len).map(|row| Row { a: row * points.pitch, c: row * products.pitch }).collect();
    let (scratch, target) = ([points, products].map(|planes| tile.points() * planes.stride), Disjoint::new(target));

    // Panels vary fastest, so a thread's next task usually finds its patches already transformed.
    parallel_with_scratch(context, blocks * panels, scratch, |ready: &mut Option<usize>, [a, c], task| {
        let (block, panel) =
            (even_part(grid.count, blocks, task / panels), filter.panel::<S>(direction, task % panels));
        if ready.replace(task / panels) != Some(task / panels) {
            transform_patches(s, tile, &patches, (operands.source, block.clone(), &(0..from.channels)), (a, points));
        }
        let source = (operands.source.as_ptr(), operands.source.len());
        let written = operands.finish.residual.map_or(target.as_ptr().cast_const(), <[_]>::as_ptr);
        let upcoming = [
            patches.upcoming(source, block.end..block.end + block.len(), tile.side() + 2).part(panels, task % panels),
            if panels == 1 {
                tiles.upcoming((written, target.len()), block.clone(), tile.side())
            } else {
                Upcoming::default()
            },
        ];
        for point in 0..tile.points() {
            let product = Product {
                a: &a[point * points.stride..],
                rows: &rows[..block.len()],
                runs: &[Run { a: 0, len: from.channels }],
                step: 1,
                b: &packed[panel.offset + point * from.channels * panel.width..],
                columns: panel.width,
                c: Disjoint::new(&mut c[point * products.stride..]),
                start: Start::Zero,
                finish: Finish::default(),
                upcoming: upcoming.map(|all| all.part(tile.points(), point)),
            };
            // SAFETY: the products are this thread's scratch memory.
            unsafe { multiply(s, &product) };
        }
        let output =
            Output { tiles: &tiles, block, channels: panel.first..panel.first + panel.columns, operands, target };
        // SAFETY: no other task has this block and this panel.
        with_side!(tile, SIDE => s.vectorize(#[inline(always)] || unsafe { output.write::<S, SIDE>(s, c, products) }));
    })
}

#[inline(never)]
pub(super) fn transform_patches<S: Simd>(
    s: S,
    tile: Tile,
    patches: &Squares,
    source: (&[S::T], Range<usize>, &Range<usize>),
    scratch: (&mut [S::T], Planes),
) {
    with_side!(tile, SIDE => s.vectorize(#[inline(always)] || {
        patches.transform(s, (SIDE + 2, SIDE + 2), #[inline(always)] |s, line| patch_to_points::<S, SIDE>(s, line), source, scratch)
    }));
}

/// Some channels of a block of the target's tiles.
struct Output<'a, T> {
    tiles: &'a Squares,
    block: Range<usize>,
    channels: Range<usize>,
    operands: Operands<'a, T>,
    target: Disjoint<'a, T>,
}

impl<T: crate::cpu::number::Float> Output<'_, T> {
    /// # Safety
    /// No other thread may use these channels of these tiles.
    #[inline(always)]
    unsafe fn write<S: Simd<T = T>, const SIDE: usize>(&self, s: S, products: &[T], planes: Planes) {
        let Operands { bias, finish: Finish { residual, clamp }, .. } = self.operands;
        let (low, high) = clamp.unwrap_or((T::neg_infinity(), T::infinity()));
        let (low, high, target) = (s.splat(low), s.splat(high), self.target);
        for (row, tile) in self.block.clone().enumerate() {
            let offsets = self.tiles.offsets(tile, SIDE);
            for_vectors::<S>(
                self.channels.len(),
                #[inline(always)]
                |column, count| {
                    let (products, channel) = (&products[row * planes.pitch + column..], self.channels.start + column);
                    let bias = match bias {
                        Some(bias) => s.load(&bias[channel..channel + count]),
                        None => s.zero(),
                    };
                    along_both_axes(
                        s,
                        (SIDE + 2, SIDE),
                        #[inline(always)]
                        |s, line| points_to_tile::<S, SIDE>(s, line),
                        #[inline(always)]
                        |point| s.load(&products[point * planes.stride..point * planes.stride + S::LANES]),
                        #[inline(always)]
                        |pixel, sum| {
                            if offsets[pixel] != OUTSIDE {
                                let (at, mut sum) = (offsets[pixel] + channel, s.add(sum, bias));
                                if let Some(residual) = residual {
                                    sum = s.add(sum, s.load(&residual[at..at + count]));
                                }
                                // SAFETY: the caller's promise.
                                s.store(s.clamp(sum, low, high), unsafe { target.slice(at, count) });
                            }
                        },
                    );
                },
            );
        }
    }
}
