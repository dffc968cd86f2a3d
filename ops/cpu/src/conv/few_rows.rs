//! A dense layer on so few rows that packing its weights, or cutting it into bands, would take longer than multiplying.

use mxrs_base::geometry::Geometry;
use mxrs_engine::{parallel_for, parallelism};
use num_traits::{Float, Zero};

use super::{Operands, Weights};
use crate::matmul::{MOST_PANELS, Panels, Product, Repeat, Row, Rows, Run, Start, apply_gating, multiply_panels};
use crate::memory::Disjoint;
use crate::simd::{Simd, for_vectors, prefetch};

const MOST_ROWS: usize = 4;
/// Filters that are summed side by side, which keeps the multipliers busy.
const FILTERS: usize = 4;
/// About how many weights one task reads.
const TASK_WEIGHTS: usize = if cfg!(test) { 64 } else { 64 << 10 };

pub(super) fn fits<T>(geometry: &Geometry, operands: &Operands<'_, T>) -> bool {
    let Geometry { height, channels, filters, .. } = *geometry;
    let is_packed = matches!(operands.weights, Weights::Packed(_));
    let is_plain = operands.source.prologue.is_none() && (is_packed || operands.epilogue.gating.is_none());
    is_plain && height.input <= MOST_ROWS && *geometry == Geometry::dense(height.input, channels, filters)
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
            multiply_panels(s, &whole, &own);
            apply_gating(s, &whole.columns_in(panels.columns(&own)));
        }
    });
}

/// On weights as users hold them.
pub(super) fn multiply<S: Simd>(
    s: S,
    &Geometry { channels, filters, height, .. }: &Geometry,
    weights: &[S::T],
    Operands { source, bias, epilogue, .. }: Operands<'_, S::T>,
    target: &mut [S::T],
) {
    let (per_task, target) = (TASK_WEIGHTS.div_ceil(channels).next_multiple_of(FILTERS), Disjoint::new(target));
    parallel_for(filters.div_ceil(per_task), |task| {
        for first in (task * per_task..filters.min((task + 1) * per_task)).step_by(FILTERS) {
            let own = std::array::from_fn(|at| &weights[(first + at).min(filters - 1) * channels..][..channels]);
            for (row, x) in source.values.chunks_exact(channels).take(height.input).enumerate() {
                for (filter, sum) in (first..filters).zip(inner_products(s, x, own)) {
                    let at = row * filters + filter;
                    // SAFETY: each task has its own filters.
                    let y = unsafe { &mut target.slice(at, 1)[0] };
                    let held = epilogue.in_place.then_some(*y);
                    let addends = [bias.map(|all| all[filter]), held, epilogue.residual.map(|all| all[at])];
                    *y = epilogue.bounds().apply(addends.into_iter().flatten().fold(sum, |sum, addend| sum + addend));
                }
            }
        }
    });
}

/// Denormal weights count as zero, as they do when they are packed.
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
fn inner_products<S: Simd>(s: S, x: &[S::T], filters: [&[S::T]; FILTERS]) -> [S::T; FILTERS] {
    s.vectorize(
        #[inline(always)]
        move || {
            let mut sums = [s.zero(); FILTERS];
            for_vectors::<S>(
                x.len(),
                #[inline(always)]
                |at, lanes| {
                    let values = s.load(&x[at..][..lanes]);
                    for filter in 0..FILTERS {
                        let weights = &filters[filter][at..][..lanes];
                        prefetch::<false>(weights.as_ptr().wrapping_add(FILTERS * x.len()).cast());
                        let weights = s.flush(s.load(weights), S::T::min_positive_value());
                        sums[filter] = s.mul_add(values, weights, sums[filter]);
                    }
                },
            );
            let mut totals = [S::T::zero(); FILTERS];
            for filter in 0..FILTERS {
                totals[filter] = s.lanes(sums[filter])[..S::LANES].iter().fold(S::T::zero(), |sum, &lane| sum + lane);
            }
            totals
        },
    )
}
