//! The gradient of a dense layer's weights, or of a pointwise filter's: the head's transpose times the input.
//!
//! The sum goes down the columns of both, so both are packed, a band of rows at a time and each row in one sweep. The
//! sums stay in the gradient itself.

use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::geometry::Geometry;
use mxrs_engine::parallelism;
use mxrs_storage::Context;

use crate::machine::cache_bytes;
use crate::matmul::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, Upcoming, multiply, tile_rows};
use crate::memory::{aligned_part, even_part, parallel_with_scratch};
use crate::norm::Source;
use crate::partial_sums::PartialSums;
use crate::simd::{MAX_LANES, Simd, for_vectors, prefetch};

/// The most rows of a band, and the most channels that are packed at once. The kernels' tests have small layers.
const BAND_ROWS: usize = if cfg!(test) { 20 } else { 256 };
const MOST_CHANNELS: usize = if cfg!(test) { 128 } else { 2048 };
/// What it costs to pack an element, and to add a share's to the gradient, in multiply-adds of the micro-kernel.
const PACKING_COST: usize = 10;
const ADDING_COST: usize = 24;
/// How many rows ahead of its place packing fetches.
const ROWS_AHEAD: usize = 8;

/// The channels lie along the vectors, so they have to fill those.
pub(super) fn fits<S: Simd>(geometry: &Geometry) -> bool {
    let Geometry { height, channels, filters, .. } = *geometry;
    let is_full = channels >= S::PANEL && 8 * channels.next_multiple_of(S::LANES) <= 9 * channels;
    is_full && *geometry == Geometry::dense(height.input, channels, filters)
}

pub(super) fn compute<S: Simd>(
    s: S,
    context: Context,
    &Geometry { height, channels, filters, .. }: &Geometry,
    x: Source<'_, S::T>,
    dy: &[S::T],
    dw: &mut [S::T],
) -> Result<()> {
    let (rows, tile) = (height.input, tile_rows::<S>(S::TILE_VECTORS));
    let [shares, down, across] = parts::<S>([rows, filters, channels]);
    let own_filters = |index: usize| aligned_part(filters, tile, down, index);
    let own_channels = |index: usize| aligned_part(channels, S::LANES, across, index);
    let depth = rows.div_ceil(shares).min(BAND_ROWS);
    // At a distance of 2^n, the strips that one row is packed into would share a cache set.
    let [head_pitch, input_pitch] =
        [tile, S::PANEL].map(|width| (depth * width).next_multiple_of(2 * MAX_LANES) + MAX_LANES);
    let most_tiles = (cache_bytes() / 4 / size_of::<S::T>() / head_pitch).min(own_filters(0).len().div_ceil(tile));
    let scratch = [most_tiles * head_pitch, own_channels(0).len().div_ceil(S::PANEL) * input_pitch];
    let mut partial = PartialSums::new(context, shares, dw)?;
    let targets = partial.targets();

    parallel_with_scratch(context, shares * down * across, scratch, |tiles: &mut Rows, [heads, inputs], task| {
        let (share, own_filters) = (task / (down * across), own_filters(task / across % down));
        let (own_rows, own_channels) = (even_part(rows, shares, share), own_channels(task % across));
        let target = targets(share);
        let panels = Vec::from_iter(cut(own_channels, S::LANES, S::PANEL));
        for (turn, band) in cut(own_rows, 1, depth).enumerate() {
            let values = &x.values[band.start * channels..band.end * channels];
            pack_inputs(s, (Source { values, ..x }, channels), &panels, (inputs, input_pitch));
            for block in cut(own_filters.clone(), tile, most_tiles * tile) {
                pack_heads(s, (&dy[band.start * filters..band.end * filters], filters), &block, (heads, head_pitch));
                tiles.reset(block.len());
                for (index, first) in block.clone().step_by(tile).enumerate() {
                    let start = Row { a: index * head_pitch, c: first * channels };
                    tiles.push_line(start, Row { a: 1, c: channels }, tile.min(block.end - first));
                }
                for (index, panel) in panels.iter().enumerate() {
                    let next = (index + 1) % panels.len() * input_pitch;
                    let product = Product {
                        a: heads,
                        rows: tiles,
                        runs: &[Run { a: 0, len: band.len() }],
                        step: tile,
                        b: &inputs[index * input_pitch..],
                        b_is_cached: true,
                        columns: panel.len(),
                        c: target.skip(panel.start),
                        start: if turn == 0 { Start::Zero } else { Start::Resume },
                        epilogue: BoundEpilogue::default(),
                        upcoming: [
                            Upcoming::of(inputs.as_ptr(), inputs.len(), next..next + input_pitch),
                            Upcoming::default(),
                        ],
                        repeat: Repeat::ONCE,
                    };
                    // SAFETY: no other task has these filters and channels of this share.
                    unsafe { multiply(s, &product) };
                }
            }
        }
    })?;
    partial.add_up();
    Ok(())
}

/// Into how many parts the rows, the filters and the channels are cut, so that the last thread is done soonest.
fn parts<S: Simd>([rows, filters, channels]: [usize; 3]) -> [usize; 3] {
    let (threads, tiles) = (parallelism(), filters.div_ceil(tile_rows::<S>(S::TILE_VECTORS)));
    let cuts =
        (1..=threads.min(rows)).flat_map(|shares| (1..=(threads / shares).min(tiles)).map(move |down| (shares, down)));
    let cuts = cuts.map(|(shares, down)| {
        let spare = (threads / (shares * down)).min(channels / S::PANEL);
        [shares, down, channels.div_ceil(MOST_CHANNELS).next_multiple_of(spare)]
    });
    let cost = |&[shares, down, across]: &[usize; 3]| {
        let [rows, own_filters, own_channels] =
            [rows.div_ceil(shares), filters.div_ceil(down), channels.div_ceil(across)];
        let task = rows * (own_filters * own_channels + PACKING_COST * (own_filters + own_channels));
        (shares * down * across).div_ceil(threads) * task + ADDING_COST * (shares - 1) * filters * channels
    };
    cuts.min_by_key(cost).unwrap_or([1; 3])
}

/// The fewest aligned parts of a `range` of which none is longer than `most`, a multiple of `unit`.
fn cut(range: Range<usize>, unit: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = range.len().div_ceil(most);
    (0..parts).map(move |index| {
        let part = aligned_part(range.len(), unit, parts, index);
        range.start + part.start..range.start + part.end
    })
}

/// Copies each of the `panels` of rows that have `channels` to a strip of its own. The strips lie `pitch` apart.
fn pack_inputs<S: Simd>(
    s: S,
    (Source { values, prologue }, channels): (Source<'_, S::T>, usize),
    panels: &[Range<usize>],
    (strips, pitch): (&mut [S::T], usize),
) {
    s.vectorize(
        #[inline(always)]
        || {
            for (step, row) in values.chunks_exact(channels).enumerate() {
                for (index, panel) in panels.iter().enumerate() {
                    let (source, width) = (&row[panel.clone()], panel.len().next_multiple_of(S::LANES));
                    let target = &mut strips[index * pitch + step * width..][..width];
                    for line in (0..S::PANEL).step_by(64 / size_of::<S::T>()) {
                        prefetch::<true>(source.as_ptr().wrapping_add(ROWS_AHEAD * channels + line).cast());
                    }
                    match prologue {
                        Some(prologue) => prologue.copy(s, panel.start, source, target),
                        None if source.len() == S::PANEL => target[..S::PANEL].copy_from_slice(&source[..S::PANEL]),
                        // Spare lanes get zeros, which are never slow to multiply.
                        None => for_vectors::<S>(
                            source.len(),
                            #[inline(always)]
                            |at, lanes| s.store(s.load(&source[at..at + lanes]), &mut target[at..]),
                        ),
                    }
                }
            }
        },
    );
}

/// Likewise for a `block` of the columns of rows that have `filters`, with a strip for each tile.
fn pack_heads<S: Simd>(
    s: S,
    (dy, filters): (&[S::T], usize),
    block: &Range<usize>,
    (strips, pitch): (&mut [S::T], usize),
) {
    s.vectorize(
        #[inline(always)]
        || {
            let tile = tile_rows::<S>(S::TILE_VECTORS);
            for (step, row) in dy.chunks_exact(filters).enumerate() {
                let (whole, mut at) = (row[block.clone()].chunks_exact(tile), step * tile);
                let rest = whole.remainder();
                for source in whole {
                    prefetch::<true>(source.as_ptr().wrapping_add(ROWS_AHEAD * filters).cast());
                    strips[at..][..tile].copy_from_slice(source);
                    at += pitch;
                }
                for (place, &value) in rest.iter().enumerate() {
                    strips[at + place] = value;
                }
            }
        },
    );
}
