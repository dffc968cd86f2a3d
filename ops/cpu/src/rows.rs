//! Loops over the rows of an array, whatever their length.

use mxrs_base::number::Number;
use mxrs_engine::parallel_chunks;

use super::elementwise::CHUNK;
use super::simd::{Simd, for_vectors};

/// Sums move into f64 after this many additions, which bounds their rounding error.
pub(super) const ADDITIONS: usize = 128;

/// How many rows of `len` elements make a task.
pub fn rows_per_task(len: usize) -> usize {
    (CHUNK / len).max(1)
}

/// Calls `body(index, row)` on each row of `len` elements, in parallel.
pub fn for_rows<T: Send>(values: &mut [T], len: usize, body: impl Fn(usize, &mut [T]) + Sync) {
    let per_task = rows_per_task(len);
    parallel_chunks(values, per_task * len, |task, rows| {
        (task * per_task..).zip(rows.chunks_exact_mut(len)).for_each(|(index, row)| body(index, row));
    });
}

/// The totals of `terms(at, lanes)` over a row.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the values in registers")]
pub(super) fn totals<S: Simd, const N: usize>(
    s: S,
    len: usize,
    mut terms: impl FnMut(usize, usize) -> [S::V; N],
) -> [f64; N] {
    let mut totals = [0.0; N];
    for first in (0..len).step_by(ADDITIONS * S::LANES) {
        let mut sums = [s.zero(); N];
        for_vectors::<S>(
            (len - first).min(ADDITIONS * S::LANES),
            #[inline(always)]
            |at, count| {
                let terms = terms(first + at, count);
                for index in 0..N {
                    // The lanes past the end must not count.
                    sums[index] = s.add(sums[index], s.load(&s.lanes(terms[index])[..count]));
                }
            },
        );
        for index in 0..N {
            totals[index] += s.lanes(s.fold_lanes(
                sums[index],
                #[inline(always)]
                |s, a, b| s.add(a, b),
            ))[0]
                .as_f64();
        }
    }
    totals
}

/// `y += weight * x`
#[inline(always)]
pub fn add_scaled<T: num_traits::Float>(weight: T, x: &[T], y: &mut [T]) {
    y.iter_mut().zip(x).for_each(|(y, &x)| *y = *y + weight * x);
}
