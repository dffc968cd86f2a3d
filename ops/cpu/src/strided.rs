//! Kernels that walk their inputs by strides: broadcasting, permuting axes, and cutting or joining along one.

use mxrs_base::geometry::dense;
use smallvec::SmallVec;

use super::elementwise::for_chunks;

pub(crate) type Strides = SmallVec<[usize; 4]>;

/// The strides that read an array of `shape` as if it were broadcast to `rank` axes.
pub fn broadcast(shape: &[usize], rank: usize) -> Strides {
    let own = shape.iter().zip(dense(shape)).map(|(&len, stride)| if len == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - shape.len()).chain(own).collect()
}

/// A shape with the strides of `N` arrays along it, in as few axes as will do.
///
/// Strides and offsets wrap around, so a stride may stand for a negative one.
pub struct Walk<const N: usize> {
    /// Never empty. The innermost axis is last.
    pub axes: SmallVec<[(usize, [usize; N]); 4]>,
}

impl<const N: usize> Walk<N> {
    pub fn new(shape: &[usize], strides: [&[usize]; N]) -> Self {
        let mut axes = SmallVec::<[(usize, [usize; N]); 4]>::new();
        for (axis, &len) in shape.iter().enumerate().filter(|(_, len)| **len != 1) {
            let steps = strides.map(|strides| strides[axis]);
            match axes.last_mut() {
                Some(outer) if outer.1 == steps.map(|step| step.wrapping_mul(len)) => *outer = (outer.0 * len, steps),
                _ => axes.push((len, steps)),
            }
        }
        if axes.is_empty() {
            axes.push((1, [0; N]));
        }
        Self { axes }
    }

    /// The strides along the innermost axis.
    pub(crate) fn steps(&self) -> [usize; N] {
        self.axes[self.axes.len() - 1].1
    }

    /// Cuts the elements from `start` to `end` into runs along the innermost axis, and calls `body(offsets, len)`.
    pub(crate) fn for_runs(&self, start: usize, end: usize, body: &mut dyn FnMut([usize; N], usize)) {
        if start >= end {
            return;
        }
        let moved = |offsets: [usize; N], steps: &[usize; N], count: usize| {
            std::array::from_fn(|array| offsets[array].wrapping_add(steps[array].wrapping_mul(count)))
        };
        let (outer, (inner, steps)) = (&self.axes[..self.axes.len() - 1], self.axes[self.axes.len() - 1]);
        let (mut position, mut offsets, mut rest) = (Strides::from_elem(0, outer.len()), [0; N], start / inner);
        for (at, (len, steps)) in position.iter_mut().zip(outer).rev() {
            (*at, rest) = (rest % len, rest / len);
            offsets = moved(offsets, steps, *at);
        }
        let (mut skipped, mut left) = (start % inner, end - start);
        while left > 0 {
            let len = (inner - skipped).min(left);
            body(moved(offsets, &steps, skipped), len);
            (skipped, left) = (0, left - len);
            for (at, (len, steps)) in position.iter_mut().zip(outer).rev() {
                (*at, offsets) = (*at + 1, moved(offsets, steps, 1));
                if *at < *len {
                    break;
                }
                (*at, offsets) = (0, moved(offsets, steps, len.wrapping_neg()));
            }
        }
    }

    /// Calls `body(offsets, run)` for each run of a dense output, in parallel.
    pub(crate) fn fill<T: Send>(&self, output: &mut [T], body: &(dyn Fn([usize; N], &mut [T]) + Sync)) {
        for_chunks(output, |start, mut chunk| {
            self.for_runs(start, start + chunk.len(), &mut |offsets, len| {
                body(offsets, chunk.split_off_mut(..len).unwrap_or_default());
            });
        });
    }
}

/// Fills a run of outputs from two runs of inputs, whose strides are zero or one.
pub type RunKernel<T> = fn([usize; 2], &[T], &[T], &mut [T]);

/// What a [`RunKernel`] does, for a function of two elements.
#[inline(always)]
pub fn combine_run<T: Copy>(steps: [usize; 2], a: &[T], b: &[T], y: &mut [T], f: impl Fn(T, T) -> T) {
    let (first_a, first_b) = (a[0], b[0]);
    match steps {
        [0, _] => y.iter_mut().zip(b).for_each(|(y, &b)| *y = f(first_a, b)),
        [_, 0] => y.iter_mut().zip(a).for_each(|(y, &a)| *y = f(a, first_b)),
        _ => y.iter_mut().zip(a).zip(b).for_each(|((y, &a), &b)| *y = f(a, b)),
    }
}

impl Walk<2> {
    /// For broadcasting, where the innermost strides are zero or one.
    pub fn combine<T: Copy + Send + Sync>(&self, a: &[T], b: &[T], y: &mut [T], kernel: RunKernel<T>) {
        let steps = self.steps();
        self.fill(y, &|[left, right], y| kernel(steps, &a[left..], &b[right..], y));
    }

    /// The same for a function of two elements.
    pub fn zip<T: Copy + Send + Sync>(&self, a: &[T], b: &[T], y: &mut [T], f: impl Fn(T, T) -> T + Sync + Copy) {
        let steps = self.steps();
        self.fill(y, &|[left, right], y| combine_run(steps, &a[left..], &b[right..], y, f));
    }
}

/// Where one stretch of each output row comes from.
pub enum Piece<'a> {
    /// `len` bytes of each source row, whose starts are `stride` apart.
    Bytes {
        source: &'a [u8],
        stride: usize,
        len: usize,
    },
    Zeros {
        len: usize,
    },
    /// What the output holds already.
    Kept {
        len: usize,
    },
}

/// Fills each row of `output` with the pieces, one after the other.
pub fn join(pieces: &[Piece<'_>], output: &mut [u8]) {
    const TASK_BYTES: usize = 64 << 10;
    let len_of = |piece: &Piece<'_>| match *piece {
        Piece::Bytes { len, .. } | Piece::Zeros { len } | Piece::Kept { len } => len,
    };
    let row_len = pieces.iter().map(len_of).sum::<usize>().max(1);
    let rows_per_task = (TASK_BYTES / row_len).max(1);
    mxrs_engine::parallel_chunks(output, rows_per_task * row_len, |task, rows| {
        for (row, mut output) in (task * rows_per_task..).zip(rows.chunks_mut(row_len)) {
            for piece in pieces.iter().filter(|piece| len_of(piece) > 0) {
                let part = output.split_off_mut(..len_of(piece)).unwrap_or_default();
                match *piece {
                    Piece::Bytes { source, stride, len } => part.copy_from_slice(&source[row * stride..][..len]),
                    Piece::Zeros { .. } => part.fill(0),
                    Piece::Kept { .. } => {}
                }
            }
        }
    });
}
