//! Moves whole rows of a matrix.

use mxrs_base::number::Number;
use mxrs_engine::{parallel_chunks, parallelism};

use crate::elementwise::CHUNK;

/// Makes each row of `y` a copy of the row of `x` that `source` names, or else fills it with `otherwise`.
pub fn gather<T: Copy + Send + Sync>(
    (x, y): (&[T], &mut [T]),
    width: usize,
    otherwise: T,
    source: impl Fn(usize) -> Option<usize> + Sync,
) {
    let per_task = CHUNK.div_ceil(width);
    parallel_chunks(y, per_task * width, |task, y| {
        for (row, y) in (task * per_task..).zip(y.chunks_mut(width)) {
            match source(row) {
                Some(source) => y.copy_from_slice(&x[source * width..][..width]),
                None => y.fill(otherwise),
            }
        }
    });
}

/// Makes each row of `y` the sum of the rows of `x` that have it as their target, added in their own order.
pub fn scatter_sum<T: Number>((x, y): (&[T], &mut [T]), width: usize, targets: &[usize]) {
    // Every task reads all the targets, so there are only a few for each thread.
    let per_task = (y.len() / width).div_ceil(4 * parallelism()).max(CHUNK / width).max(1);
    parallel_chunks(y, per_task * width, |task, y| {
        y.fill(T::default());
        let own = task * per_task..(task + 1) * per_task;
        for (x, target) in x.chunks(width).zip(targets).filter(|(_, target)| own.contains(target)) {
            y[(target - own.start) * width..].iter_mut().zip(x).for_each(|(y, &x)| *y = y.plus(x));
        }
    });
}
