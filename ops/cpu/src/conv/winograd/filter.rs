//! The filter's way to the points.

use std::slice::from_raw_parts_mut;

use mxrs_base::geometry::Direction;
use mxrs_engine::parallel_for;

use super::transforms::{TapsToPoints, transform};
use crate::conv::tile::{Tile, Transform, with_tile};
use crate::conv::{Filter, Method};
use crate::memory::{Disjoint, even_part};
use crate::simd::Simd;

/// From weights that are packed with each channel's taps together.
pub(in crate::conv) fn transform_filter<S: Simd>(
    s: S,
    tile: Tile,
    (filter, direction): (&Filter, Direction),
    taps: &[S::T],
    packed: &mut [S::T],
) {
    const PART_ROWS: usize = 32;
    let wide = Method::Winograd(tile, Transform::Beforehand).packed_filter(filter);
    let (reads, packed) = (filter.group_size(direction).0, Disjoint::new(packed));
    let parts = reads.div_ceil(PART_ROWS);
    parallel_for(filter.panel_count::<S>(direction) * parts, |task| {
        let [from, to] = [filter, &wide].map(|filter| filter.panel::<S>(direction, task / parts));
        let (rows, width) = (even_part(reads, parts, task % parts), from.width);
        let taps = &taps[from.offset..][rows.start * tile.taps() * width..rows.end * tile.taps() * width];
        // SAFETY: each task has its own rows of its own panel.
        unsafe { transform_taps(s, tile, (taps, width), (packed.skip(to.offset + rows.start * width), reads * width)) };
    });
}

/// Transforms a row of `width` for each tap of each channel into one row at each point. Points are `stride` apart.
///
/// # Safety
/// No other thread may use those rows of `points`.
#[inline(never)]
pub(super) unsafe fn transform_taps<S: Simd>(
    s: S,
    tile: Tile,
    (taps, width): (&[S::T], usize),
    (points, stride): (Disjoint<'_, S::T>, usize),
) {
    assert!(width.is_multiple_of(S::LANES) && (tile.points() - 1) * stride + taps.len() / tile.taps() <= points.len());
    with_tile!(tile, TILE => s.vectorize(#[inline(always)] || {
        for (channel, taps) in taps.chunks_exact(Tile::ALL[TILE].taps() * width).enumerate() {
            for column in (0..width).step_by(S::LANES) {
                let mut point = points.as_ptr().wrapping_add(channel * width + column);
                transform::<S, TapsToPoints<TILE>>(
                    s,
                    #[inline(always)]
                    // SAFETY: the chunk has a row of whole vectors for each tap.
                    |tap| s.load(unsafe { taps.get_unchecked(tap * width + column..tap * width + column + S::LANES) }),
                    #[inline(always)]
                    |_, vector| {
                        // SAFETY: the assertion, and the caller's promise.
                        s.store(vector, unsafe { from_raw_parts_mut(point, S::LANES) });
                        point = point.wrapping_add(stride);
                    },
                );
            }
        }
    }));
}
