//! Batches of matrix products, on the packed micro-kernel.

use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::number::Number;
use mxrs_engine::{parallel_chunks, parallelism};
use mxrs_storage::Context;

use crate::elementwise::{CHUNK, for_chunks};
use crate::layout::transpose_from;
use crate::matmul::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, Upcoming, multiply};
use crate::memory::{Disjoint, even_part, parallel_with_scratch};
use crate::simd::{Simd, for_vectors, prefetch};

/// The most rows, steps of the sum and columns that a task works on at once, so that they stay in the cache.
const BLOCK: [usize; 3] = [288, 256, 512];
/// Packing a panel for fewer rows than this would take as long as multiplying by it.
const FEWEST_ROWS: usize = 24;
/// The multiplications that are worth a task.
const TASK_WORK: usize = 128 << 10;

/// Products of `rows` by `depth` and `depth` by `columns` matrices.
///
/// Each of the three arrays has four axes: `outer`, its matrices' stored rows, `middle`, and their stored columns.
#[derive(Clone, Copy, Debug)]
pub struct Products {
    pub outer: usize,
    pub middle: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Whether each factor is stored as its transpose.
    pub transposed: [bool; 2],
    /// Multiplies the result.
    pub scale: f64,
}

/// One factor, as lines that run along the sum: the rows of the left, or the columns of the right.
#[derive(Clone, Copy)]
struct Factor<'a, T> {
    values: &'a [T],
    /// From one line to the next.
    line: usize,
    /// From one element of a line to the next. This or `line` is one.
    step: usize,
}

impl<T> Factor<'_, T> {
    fn from(self, line: usize, step: usize) -> Self {
        Self { values: &self.values[line * self.line + step * self.step..], ..self }
    }
}

impl Products {
    /// Where a stored matrix of the batch starts.
    fn start(&self, item: usize, (rows, columns): (usize, usize)) -> usize {
        (item / self.middle * rows * self.middle + item % self.middle) * columns
    }

    fn factors<'a, T>(&self, item: usize, values: [&'a [T]; 2]) -> [Factor<'a, T>; 2] {
        let factor = |values: &'a [T], lines: usize, lines_are_rows: bool| {
            let stored = if lines_are_rows { (lines, self.depth) } else { (self.depth, lines) };
            let pitch = self.middle * stored.1;
            let (line, step) = if lines_are_rows { (pitch, 1) } else { (1, pitch) };
            Factor { values: &values[self.start(item, stored)..], line, step }
        };
        [factor(values[0], self.rows, !self.transposed[0]), factor(values[1], self.columns, self.transposed[1])]
    }

    /// The output has elements.
    pub(crate) fn compute<S: Simd>(&self, s: S, context: Context, inputs: [&[S::T]; 2], y: &mut [S::T]) -> Result<()> {
        if self.depth == 0 {
            for_chunks(y, |_, y| y.fill(S::T::default()));
        } else if self.middle == 1
            && self.rows.min(self.columns) == 1
            && self.factors(0, inputs).iter().all(|x| x.step == 1)
        {
            self.by_vectors(s, inputs, y);
        } else {
            self.by_blocks(s, context, inputs, y)?;
        }
        Ok(())
    }

    /// With a vector as one factor nothing is read twice, so packing would not pay.
    fn by_vectors<S: Simd>(&self, s: S, [a, b]: [&[S::T]; 2], y: &mut [S::T]) {
        let (per_task, lines) = (CHUNK.div_ceil(self.depth), self.rows * self.columns);
        let (matrices, vectors) = if self.columns == 1 { (a, b) } else { (b, a) };
        parallel_chunks(y, per_task, |task, y| {
            for (at, y) in (task * per_task..).zip(y) {
                let (line, vector) = (&matrices[at * self.depth..][..self.depth], &vectors[at / lines * self.depth..]);
                *y = S::T::from_f64(self.scale * inner_product(s, line, vector));
            }
        });
    }

    /// Into how many parts the rows and the panels of each product are cut.
    fn parts<S: Simd>(&self, work: usize) -> (usize, usize) {
        let (items, panels) = (self.outer * self.middle, self.columns.div_ceil(S::PANEL));
        let threads = parallelism().min(items.saturating_mul(work) / TASK_WORK).max(1);
        let (mut down, mut across) = (self.rows.div_ceil(BLOCK[0]), self.columns.div_ceil(BLOCK[2]));
        // A few tasks keep the threads busy only if they go round evenly.
        while items * down * across < 4 * threads && (items * down * across) % threads != 0 {
            match (across < panels, self.rows / (down + 1) >= FEWEST_ROWS) {
                (true, _) => across += 1,
                (_, true) => down += 1,
                _ => break,
            }
        }
        (down, across)
    }

    fn by_blocks<S: Simd>(&self, s: S, context: Context, inputs: [&[S::T]; 2], y: &mut [S::T]) -> Result<()> {
        let (items, work) = (self.outer * self.middle, (self.rows * self.columns).saturating_mul(self.depth));
        let ((down, across), per_task) = (self.parts::<S>(work), (TASK_WORK / work.max(1 << 10)).max(1));
        let steps = self.depth.min(BLOCK[1]);
        let copied_rows = if self.factors(0, inputs)[0].step == 1 { 0 } else { self.rows.div_ceil(down) };
        let scratch = [copied_rows * copy_pitch(steps), steps * S::PANEL];
        let (y, tasks) = (Disjoint::new(y), items.div_ceil(per_task) * down * across);
        parallel_with_scratch(context, tasks, scratch, |places: &mut Rows, [copy, panel], task| {
            let (first, rows) = (task / (down * across) * per_task, even_part(self.rows, down, task / across % down));
            let panels = even_part(self.columns.div_ceil(S::PANEL), across, task % across);
            let columns = panels.start * S::PANEL..self.columns.min(panels.end * S::PANEL);
            let line = if copied_rows > 0 { copy_pitch(steps) } else { self.factors(0, inputs)[0].line };
            places.space_evenly(rows.len(), Row { a: line, c: self.middle * self.columns });
            for item in first..items.min(first + per_task) {
                let [a, b] = self.factors(item, inputs);
                let y = y.skip(self.start(item, (self.rows, self.columns)) + rows.start * self.middle * self.columns);
                for done in (0..self.depth).step_by(steps) {
                    let (a, len) = (a.from(rows.start, done), steps.min(self.depth - done));
                    if copied_rows > 0 {
                        copy_transposed(s, (len, rows.len()), (a.values, a.step), (copy, line), 1.0);
                    }
                    let a = if copied_rows > 0 { &*copy } else { a.values };
                    // SAFETY: no other task has these rows and columns of this item.
                    unsafe { self.add_steps(s, (a, places), (b, panel), (done..done + len, columns.clone()), y) };
                }
            }
        })
    }

    /// Takes some steps of the sum, for the rows at `places` and some columns.
    ///
    /// # Safety
    /// No other thread may use those elements of `y`.
    unsafe fn add_steps<S: Simd>(
        &self,
        s: S,
        (a, places): (&[S::T], &Rows),
        (b, panel): (Factor<'_, S::T>, &mut [S::T]),
        (steps, columns): (Range<usize>, Range<usize>),
        y: Disjoint<'_, S::T>,
    ) {
        for first in columns.clone().step_by(S::PANEL) {
            let (b, width) = (b.from(first, steps.start), S::PANEL.min(columns.end - first));
            let (pitch, mut upcoming) = (width.next_multiple_of(S::LANES), Upcoming::default());
            if b.line == 1 {
                copy_rows(s, (steps.len(), width), (b.values, b.step), (panel, pitch), self.scale);
                let next = S::PANEL.min(columns.end - first - width);
                upcoming = Upcoming::columns(b.values.as_ptr(), width, next, b.step);
            } else {
                copy_transposed(s, (width, steps.len()), (b.values, b.line), (panel, pitch), self.scale);
            }
            let product = Product {
                a,
                rows: places,
                runs: &[Run { a: 0, len: steps.len() }],
                step: 1,
                b: panel,
                b_is_cached: true,
                columns: width,
                c: y.skip(first),
                start: if steps.start == 0 { Start::Zero } else { Start::Resume },
                epilogue: BoundEpilogue::default(),
                upcoming: [upcoming, Upcoming::default()],
                repeat: Repeat::ONCE,
            };
            // SAFETY: the caller's promise.
            unsafe { multiply(s, &product) };
        }
    }
}

/// Whole vectors, and one more where a power of two would make the rows share a few cache sets.
fn copy_pitch(len: usize) -> usize {
    len.next_multiple_of(16) | 16
}

/// Copies a matrix, times `scale`, from rows that lie `from` apart to rows `to` apart, padded to whole vectors.
pub(crate) fn copy_rows<S: Simd>(
    s: S,
    (rows, columns): (usize, usize),
    (x, from): (&[S::T], usize),
    (y, to): (&mut [S::T], usize),
    scale: f64,
) {
    s.vectorize(
        #[inline(always)]
        move || {
            let scale = s.splat(S::T::from_f64(scale));
            for row in 0..rows {
                let (x, y) = (&x[row * from..][..columns], &mut y[row * to..][..to]);
                // The rows lie too far apart for the processor's own prefetcher.
                prefetch::<false>(x.as_ptr().wrapping_add(16 * from).cast());
                for_vectors::<S>(
                    columns,
                    #[inline(always)]
                    |at, lanes| s.store(s.mul(s.load(&x[at..][..lanes]), scale), &mut y[at..][..S::LANES]),
                );
            }
        },
    );
}

/// As [`copy_rows`], but the columns of `x` become the rows.
pub(crate) fn copy_transposed<S: Simd>(
    s: S,
    size: (usize, usize),
    x: (&[S::T], usize),
    (y, to): (&mut [S::T], usize),
    scale: f64,
) {
    s.vectorize(
        #[inline(always)]
        move || {
            let scale = s.splat(S::T::from_f64(scale));
            transpose_from(
                s,
                size,
                x,
                #[inline(always)]
                |column, row, _, vector| s.store(s.mul(vector, scale), &mut y[column * to + row..][..S::LANES]),
            );
        },
    );
}

/// Sums move into f64 after each stretch, which bounds their rounding error.
fn inner_product<S: Simd>(s: S, a: &[S::T], b: &[S::T]) -> f64 {
    const CHAINS: usize = 4;
    s.vectorize(
        #[inline(always)]
        || {
            let mut total = 0.0;
            for (a, b) in a.chunks(4096).zip(b[..a.len()].chunks(4096)) {
                let (mut sums, stride) = ([s.zero(); CHAINS], CHAINS * S::LANES);
                for (a, b) in a.chunks_exact(stride).zip(b.chunks_exact(stride)) {
                    for (chain, sum) in sums.iter_mut().enumerate() {
                        *sum = s.mul_add(s.load(&a[chain * S::LANES..]), s.load(&b[chain * S::LANES..]), *sum);
                    }
                }
                let mut sum = s.add(s.add(sums[0], sums[1]), s.add(sums[2], sums[3]));
                for at in (a.len() / stride * stride..a.len()).step_by(S::LANES) {
                    sum = s.mul_add(s.load(&a[at..]), s.load(&b[at..]), sum);
                }
                total += s.lanes(sum)[..S::LANES].iter().map(|lane| lane.as_f64()).sum::<f64>();
            }
            total
        },
    )
}

#[cfg(test)]
mod tests;
