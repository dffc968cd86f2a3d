//! A dense layer on so few rows that packing its weights, or cutting it into bands, would take longer than multiplying.

use std::array::from_fn;

use mxrs_base::geometry::Geometry;
use mxrs_engine::{parallel_for, parallelism};
use num_traits::{Float, Zero};

use super::{Operands, Weights};
use crate::machine::cache_bytes;
use crate::matmul::{Home, MOST_PANELS, Panels, Product, Repeat, Row, Rows, Run, Start, apply_gating, multiply_panels};
use crate::memory::Disjoint;
use crate::simd::{Simd, for_vectors, prefetch};

const MOST_ROWS: usize = 9;
/// The most rows that are multiplied by plain weights at once.
const TILE_ROWS: usize = 4;
/// Each of their sums ends with an addition of its lanes. With fewer channels, only one tile of rows is worth that.
const MANY_CHANNELS: usize = if cfg!(test) { 16 } else { 256 };
/// About how many weights one task reads.
const TASK_WEIGHTS: usize = if cfg!(test) { 64 } else { 64 << 10 };

/// A model with layers that outgrow a core's cache is unlikely to fit in the one that the cores share.
fn home<T>(&Geometry { channels, filters, .. }: &Geometry) -> Home {
    let most = if cfg!(test) { 1 << 10 } else { cache_bytes() / size_of::<T>() };
    if channels.saturating_mul(filters) > most { Home::Memory } else { Home::Cache }
}

pub(super) fn fits<T>(geometry: &Geometry, operands: &Operands<'_, T>) -> bool {
    let Geometry { height, channels, filters, .. } = *geometry;
    let is_packed = matches!(operands.weights, Weights::Packed(_));
    let is_plain = operands.source.prologue.is_none() && (is_packed || operands.epilogue.gating.is_none());
    let is_large = home::<T>(geometry) == Home::Memory && channels >= MANY_CHANNELS;
    let most = if is_packed || is_large { MOST_ROWS } else { TILE_ROWS };
    is_plain && height.input <= most && *geometry == Geometry::dense(height.input, channels, filters)
}

pub(super) fn multiply_packed<S: Simd>(
    s: S,
    geometry: &Geometry,
    packed: &[S::T],
    Operands { source, bias, epilogue, .. }: Operands<'_, S::T>,
    target: &mut [S::T],
) {
    let Geometry { channels, filters, height, .. } = *geometry;
    let whole = Product {
        a: source.values,
        rows: &Rows::evenly_spaced(height.input, Row { a: channels, c: filters }),
        runs: &[Run { a: 0, len: channels }],
        step: 1,
        b: packed,
        b_is_cached: false,
        columns: filters,
        c: Disjoint::new(target),
        start: bias.map_or(Start::Zero, Start::Bias),
        epilogue,
        upcoming: Default::default(),
        repeat: Repeat::ONCE,
    };
    let panels = Panels::of::<S>(filters);
    let at_once = MOST_PANELS.min(panels.count.div_ceil(parallelism()));
    let per_task = TASK_WEIGHTS.div_ceil(2 * channels * S::PANEL).next_multiple_of(at_once);
    parallel_for(panels.count.div_ceil(per_task), |task| {
        let own = task * per_task..panels.count.min((task + 1) * per_task);
        // SAFETY: each task has its own panels.
        unsafe {
            multiply_panels(s, &whole, &own, home::<S::T>(geometry));
            apply_gating(s, &whole.columns_in(panels.columns(&own)));
        }
    });
}

/// On weights as users hold them.
pub(super) fn multiply<S: Simd>(
    s: S,
    geometry: &Geometry,
    weights: &[S::T],
    operands: Operands<'_, S::T>,
    target: &mut [S::T],
) {
    let rows = geometry.height.input;
    let by_tiles = match rows.div_ceil(rows.div_ceil(TILE_ROWS).max(1)) {
        0 | 1 => by_tiles::<S, 1, 4>,
        2 => by_tiles::<S, 2, 4>,
        3 => by_tiles::<S, 3, 3>,
        _ => by_tiles::<S, TILE_ROWS, 2>,
    };
    by_tiles(s, geometry, weights, operands, target);
}

/// A tile's filters lie far apart, so that each is the next of a stream. The last row and filter fill a tile up.
fn by_tiles<S: Simd, const ROWS: usize, const FILTERS: usize>(
    s: S,
    &Geometry { channels, filters, height, .. }: &Geometry,
    weights: &[S::T],
    Operands { source, bias, epilogue, .. }: Operands<'_, S::T>,
    target: &mut [S::T],
) {
    let (rows, apart, per_task) = (height.input, filters.div_ceil(FILTERS), TASK_WEIGHTS.div_ceil(FILTERS * channels));
    let target = Disjoint::new(target);
    parallel_for(apart.div_ceil(per_task), |task| {
        for first in task * per_task..apart.min((task + 1) * per_task) {
            let own = from_fn(|at| &weights[(first + at * apart).min(filters - 1) * channels..][..channels]);
            for top in (0..rows).step_by(ROWS) {
                let x = from_fn(|at| &source.values[(top + at).min(rows - 1) * channels..][..channels]);
                // The first of several tiles fetches one half of the next filters, and the others the rest.
                let ahead = (channels + if top > 0 { channels / 2 } else { 0 }, u32::from(rows > ROWS));
                for (row, sums) in (top..rows).zip(inner_products::<S, ROWS, FILTERS>(s, x, own, ahead)) {
                    for (filter, sum) in (0..).map(|at| first + at * apart).zip(sums).filter(|it| it.0 < filters) {
                        let at = row * filters + filter;
                        // SAFETY: each task has its own filters.
                        let y = unsafe { &mut target.slice(at, 1)[0] };
                        let held = epilogue.in_place.then_some(*y);
                        let addends = [bias.map(|all| all[filter]), held, epilogue.residual.map(|all| all[at])];
                        *y = epilogue
                            .bounds()
                            .apply(addends.into_iter().flatten().fold(sum, |sum, addend| sum + addend));
                    }
                }
            }
        }
    });
}

/// Denormal weights count as zero, as they do when they are packed.
///
/// It prefetches from `ahead` of each filter's start, at the pace of its reading after so many `halvings`.
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
fn inner_products<S: Simd, const ROWS: usize, const FILTERS: usize>(
    s: S,
    rows: [&[S::T]; ROWS],
    filters: [&[S::T]; FILTERS],
    (ahead, halvings): (usize, u32),
) -> [[S::T; FILTERS]; ROWS] {
    let len = rows[0].len();
    assert!(rows.iter().chain(&filters).all(|it| it.len() == len));
    s.vectorize(
        #[inline(always)]
        move || {
            let mut sums = [[s.zero(); FILTERS]; ROWS];
            for_vectors::<S>(
                len,
                #[inline(always)]
                |at, lanes| {
                    for filter in 0..FILTERS {
                        // SAFETY: the assertion above.
                        let weights = unsafe { filters[filter].get_unchecked(at..at + lanes) };
                        prefetch::<false>(filters[filter].as_ptr().wrapping_add(ahead + (at >> halvings)).cast());
                        let weights = s.flush(s.load(weights), S::T::min_positive_value());
                        for row in 0..ROWS {
                            // SAFETY: as above.
                            let values = s.load(unsafe { rows[row].get_unchecked(at..at + lanes) });
                            sums[row][filter] = s.mul_add(values, weights, sums[row][filter]);
                        }
                    }
                },
            );
            let mut totals = [[S::T::zero(); FILTERS]; ROWS];
            for (total, &sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                *total = s.lanes(sum)[..S::LANES].iter().fold(S::T::zero(), |total, &lane| total + lane);
            }
            totals
        },
    )
}
