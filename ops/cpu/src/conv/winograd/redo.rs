//! Computes the tiles that hold an outlier in the direct way, as a batch of small images.

use mxrs_base::Result;
use mxrs_base::geometry::{Axis, Direction, Geometry, Layout};
use mxrs_base::number::Number;
use mxrs_engine::{parallel_chunks, parallel_for};
use mxrs_storage::Context;

use super::boxes::Boxes;
use super::transforms::points_to_tap;
use crate::conv::geometry::{End, Traversal};
use crate::conv::stage::Region;
use crate::conv::tile::{Tile, Transform};
use crate::conv::{Filter, Method, Operands, Weights, direct};
use crate::matmul::BoundEpilogue;
use crate::memory::{Disjoint, Workspace};
use crate::norm::Source;
use crate::rows::add_scaled;
use crate::simd::Simd;

/// The tiles that are gathered at a time.
const BATCH: usize = 256;

/// Writes the `spoiled` tiles of the target. Either pass is a forward one here, since its filter is packed so.
#[inline(never)]
pub(super) fn redo<S: Simd>(
    s: S,
    context: Context,
    (patches, tiles, spoiled): (&Boxes, &Boxes, &[usize]),
    (packed, when): (&[S::T], Transform),
    operands: Operands<'_, S::T>,
    target: Disjoint<'_, S::T>,
) -> Result<()> {
    let (tile, channels, filters) = (patches.grid.tile, patches.end.channels, tiles.end.channels);
    let axes = [tile.down, tile.across].map(|side| Axis {
        input: side.points(),
        output: side.pixels,
        kernel: side.taps,
        ..Axis::pointwise(0)
    });
    let layout = Layout::ChannelsLast;
    let one = Geometry::channels_first(1, (channels, filters), 1, &axes);
    let one = Geometry { input_layout: layout, output_layout: layout, ..one };
    let weights = direct_weights::<S>(context, (&one.filter(), tile, when), packed)?;

    let (patch_len, tile_len) = (tile.points() * channels, tile.down.pixels * tile.across.pixels * filters);
    for batch in spoiled.chunks(BATCH) {
        let mut gathered = Workspace::new(context, batch.len() * patch_len)?;
        parallel_chunks(&mut gathered, patch_len, |at, copy| {
            let corner = patches.corner(batch[at]);
            let (top, left) = patches.origin(corner);
            for (pixel, copy) in copy.chunks_mut(channels).enumerate() {
                let (down, across) = patches.grid.spacing;
                let [y, x] = [(top, pixel / axes[1].input * down), (left, pixel % axes[1].input * across)]
                    .map(|(first, distance)| first + distance as isize);
                let (images, rows, columns) = (corner[0]..corner[0] + 1, y..y + 1, x..x + 1);
                let region = Region { images, rows, columns, channels: 0..channels, pitch: channels };
                region.copy(s, &End { layout, ..patches.end }, operands.source, copy);
            }
        });

        let (geometry, mut sums) =
            (Geometry { batch: batch.len(), ..one }, Workspace::new(context, batch.len() * tile_len)?);
        let (source, epilogue) = (Source::plain(&gathered), BoundEpilogue::default());
        let plain = Operands { source, weights: Weights::Packed(&weights), bias: operands.bias, epilogue };
        direct::convolve(s, context, &geometry, (Direction::Forward, Method::Direct), plain, &mut sums)?;

        let sums = &sums[..];
        parallel_for(batch.len(), |at| {
            tiles.for_pixels(tiles.corner(batch[at]), (axes[0].output, axes[1].output), |pixel, offset| {
                if let Some(offset) = offset {
                    // SAFETY: each task has a tile of its own.
                    let place = unsafe { target.slice(offset, filters) };
                    store(&sums[at * tile_len + pixel * filters..], (operands.epilogue, offset), place);
                }
            });
        });
    }
    Ok(())
}

fn store<T: mxrs_base::number::Float>(sums: &[T], (epilogue, offset): (BoundEpilogue<'_, T>, usize), place: &mut [T]) {
    let clamp = epilogue.bounds();
    for (at, (place, &sum)) in place.iter_mut().zip(sums).enumerate() {
        let sum = epilogue.residual.map_or(sum, |residual| sum + residual[offset + at]);
        *place = clamp.apply(if epilogue.in_place { sum + *place } else { sum });
    }
}

/// The filter as the direct way packs it. Its own taps may be gone by now, so they are found from the points.
fn direct_weights<S: Simd>(
    context: Context,
    (filter, tile, when): (&Filter, Tile, Transform),
    packed: &[S::T],
) -> Result<Workspace<S::T>> {
    let (given, channels) = (Method::Winograd(tile, when).packed_filter(filter), filter.channels);
    let mut weights = Workspace::new(context, filter.packed_len::<S>(Direction::Forward))?;
    let all = Disjoint::new(&mut weights);
    parallel_for(filter.panel_count::<S>(Direction::Forward) * tile.taps(), |task| {
        let [from, to] = [&given, filter].map(|filter| filter.panel::<S>(Direction::Forward, task / tile.taps()));
        let (tap, len, packed) = (task % tile.taps(), channels * to.width, &packed[from.offset..]);
        // SAFETY: each task has one tap's rows of one panel.
        let rows = unsafe { all.slice(to.offset + tap * len, len) };
        if when == Transform::InPassing {
            let taps = packed[tap * to.width..].chunks(tile.taps() * to.width);
            return rows.chunks_mut(to.width).zip(taps).for_each(|(row, taps)| row.copy_from_slice(&taps[..to.width]));
        }
        rows.fill(S::T::default());
        let (down, across) =
            (points_to_tap(tile.down, tap / tile.across.taps), points_to_tap(tile.across, tap % tile.across.taps));
        for (point, plane) in packed.chunks(len).take(tile.points()).enumerate() {
            let factor = down[point / tile.across.points()] * across[point % tile.across.points()];
            if factor != 0.0 {
                add_scaled(S::T::from_f64(factor), plane, rows);
            }
        }
    });
    Ok(weights)
}
