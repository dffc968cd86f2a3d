//! The filter's way to the points, and its gradient's way back.

use mxrs_engine::parallel_for;
use mxrs_storage::Context;

use super::forward::transform_patches;
use super::tiles::{Grid, Planes, Squares};
use super::transforms::{along_both_axes, points_to_taps, taps_to_points, tile_to_points};
use super::{BLOCK_TILES, Tile, with_side};
use crate::cpu::conv::blocks::Blocks;
use crate::cpu::conv::{Direction, Filter, Geometry, Method};
use crate::cpu::matmul::{Finish, Product, Row, Run, Start, Upcoming, multiply};
use crate::cpu::memory::{Disjoint, even_part};
use crate::cpu::simd::Simd;
use crate::error::Result;

/// The channels and the filters of a task's block of the gradient.
const BLOCK_SIDE: usize = 64;

/// From weights that are packed for the direct method.
pub(in crate::cpu::conv) fn transform_filter<S: Simd>(
    s: S,
    tile: Tile,
    (filter, direction): (&Filter, Direction),
    taps: &[S::T],
    packed: &mut [S::T],
) {
    const PART_ROWS: usize = 64;
    let (wide, reads) = (Method::Winograd(tile).packed_filter(filter), filter.group_size(direction).0);
    let (parts, packed) = (reads.div_ceil(PART_ROWS), Disjoint::new(packed));
    parallel_for(filter.panel_count::<S>(direction) * parts, |task| {
        let [from, to] = [filter, &wide].map(|filter| filter.panel::<S>(direction, task / parts));
        let (plane, rows) = (reads * from.width, even_part(reads, parts, task % parts));
        with_side!(tile, SIDE => s.vectorize(#[inline(always)] || {
            for at in (rows.start * from.width..rows.end * from.width).step_by(S::LANES) {
                along_both_axes(
                    s,
                    (3, SIDE + 2),
                    #[inline(always)]
                    |s, line| taps_to_points::<S, SIDE>(s, line),
                    #[inline(always)]
                    |tap| s.load(&taps[from.offset + tap * plane + at..][..S::LANES]),
                    #[inline(always)]
                    |point, vector| {
                        // SAFETY: each task has its own rows of its own panel.
                        s.store(s.flush(vector), unsafe { packed.slice(to.offset + point * plane + at, S::LANES) })
                    },
                );
            }
        }));
    });
}

/// At each point, sums the products of the input's patches and the output gradient's tiles.
pub(in crate::cpu::conv) fn weight_gradient<S: Simd>(
    s: S,
    context: Context,
    (geometry, tile): (&Geometry, Tile),
    [x, dy]: [&[S::T]; 2],
    dw: &mut [S::T],
) -> Result<()> {
    let (input, output) = geometry.ends(Direction::Forward);
    let grid = Grid::new(tile.side(), geometry.batch, &output);
    let patches = Squares { grid, end: input, shift: (geometry.height.offset(0), geometry.width.offset(0)) };
    let tiles = Squares { grid, end: output, shift: (0, 0) };
    let turns = grid.count.div_ceil(BLOCK_TILES + BLOCK_TILES / 4);
    let (turn_len, blocks) =
        (grid.count.div_ceil(turns), Blocks::new::<S>(geometry.filter(), BLOCK_SIDE, |_| BLOCK_SIDE, turns));

    let x_planes = Planes::new(turn_len, blocks.channels.next_multiple_of(S::LANES));
    let sum_planes = Planes::new(blocks.channels, S::PANEL);
    let panel_len = tile.points() * sum_planes.stride;
    let scratch = [x_planes, Planes::new(turn_len, S::PANEL)].map(|planes| tile.points() * planes.stride);
    let rows: Vec<_> = (0..blocks.channels).map(|channel| Row { a: channel, c: channel * S::PANEL }).collect();

    blocks.sum(s, context, [scratch[0], scratch[1], blocks.filters / S::PANEL * panel_len], dw, &|block, [a, b, c], sums| {
        let channels = block.channels.len();
        for turn in block.units.clone() {
            let part = even_part(grid.count, turns, turn);
            transform_patches(s, tile, &patches, (x, part.clone(), &block.channels), (a, x_planes));
                // Where a block has only some of the channels, most of the fetched rows would be of no use.
                let next = |squares: &Squares, all: &[S::T], side: usize, channels: usize| match squares.end.channels {
                    wide if wide > channels => Upcoming::default(),
                    _ => squares.upcoming((all.as_ptr(), all.len()), part.end..part.end + part.len(), side),
                };
                let upcoming = [next(&patches, x, tile.side() + 2, channels), next(&tiles, dy, tile.side(), block.filters.len())];
            for (panel, c) in block.panels::<S>().zip(c.chunks_mut(panel_len)) {
                let dy_planes = Planes::new(turn_len, panel.len().next_multiple_of(S::LANES));
                with_side!(tile, SIDE => s.vectorize(#[inline(always)] || {
                    let (source, scratch) = ((dy, part.clone(), &panel), (&mut *b, dy_planes));
                    tiles.transform(s, (SIDE, SIDE + 2), #[inline(always)] |s, line| tile_to_points::<S, SIDE>(s, line), source, scratch)
                }));
                for point in 0..tile.points() {
                    let product = Product {
                        a: &a[point * x_planes.stride..],
                        rows: &rows[..channels],
                        runs: &[Run { a: 0, len: part.len() }],
                        step: x_planes.pitch,
                        b: &b[point * dy_planes.stride..],
                        columns: dy_planes.pitch,
                        c: Disjoint::new(&mut c[point * sum_planes.stride..]),
                        start: if turn == block.units.start { Start::Zero } else { Start::Resume },
                        finish: Finish::default(),
 upcoming: upcoming.map(|all| all.part(tile.points(), point)),
                    };
                    // SAFETY: the sums are this thread's scratch memory.
                    unsafe { multiply(s, &product) };
                }
            }
        }

        for (panel, (c, sums)) in block.panels::<S>().zip(c.chunks(panel_len).zip(sums.chunks_mut(channels * 9 * S::PANEL))) {
            with_side!(tile, SIDE => s.vectorize(#[inline(always)] || {
                for channel in 0..channels {
                    for column in (0..panel.len()).step_by(S::LANES) {
                        along_both_axes(
                            s,
                            (SIDE + 2, 3),
                            #[inline(always)]
                            |s, line| points_to_taps::<S, SIDE>(s, line),
                            #[inline(always)]
                            |point| s.load(&c[point * sum_planes.stride + channel * S::PANEL + column..][..S::LANES]),
                            #[inline(always)]
                            |tap, vector| s.store(vector, &mut sums[(channel * 9 + tap) * S::PANEL + column..][..S::LANES]),
                        );
                    }
                }
            }));
        }
    })
}
