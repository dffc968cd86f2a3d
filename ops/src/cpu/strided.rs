//! Kernels that walk their inputs by strides: broadcasting, permuting axes, and cutting or joining along one.

use smallvec::SmallVec;

use super::elementwise::{for_chunks, zip_run};

pub(crate) type Strides = SmallVec<[usize; 4]>;

/// The strides of a dense array.
pub(crate) fn dense(shape: &[usize]) -> Strides {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// The strides that read an array of `shape` as if it were broadcast to `rank` axes.
pub(crate) fn broadcast(shape: &[usize], rank: usize) -> Strides {
    let own = shape.iter().zip(dense(shape)).map(|(&len, stride)| if len == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - shape.len()).chain(own).collect()
}

/// A shape with the strides of `N` arrays along it, in as few axes as will do.
pub(crate) struct Walk<const N: usize> {
    /// Never empty. The innermost axis is last.
    pub(crate) axes: SmallVec<[(usize, [usize; N]); 4]>,
}

impl<const N: usize> Walk<N> {
    pub(crate) fn new(shape: &[usize], strides: [&[usize]; N]) -> Self {
        let mut axes = SmallVec::<[(usize, [usize; N]); 4]>::new();
        for (axis, &len) in shape.iter().enumerate().filter(|(_, len)| **len != 1) {
            let steps = strides.map(|strides| strides[axis]);
            match axes.last_mut() {
                Some(outer) if outer.1 == steps.map(|step| step * len) => *outer = (outer.0 * len, steps),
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
    pub(crate) fn for_runs(&self, mut start: usize, end: usize, body: &mut dyn FnMut([usize; N], usize)) {
        let inner = self.axes[self.axes.len() - 1].0;
        while start < end {
            let (mut offsets, mut rest) = ([0; N], start);
            for (len, steps) in self.axes.iter().rev() {
                offsets.iter_mut().zip(steps).for_each(|(offset, step)| *offset += rest % len * step);
                rest /= len;
            }
            let len = (inner - start % inner).min(end - start);
            body(offsets, len);
            start += len;
        }
    }

    /// Calls `body(offsets, run)` for each run of a dense output, in parallel.
    fn fill<T: Send>(&self, output: &mut [T], body: &(dyn Fn([usize; N], &mut [T]) + Sync)) {
        for_chunks(output, |start, mut chunk| {
            self.for_runs(start, start + chunk.len(), &mut |offsets, len| {
                body(offsets, chunk.split_off_mut(..len).unwrap_or_default());
            });
        });
    }
}

impl Walk<1> {
    pub(crate) fn copy<T: Copy + Send + Sync>(&self, x: &[T], y: &mut [T]) {
        self.fill(y, &|[at], y| match self.steps() {
            [0] => y.fill(x[at]),
            [1] => y.copy_from_slice(&x[at..][..y.len()]),
            [step] => y.iter_mut().zip(x[at..].iter().step_by(step)).for_each(|(y, &x)| *y = x),
        });
    }
}

impl Walk<2> {
    /// For broadcasting, where the innermost strides are zero or one.
    pub(crate) fn zip<T: Copy + Send + Sync>(
        &self,
        a: &[T],
        b: &[T],
        y: &mut [T],
        f: impl Fn(T, T) -> T + Sync + Copy,
    ) {
        self.fill(y, &|[left, right], y| {
            let (a, b) = (&a[left..], &b[right..]);
            let (first_a, first_b) = (a[0], b[0]);
            match self.steps() {
                [0, _] => y.iter_mut().zip(b).for_each(|(y, &b)| *y = f(first_a, b)),
                [_, 0] => y.iter_mut().zip(a).for_each(|(y, &a)| *y = f(a, first_b)),
                _ => zip_run(a, b, y, f),
            }
        });
    }
}

/// Where one stretch of each output row comes from.
pub(crate) enum Piece<'a> {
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
pub(crate) fn join(pieces: &[Piece<'_>], output: &mut [u8]) {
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
