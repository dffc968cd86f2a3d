//! From floats to levels and back, and from one grid to another.

use mxrs_cpu::memory::Disjoint;
use mxrs_engine::parallel_for;

use crate::finish::{BLOCK, Block, Ending, Finish, Rows, Target, Values};
use crate::grid::Grid;
use crate::isa::{Isa, MOST_LANES};

/// Elements in one task.
const CHUNK: usize = 16 << 10;

/// `affine` has a factor and an addend for each channel, and those come last.
pub(crate) fn convert<S: Isa>(
    s: S,
    source: Values<'_>,
    affine: Option<&[(f32, f32)]>,
    ending: Ending<'_>,
    target: Target<'_>,
) {
    let affine = affine.unwrap_or(&[(1.0, 0.0); BLOCK]);
    let (len, width) = (source.len(), affine.len());
    let (finish, per_task) = (Finish::new(ending, target, width), CHUNK.div_ceil(width) * width);
    parallel_for(len.div_ceil(per_task), |task| {
        let (start, end) = (task * per_task, len.min((task + 1) * per_task));
        // Without channels, the last row may be short.
        let (rows, rest) = ((end - start) / width, (end - start) % width);
        for (start, rows, affine) in [(start, rows, affine), (end - rest, 1, &affine[..rest])] {
            for (first, affine) in (start..).step_by(BLOCK).zip(affine.chunks(BLOCK)) {
                let scaled = affine.iter().map(|&(factor, addend)| (factor * source.scale(), addend));
                let block = Block { source: Rows::Values(source.skip(first)), pitch: width, rows, at: first };
                // SAFETY: each task has its own rows.
                unsafe { finish.block(s, block, &finish.columns(affine.len(), scaled)) }
            }
        }
    });
}

/// Gives each of as many equal parts as there are `grids` the one that spans it, and rounds it to that.
///
/// A part that is not all finite gets a NaN for its scale, so that what is computed from it is a NaN too.
pub(crate) fn quantize_parts<S: Isa>(s: S, x: &[f32], levels: &mut [u8], grids: &mut [Grid]) {
    let (count, len) = (grids.len(), x.len().checked_div(grids.len()).unwrap_or(0));
    let (levels, grids, per_task) = (Disjoint::new(levels), Disjoint::new(grids), CHUNK.div_ceil(len.max(1)));
    parallel_for(count.div_ceil(per_task), |task| {
        s.vectorize(
            #[inline(always)]
            || {
                for part in task * per_task..count.min((task + 1) * per_task) {
                    // SAFETY: each task has its own parts.
                    let (levels, grid) = unsafe { (levels.slice(part * len, len), &mut grids.slice(part, 1)[0]) };
                    *grid = spanning(s, &x[part * len..][..len]);
                    round(s, &x[part * len..][..len], *grid, levels);
                }
            },
        );
    });
}

#[inline(always)]
fn spanning<S: Isa>(s: S, x: &[f32]) -> Grid {
    // The least, the greatest, and a sum that stays zero while all are finite.
    let (zero, pairs) = (s.splat_float(0.0), x.chunks_exact(2 * S::LANES));
    let (mut totals, rest) = ([zero; 3], pairs.remainder());
    for pair in pairs {
        // SAFETY: it has two vectors.
        let (a, b) = unsafe { (s.load_floats(pair.as_ptr()), s.load_floats(pair[S::LANES..].as_ptr())) };
        let nought = s.mul_add(a, zero, s.mul(b, zero));
        totals = [s.min(totals[0], s.min(a, b)), s.max(totals[1], s.max(a, b)), s.mul_add(nought, zero, totals[2])];
    }
    let (mut low, mut high, mut is_finite) = (0.0, 0.0, true);
    for [least, most, nought] in std::iter::once(s.fold_lanes(totals)).chain(rest.iter().map(|&x| [x, x, x * 0.0])) {
        (low, high) = (if least < low { least } else { low }, if most > high { most } else { high });
        is_finite &= nought == 0.0;
    }
    if is_finite { Grid::spanning(low.into(), high.into()) } else { Grid { scale: f32::NAN, zero: 0.0 } }
}

#[inline(always)]
fn round<S: Isa>(s: S, x: &[f32], grid: Grid, levels: &mut [u8]) {
    let whole = x.len() / (4 * S::LANES) * 4 * S::LANES;
    for (x, levels) in x.chunks_exact(4 * S::LANES).zip(levels.chunks_exact_mut(4 * S::LANES)) {
        // SAFETY: both have four vectors.
        unsafe { round_four(s, x.as_ptr(), grid, levels.as_mut_ptr()) }
    }
    if whole < x.len() {
        let (mut padded, mut rounded) = ([0.0; 4 * MOST_LANES], [0; 4 * MOST_LANES]);
        padded[..x.len() - whole].copy_from_slice(&x[whole..]);
        // SAFETY: as above.
        unsafe { round_four(s, padded.as_ptr(), grid, rounded.as_mut_ptr()) }
        levels[whole..].copy_from_slice(&rounded[..x.len() - whole]);
    }
}

/// # Safety
/// Both have four vectors.
#[inline(always)]
unsafe fn round_four<S: Isa>(s: S, x: *const f32, grid: Grid, levels: *mut u8) {
    let (factor, zero) = (s.splat_float(grid.scale.recip()), s.splat_float(grid.zero));
    let mut four = [zero; 4];
    for (at, vector) in four.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        let level = s.mul_add(unsafe { s.load_floats(x.add(at * S::LANES)) }, factor, zero);
        *vector = s.min(s.max(level, s.splat_float(0.0)), s.splat_float(255.0));
    }
    // SAFETY: as above.
    unsafe { s.narrow_four(four, levels) }
}
