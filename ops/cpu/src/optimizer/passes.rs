//! The loops that every optimizer's formula runs in.

use mxrs_base::number::{Float, Number};
use mxrs_engine::{parallel_chunks, parallel_for};

use crate::elementwise::CHUNK;
use crate::memory::Disjoint;
use crate::simd::Simd;

/// Running sums that are kept apart, so that vectorising them reorders no addition.
const SUMS: usize = 64;

/// Replaces each element of the arrays in `state` by what `formula` makes of them and of the gradient's.
///
/// A unit that gets no gradient would decay into denormals and slow every later step, so those become zeros.
#[allow(clippy::needless_range_loop, reason = "the compiler vectorises this form")]
pub(super) fn update<S: Simd, const N: usize>(
    s: S,
    grad: &[S::T],
    state: [&mut [S::T]; N],
    formula: impl Fn(S::T, [S::T; N]) -> [S::T; N] + Sync + Copy,
) {
    let state = state.map(Disjoint::new);
    parallel_for(grad.len().div_ceil(CHUNK), |task| {
        let grad = &grad[task * CHUNK..grad.len().min((task + 1) * CHUNK)];
        // SAFETY: each task has its own chunk.
        let mut state = state.map(|all| unsafe { all.slice(task * CHUNK, grad.len()) });
        s.vectorize(
            #[inline(always)]
            move || {
                for part in &mut state {
                    assert_eq!(part.len(), grad.len());
                }
                for at in 0..grad.len() {
                    let new = formula(grad[at], std::array::from_fn(|part| state[part][at]));
                    for part in 0..N {
                        state[part][at] = new[part].flushed();
                    }
                }
            },
        );
    });
}

/// The sums of the squares of what `terms` makes of the arrays' elements, with the same bits on any number of threads.
#[allow(clippy::needless_range_loop, reason = "the compiler vectorises this form")]
pub(crate) fn sums_of_squares<S: Simd, const N: usize, const M: usize>(
    s: S,
    arrays: [&[S::T]; N],
    terms: impl Fn([S::T; N]) -> [S::T; M] + Sync + Copy,
) -> [f64; M] {
    let len = arrays[0].len();
    let mut of_chunks = vec![[0.0; M]; len.div_ceil(CHUNK)];
    parallel_chunks(&mut of_chunks, 1, |task, of_chunk| {
        of_chunk[0] = s.vectorize(
            #[inline(always)]
            move || {
                let mut sums = [[0.0; SUMS]; M];
                for start in (task * CHUNK..len.min((task + 1) * CHUNK)).step_by(SUMS) {
                    let lanes = SUMS.min(len - start);
                    let block: [_; N] = std::array::from_fn(|part| &arrays[part][start..][..lanes]);
                    for lane in 0..lanes {
                        let terms = terms(std::array::from_fn(|part| block[part][lane]));
                        for term in 0..M {
                            sums[term][lane] += terms[term].as_f64() * terms[term].as_f64();
                        }
                    }
                }
                sums.map(|sums| sums.iter().sum())
            },
        );
    });
    std::array::from_fn(|term| of_chunks.iter().map(|sums| sums[term]).sum())
}
