//! The backward-weights pass. Each task owns a block of the gradient, which stays in its cache while pixels stream by.

use std::ops::Range;

use mxrs_engine::parallelism;
use mxrs_storage::Context;

use super::bands::{Band, Bands};
use super::geometry::{Direction, Geometry, Slide};
use super::stage::Region;
use crate::cpu::elementwise::for_chunks;
use crate::cpu::layout::transpose_with;
use crate::cpu::matmul::{Finish, Product, Row, Run, Start, multiply};
use crate::cpu::memory::{Disjoint, Workspace, even_part, parallel_with_scratch};
use crate::cpu::simd::Simd;
use crate::error::Result;

const BAND_PIXELS: usize = 256;
/// The weights in a task's block, and the most filters that it spans.
const BLOCK_WEIGHTS: usize = 80 << 10;
const BLOCK_FILTERS: usize = 256;

/// How the gradient is cut into blocks, and the pixels into shares whose sums are added at the end.
struct Partition {
    channels: usize,
    filters: usize,
    channel_blocks: usize,
    filter_blocks: usize,
    shares: usize,
}

impl Partition {
    fn new<S: Simd>(geometry: &Geometry, bands: usize) -> Self {
        let filter = geometry.filter();
        let (taps, (reads, writes)) = (filter.taps(), filter.group_size(Direction::Forward));
        let evenly =
            |len: usize, most: usize, unit: usize| len.div_ceil(len.div_ceil(most.max(1))).next_multiple_of(unit);
        let filters = evenly(writes, if taps == 1 { BLOCK_FILTERS } else { BLOCK_FILTERS / 2 }, S::PANEL);
        let channels = evenly(reads, (BLOCK_WEIGHTS / (filters * taps)).min(256), 16).min(reads);
        let (channel_blocks, filter_blocks) = (reads.div_ceil(channels), writes.div_ceil(filters));
        let (blocks, threads) = (geometry.groups * channel_blocks * filter_blocks, parallelism());
        let balanced = |shares: &usize| blocks * shares >= 8 * threads || (blocks * shares).is_multiple_of(threads);
        Self { channels, filters, channel_blocks, filter_blocks, shares: (1..bands).find(balanced).unwrap_or(bands) }
    }
}

pub(super) fn compute<S: Simd>(
    s: S,
    context: Context,
    geometry: &Geometry,
    x: &[S::T],
    dy: &[S::T],
    dw: &mut [S::T],
) -> Result<()> {
    let (filter, (input, output)) = (geometry.filter(), geometry.ends(Direction::Forward));
    let (taps, (reads, writes)) = (filter.taps(), filter.group_size(Direction::Forward));
    let [down, across] = [geometry.height, geometry.width].map(|axis| Slide::new(&axis, Direction::Forward));
    let bands = Bands::new(geometry.batch, output.height, (BAND_PIXELS / output.width).max(down.halo()));
    let cut = Partition::new::<S>(geometry, bands.count());
    let blocks = geometry.groups * cut.channel_blocks * cut.filter_blocks;

    // The kernel reads one channel of consecutive pixels, which at a pitch of 2^n would share a few cache sets.
    let pitch = cut.channels + if cut.channels.is_multiple_of(64) { 16 } else { 0 };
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
    let scratch = [
        x_region(&bands.get(0), 0..0).len(),
        dy_region(&bands.get(0), 0..S::PANEL).len(),
        cut.channels * taps * cut.filters,
    ];

    let mut partial = Workspace::<S::T>::new(context, (cut.shares - 1) * dw.len())?;
    let len = dw.len();
    let (first_share, other_shares) = (Disjoint::new(dw), Disjoint::new(&mut partial));
    parallel_with_scratch(context, blocks * cut.shares, scratch, |(): &mut (), [x_copy, dy_copy, sums], task| {
        let (share, block) = (task / blocks, task % blocks);
        let group = block / (cut.channel_blocks * cut.filter_blocks);
        let span = |index: usize, each: usize, all: usize| {
            group * all + index * each..group * all + all.min((index + 1) * each)
        };
        let channels = span(block / cut.filter_blocks % cut.channel_blocks, cut.channels, reads);
        let filters = span(block % cut.filter_blocks, cut.filters, writes);
        let panels = || filters.clone().step_by(S::PANEL).map(|first| first..filters.end.min(first + S::PANEL));
        let depth = channels.len() * taps;

        let a = x_region(&bands.get(0), 0..0).pitches();
        let mut rows = Vec::with_capacity(depth);
        for (tap, (&row, &column)) in
            down.phases[0].iter().flat_map(|row| across.phases[0].iter().map(move |column| (row, column))).enumerate()
        {
            let corner = a.at(0, down.distance(row), across.distance(column));
            rows.extend(
                (0..channels.len()).map(|channel| Row { a: corner + channel, c: (channel * taps + tap) * S::PANEL }),
            );
        }

        let (mut runs, step) = (Vec::new(), across.step * pitch);
        for (turn, band) in even_part(bands.count(), cut.shares, share).map(|index| bands.get(index)).enumerate() {
            let region = x_region(&band, channels.clone());
            region.copy(s, &input, x, x_copy);
            runs.clear();
            for (image, row) in
                (0..band.images.len()).flat_map(|image| (0..band.rows.len()).map(move |row| (image, row)))
            {
                Run { a: region.pitches().at(image, row * down.step, 0), len: output.width }.append_to(&mut runs, step);
            }
            for (panel, sums) in panels().zip(sums.chunks_mut(depth * S::PANEL)) {
                dy_region(&band, panel.clone()).copy(s, &output, dy, dy_copy);
                let product = Product {
                    a: x_copy,
                    rows: &rows,
                    runs: &runs,
                    step,
                    b: dy_copy,
                    columns: panel.len(),
                    c: Disjoint::new(sums),
                    start: if turn == 0 { Start::Zero } else { Start::Resume },
                    finish: Finish::default(),
                };
                // SAFETY: the sums are this thread's scratch memory.
                unsafe { multiply(s, &product) };
            }
        }

        let target = if share == 0 { first_share } else { other_shares.skip((share - 1) * len) };
        for (panel, sums) in panels().zip(sums.chunks(depth * S::PANEL)) {
            let target = target.skip(panel.start * filter.depth() + channels.start % reads * taps);
            s.vectorize(
                #[inline(always)]
                || {
                    transpose_with(
                        s,
                        (depth, panel.len()),
                        #[inline(always)]
                        |weight, column, _| s.load(&sums[weight * S::PANEL + column..][..S::LANES]),
                        #[inline(always)]
                        |column, weight, count, vector| {
                            // SAFETY: no other task has this block of this share.
                            s.store(vector, unsafe { target.slice(column * reads * taps + weight, count) })
                        },
                    )
                },
            );
        }
    })?;

    if cut.shares > 1 {
        let partial = &partial[..];
        for_chunks(dw, |start, dw| {
            for share in partial.chunks(len) {
                dw.iter_mut().zip(&share[start..]).for_each(|(sum, &part)| *sum = *sum + part);
            }
        });
    }
    Ok(())
}
