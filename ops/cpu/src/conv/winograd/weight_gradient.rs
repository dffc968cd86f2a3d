//! The filter's gradient: sums at each point, which are turned into taps at the end.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use mxrs_base::Result;
use mxrs_base::geometry::{Direction, Geometry};
use mxrs_storage::Context;

use super::boxes::{Boxes, Grid, Planes};
use super::outliers::{MOST_IN_SUMS, is_spoiled};
use super::patches::transform_patches;
use super::transforms::{PointsToTaps, TileToPoints, transform};
use crate::conv::blocks::Blocks;
use crate::conv::geometry::Traversal;
use crate::conv::tile::{Tile, with_tile};
use crate::matmul::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, Upcoming, multiply};
use crate::memory::{Disjoint, even_part};
use crate::norm::Source;
use crate::simd::Simd;

/// The size of a task's block of the gradient.
const BLOCK_CHANNELS: usize = 64;
const BLOCK_FILTERS: usize = 128;

/// At each point, sums the products of the input's patches and the output gradient's tiles.
///
/// Returns whether that is the gradient. It is not if the input has an outlier.
pub(in crate::conv) fn weight_gradient<S: Simd>(
    s: S,
    context: Context,
    (geometry, tile): (&Geometry, Tile),
    (x, dy): (Source<'_, S::T>, &[S::T]),
    dw: &mut [S::T],
) -> Result<bool> {
    let (input, output) = geometry.ends(Direction::Forward);
    let grid = Grid::new(tile, geometry, &output);
    let patches = Boxes { grid, end: input, shift: (geometry.height.offset(0), geometry.width.offset(0)) };
    let tiles = Boxes { grid, end: output, shift: (0, 0) };
    let turns = grid.count.div_ceil(tile.most_in_block() * 3 / 4);
    let turn_len = grid.count.div_ceil(turns);
    let blocks = Blocks::new::<S>(geometry.filter(), BLOCK_FILTERS, |_| BLOCK_CHANNELS, turns);

    let x_planes = Planes::new(turn_len, blocks.channels.next_multiple_of(S::LANES));
    let sum_planes = Planes::new(blocks.channels, S::PANEL.min(output.channels.next_multiple_of(S::LANES)));
    let [x_len, dy_len, panel_len] =
        [x_planes, Planes::new(turn_len, S::PANEL), sum_planes].map(|planes| tile.points() * planes.stride);

    let scratch = [x_len + turn_len * S::LANES, dy_len, blocks.filters / S::PANEL * panel_len];
    let spoiled = AtomicBool::new(false);
    blocks.sum(s, context, scratch, dw, &|block, [a, b, c], sums| {
        let (a, margins) = a.split_at_mut(x_len);
        let (channels, panels) = (block.channels.len(), block.panels::<S>().count());
        let rows = Rows::evenly_spaced(channels, Row { a: 1, c: sum_planes.pitch });
        for turn in block.units.clone() {
            let part = even_part(grid.count, turns, turn);
            margins.fill(S::T::default());
            transform_patches(s, &patches, (x, part.clone(), &block.channels), (a, x_planes), (margins, MOST_IN_SUMS));
            let judge = |(index, margins)| is_spoiled(s, (&patches, &tiles), (x, margins), (index, MOST_IN_SUMS));
            if spoiled.load(Ordering::Relaxed) || part.clone().zip(margins.chunks(S::LANES)).any(judge) {
                return spoiled.store(true, Ordering::Relaxed);
            }
            // Where a block has only some of the channels, most of the fetched rows would be of no use.
            let next = |boxes: &Boxes, all: &[S::T], rows: usize, channels: usize| match boxes.end.channels {
                wide if wide > 2 * channels => Upcoming::default(),
                _ => boxes.upcoming((all.as_ptr(), all.len()), part.end..part.end + part.len(), rows),
            };
            let upcoming = [
                next(&patches, x.values, tile.down.points(), channels),
                next(&tiles, dy, tile.down.pixels, block.filters.len()),
            ];
            for (index, (panel, c)) in block.panels::<S>().zip(c.chunks_mut(panel_len)).enumerate() {
                let dy_planes = Planes::new(turn_len, panel.len().next_multiple_of(S::LANES));
                transform_tiles(s, tile, &tiles, (dy, part.clone(), &panel), (b, dy_planes));
                let product = Product {
                    a,
                    rows: &rows,
                    runs: &[Run { a: 0, len: part.len() }],
                    step: x_planes.pitch,
                    b,
                    b_is_cached: false,
                    columns: dy_planes.pitch,
                    c: Disjoint::new(c),
                    start: if turn == block.units.start { Start::Zero } else { Start::Resume },
                    epilogue: BoundEpilogue::default(),
                    upcoming: upcoming.map(|all| all.part(panels, index)),
                    repeat: Repeat {
                        count: tile.points(),
                        a: x_planes.stride,
                        b: dy_planes.stride,
                        c: sum_planes.stride,
                    },
                };
                // SAFETY: the sums are this thread's scratch memory.
                unsafe { multiply(s, &product) };
            }
        }
        let results = c.chunks(panel_len).zip(sums.chunks_mut(channels * tile.taps() * S::PANEL));
        for (panel, (points, taps)) in block.panels::<S>().zip(results) {
            gather_taps(s, tile, (points, sum_planes), (channels, panel.len()), taps);
        }
    })?;
    Ok(!spoiled.into_inner())
}

fn transform_tiles<S: Simd>(
    s: S,
    tile: Tile,
    tiles: &Boxes,
    (dy, part, channels): (&[S::T], Range<usize>, &Range<usize>),
    scratch: (&mut [S::T], Planes),
) {
    with_tile!(tile, TILE => s.vectorize(#[inline(always)] || {
        tiles.transform::<S, TileToPoints<TILE>>(s, (Source::plain(dy), part, channels), scratch, |_, _| ())
    }));
}

/// Turns the sums at the points into a row of a panel for each tap of each channel.
fn gather_taps<S: Simd>(
    s: S,
    tile: Tile,
    (points, planes): (&[S::T], Planes),
    (channels, columns): (usize, usize),
    taps: &mut [S::T],
) {
    with_tile!(tile, TILE => s.vectorize(#[inline(always)] || {
        for (channel, taps) in taps.chunks_exact_mut(Tile::ALL[TILE].taps() * S::PANEL).take(channels).enumerate() {
            for column in (0..columns).step_by(S::LANES) {
                let points = &points[channel * planes.pitch + column..];
                transform::<S, PointsToTaps<TILE>>(
                    s,
                    #[inline(always)]
                    |point| s.load(&points[point * planes.stride..][..S::LANES]),
                    #[inline(always)]
                    |tap, vector| s.store(vector, &mut taps[tap * S::PANEL + column..][..S::LANES]),
                );
            }
        }
    }));
}
