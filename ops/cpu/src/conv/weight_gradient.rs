//! The direct backward-weights pass: bands of pixels stream past each block of the gradient.

use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::geometry::{Direction, Geometry};
use mxrs_storage::Context;

use super::bands::{Band, Bands, band_pixels};
use super::blocks::Blocks;
use super::geometry::Traversal;
use super::stage::Region;
use crate::matmul::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, multiply};
use crate::memory::Disjoint;
use crate::norm::Source;
use crate::simd::Simd;

/// The weights of a task's block that should stay in the cache, and the most channels that it spans.
///
/// A pointwise filter's block has more filters than that allows: it copies the input for each block, and its sums are
/// prefetched.
const BLOCK_WEIGHTS: usize = 80 << 10;
const BLOCK_SIDE: usize = 256;

pub(super) fn compute<S: Simd>(
    s: S,
    context: Context,
    geometry: &Geometry,
    x: Source<'_, S::T>,
    dy: &[S::T],
    dw: &mut [S::T],
) -> Result<()> {
    let (filter, output) = (geometry.filter(), geometry.ends(Direction::Forward).1);
    let (input, [down, across]) = geometry.reading(Direction::Forward);
    let bands =
        Bands::new(geometry.batch, output.height, (band_pixels(input.channels) / output.width).max(down.halo()));
    let (taps, most_filters) = (filter.taps(), if filter.taps() == 1 { 4 * BLOCK_SIDE } else { BLOCK_SIDE / 2 });
    let most_channels = |filters: usize| (BLOCK_WEIGHTS / (filters.min(BLOCK_SIDE) * taps)).min(BLOCK_SIDE);
    let blocks = Blocks::new::<S>(filter, most_filters, most_channels, bands.count());

    // The kernel reads one channel of consecutive pixels, which at a pitch of 2^n would share a few cache sets.
    let pitch = blocks.channels + if blocks.channels.is_multiple_of(64) { 16 } else { 0 };
    let x_region = |band: &Band, channels: Range<usize>| {
        let (rows, columns) = (down.reach(&band.rows), across.reach(&(0..output.width)));
        Region { images: band.images.clone(), rows, columns, channels, pitch }
    };
    let dy_region = |band: &Band, channels: Range<usize>| Region {
        images: band.images.clone(),
        rows: band.rows.start as isize..band.rows.end as isize,
        columns: 0..output.width as isize,
        pitch: channels.len().next_multiple_of(S::LANES),
        channels,
    };
    let largest = x_region(&bands.get(0), 0..0);
    let scratch = [largest.len(), dy_region(&bands.get(0), 0..S::PANEL).len(), 0];
    let corner = |row| across.phases[0].iter().map(move |&column| (row, column));
    let corners = down.phases[0].iter().copied().flat_map(corner);
    let corners: Vec<_> =
        corners.map(|(row, column)| largest.pitches().at(0, down.distance(row), across.distance(column))).collect();

    blocks.sum(s, context, scratch, dw, &|block, [x_copy, dy_copy, _], sums| {
        let mut rows = Rows::default();
        for (tap, &corner) in corners.iter().enumerate() {
            rows.push_line(
                Row { a: corner, c: tap * S::PANEL },
                Row { a: 1, c: taps * S::PANEL },
                block.channels.len(),
            );
        }
        let (panels, whole_dy) = (
            block.panels::<S>().collect::<Vec<_>>(),
            block.filters.len() == output.channels && output.channels <= BLOCK_SIDE,
        );
        let (mut runs, step) = (Vec::new(), across.step * pitch);
        for (turn, band) in block.units.clone().map(|index| bands.get(index)).enumerate() {
            let region = x_region(&band, block.channels.clone());
            region.copy(s, &input, x, x_copy);
            runs.clear();
            for line in 0..band.lines() {
                let a = region.pitches().at(line / band.rows.len(), line % band.rows.len() * down.step, 0);
                Run { a, len: output.width }.append_to(&mut runs, step);
            }
            let next =
                (block.units.start + turn + 1 < block.units.end).then(|| bands.get(block.units.start + turn + 1));
            let next_x =
                next.as_ref().map(|next| x_region(next, block.channels.clone()).upcoming_in_steps(&input, x.values));
            for (index, (panel, sums)) in
                panels.iter().zip(sums.chunks_mut(block.channels.len() * taps * S::PANEL)).enumerate()
            {
                dy_region(&band, panel.clone()).copy(s, &output, Source::plain(dy), dy_copy);
                let next_dy = if whole_dy {
                    next.as_ref().map(|next| {
                        dy_region(next, block.filters.clone()).upcoming(&output, dy).part(panels.len(), index)
                    })
                } else {
                    let next = panels.get(index + 1).map(|panel| (&band, panel)).or(next.as_ref().zip(panels.first()));
                    next.map(|(band, panel)| dy_region(band, panel.clone()).upcoming_in_steps(&output, dy))
                };
                let product = Product {
                    a: x_copy,
                    rows: &rows,
                    runs: &runs,
                    step,
                    b: dy_copy,
                    b_is_cached: true,
                    columns: panel.len(),
                    c: Disjoint::new(sums),
                    start: if turn == 0 { Start::Zero } else { Start::Resume },
                    epilogue: BoundEpilogue::default(),
                    upcoming: [next_dy, next_x.map(|next| next.part(panels.len(), index))]
                        .map(Option::unwrap_or_default),
                    repeat: Repeat::ONCE,
                };
                // SAFETY: the sums are this thread's scratch memory.
                unsafe { multiply(s, &product) };
            }
        }
    })
}
