//! The direct backward-weights pass: bands of pixels stream past each block of the gradient.

use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::geometry::{Direction, Geometry};
use mxrs_storage::Context;

use super::Method;
use super::bands::{Band, Bands, band_pixels};
use super::blocks::Blocks;
use super::geometry::Traversal;
use super::pairing::pair_halves;
use super::stage::Region;
use crate::machine::cache_bytes;
use crate::matmul::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, multiply, multiply_pairs};
use crate::memory::Disjoint;
use crate::norm::Source;
use crate::simd::Simd;

/// The weights of a task's block that should stay in the cache, and the most channels that it spans.
///
/// A pointwise filter's block has more filters than that allows: it copies the input for each block, and its sums are
/// prefetched.
const BLOCK_WEIGHTS: usize = 80 << 10;
const BLOCK_SIDE: usize = 256;

/// Which pixels share a lane in bfloat16. Bands then count such couples.
///
/// A pixel without a partner gets zeros in both factors, so that no infinity meets a zero that it would not in f32.
#[derive(Clone, Copy, PartialEq)]
enum Couples {
    None,
    /// Those of the first and the second half of some images.
    Images,
    /// Likewise of some rows, where each row of the output reads only its own.
    Rows,
}

impl Couples {
    /// How many images and rows the bands cover.
    fn extent(self, (batch, rows): (usize, usize)) -> (usize, usize) {
        match self {
            Self::None => (batch, rows),
            Self::Images => (batch.div_ceil(2), rows),
            Self::Rows => (batch, rows.div_ceil(2)),
        }
    }

    /// The pixels that a band stands for.
    fn pixels(self, Band { images, rows }: Band, (batch, height): (usize, usize)) -> Band {
        match self {
            Self::None => Band { images, rows },
            Self::Images => Band { images: 2 * images.start..batch.min(2 * images.end), rows },
            Self::Rows => Band { images, rows: 2 * rows.start..height.min(2 * rows.end) },
        }
    }
}

pub(super) fn compute<S: Simd>(
    s: S,
    context: Context,
    (geometry, method): (&Geometry, Method),
    x: Source<'_, S::T>,
    dy: &[S::T],
    dw: &mut [S::T],
) -> Result<()> {
    let (filter, output) = (geometry.filter(), geometry.ends(Direction::Forward).1);
    let (input, [down, across]) = geometry.reading(Direction::Forward);
    let (is_paired, all) = (method.is_paired::<S>(), (geometry.batch, output.height));
    let couples = match (is_paired, geometry.batch, geometry.height.kernel, down.step) {
        (false, ..) => Couples::None,
        (true, 1, 1, 1) => Couples::Rows,
        (true, ..) => Couples::Images,
    };
    let ((images, rows), pixels) = (couples.extent(all), band_pixels(input.channels));
    let bands = Bands::new(images, rows, (pixels / output.width).max(down.halo()));
    let (taps, most_filters) = (filter.taps(), if filter.taps() == 1 { 4 * BLOCK_SIDE } else { BLOCK_SIDE / 2 });
    // With more channels in a block, the head is copied less often.
    let growth = if taps == 1 && cache_bytes() >= 1 << 20 { 2 } else { 1 };
    let most_channels = |filters: usize| growth * (BLOCK_WEIGHTS / (filters.min(BLOCK_SIDE) * taps)).min(BLOCK_SIDE);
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
    let scratch = scratch.map(|len| len.saturating_mul(1 + usize::from(is_paired)));
    let stage = |[band, pixels]: [Region; 2], end, source, copy: &mut [S::T]| {
        pixels.copy(s, end, source, copy);
        if is_paired {
            pair_halves(s, copy, (band.len(), pixels.len()));
        }
    };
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
            let (region, pixels) = (x_region(&band, block.channels.clone()), couples.pixels(band.clone(), all));
            stage([region.clone(), x_region(&pixels, block.channels.clone())], &input, x, x_copy);
            runs.clear();
            for line in 0..band.lines() {
                let a = region.pitches().at(line / band.rows.len(), line % band.rows.len() * down.step, 0);
                Run { a, len: output.width }.append_to(&mut runs, step);
            }
            // A few rows of two images are no one stretch of memory.
            let is_whole = couples != Couples::Images || band.rows.len() == output.height;
            let next = block.units.clone().nth(turn + 1).filter(|_| is_whole);
            let next = next.map(|next| couples.pixels(bands.get(next), all));
            let next_x =
                next.as_ref().map(|next| x_region(next, block.channels.clone()).upcoming_in_steps(&input, x.values));
            for (index, (panel, sums)) in
                panels.iter().zip(sums.chunks_mut(block.channels.len() * taps * S::PANEL)).enumerate()
            {
                stage([&band, &pixels].map(|it| dy_region(it, panel.clone())), &output, Source::plain(dy), dy_copy);
                let next_dy = if whole_dy {
                    next.as_ref().map(|next| {
                        dy_region(next, block.filters.clone()).upcoming(&output, dy).part(panels.len(), index)
                    })
                } else {
                    let next =
                        panels.get(index + 1).map(|panel| (&pixels, panel)).or(next.as_ref().zip(panels.first()));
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
                unsafe { if is_paired { multiply_pairs(s, &product) } else { multiply(s, &product) } };
            }
        }
    })
}
