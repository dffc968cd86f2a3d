//! Describes one product to the micro-kernel.

use mxrs_base::epilogue::{Clamp, Epilogue, Gating};
use mxrs_base::number::Float;

use crate::memory::Disjoint;

/// Where a row starts in A and in C.
#[derive(Clone, Copy, Default)]
pub struct Row {
    pub(crate) a: usize,
    pub(crate) c: usize,
}

/// The rows of a product.
#[derive(Default)]
pub struct Rows {
    pub(super) all: Vec<Row>,
    /// The furthest start in each matrix, so that a product's bounds are quick to check.
    pub(super) last: Row,
}

impl Rows {
    pub(crate) fn evenly_spaced(count: usize, step: Row) -> Self {
        let mut rows = Self::default();
        rows.space_evenly(count, step);
        rows
    }

    /// Replaces the rows.
    pub(crate) fn space_evenly(&mut self, count: usize, step: Row) {
        self.reset(count);
        self.push_line(Row::default(), step, count);
    }

    pub(crate) fn push_line(&mut self, first: Row, step: Row, count: usize) {
        self.all.extend((0..count).map(|index| Row { a: first.a + index * step.a, c: first.c + index * step.c }));
        if let Some(row) = self.all.last() {
            self.last = Row { a: self.last.a.max(row.a), c: self.last.c.max(row.c) };
        }
    }

    /// Empties it, and makes room for `count` rows.
    pub(crate) fn reset(&mut self, count: usize) {
        self.all.clear();
        self.all.reserve(count);
        self.last = Row::default();
    }
}

/// Several products of one shape, and how far each lies from the one before in A, B and C.
#[derive(Clone, Copy)]
pub struct Repeat {
    pub(crate) count: usize,
    pub(crate) a: usize,
    pub(crate) b: usize,
    pub(crate) c: usize,
}

impl Repeat {
    pub(crate) const ONCE: Self = Self { count: 1, a: 0, b: 0, c: 0 };
}

/// A stretch of the summed axis that is evenly spaced in A.
#[derive(Clone, Copy)]
pub struct Run {
    pub(crate) a: usize,
    pub(crate) len: usize,
}

impl Run {
    /// Appends this run, joined to the last if it continues that.
    pub(crate) fn append_to(self, runs: &mut Vec<Run>, step: usize) {
        match runs.last_mut() {
            Some(last) if last.a + last.len * step == self.a => last.len += self.len,
            _ => runs.push(self),
        }
    }
}

/// What the sums start from.
#[derive(Clone, Copy)]
pub enum Start<'a, T> {
    Zero,
    /// One value for each column.
    Bias(&'a [T]),
    /// What C holds.
    Resume,
}

impl<T> Start<'_, T> {
    /// For the columns from `first` on.
    #[inline(always)]
    pub(crate) fn skip(self, first: usize) -> Self {
        if let Self::Bias(bias) = self { Self::Bias(&bias[first..]) } else { self }
    }
}

/// What happens to a result before it is stored: first the addition, then the clamp.
#[derive(Clone, Copy, Default)]
pub struct BoundEpilogue<'a, T> {
    /// Laid out as the output is.
    pub residual: Option<&'a [T]>,
    /// Adds what the output holds, as a residual that is overwritten.
    pub in_place: bool,
    pub clamp: Option<Clamp<T>>,
    /// It comes last. Only a direct convolution has one.
    pub gating: Option<Gating>,
}

impl<'a, T: Float> BoundEpilogue<'a, T> {
    pub fn new(epilogue: &Epilogue, residual: Option<&'a [T]>) -> Self {
        let clamp = epilogue.clamp().map(|clamp| clamp.map(T::from_f64));
        Self { residual, in_place: false, clamp, gating: None }
    }

    /// The clamp, or one that changes nothing.
    #[inline(always)]
    pub(crate) fn bounds(&self) -> Clamp<T> {
        self.clamp.unwrap_or(Clamp::unbounded())
    }
}

/// A stretch of memory to prefetch. It is never read, so it need not be valid.
#[derive(Clone, Copy, Default)]
pub struct Upcoming {
    pub(super) address: usize,
    pub(super) bytes: usize,
    /// Unless zero, the same bytes are wanted again at this distance, for each step of the sum.
    pub(super) pitch: usize,
}

impl Upcoming {
    /// As much of `range` as lies in an array of `len` elements.
    pub(crate) fn of<T>(array: *const T, len: usize, range: std::ops::Range<usize>) -> Self {
        let range = range.start.min(len)..range.end.min(len);
        Self { address: array.wrapping_add(range.start).addr(), bytes: range.len() * size_of::<T>(), pitch: 0 }
    }

    /// Some `columns` of as many rows from `start` on as the product has steps.
    pub(crate) fn columns<T>(array: *const T, start: usize, columns: usize, pitch: usize) -> Self {
        Self {
            address: array.wrapping_add(start).addr(),
            bytes: columns * size_of::<T>(),
            pitch: pitch * size_of::<T>(),
        }
    }

    #[inline]
    pub(crate) fn part(self, parts: usize, index: usize) -> Self {
        if parts == 1 || self.bytes == 0 {
            return self;
        }
        let bytes = self.bytes.div_ceil(parts).next_multiple_of(64);
        Self {
            address: self.address + index * bytes,
            bytes: bytes.min(self.bytes.saturating_sub(index * bytes)),
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub struct Product<'a, T> {
    pub(crate) a: &'a [T],
    pub(crate) rows: &'a Rows,
    pub(crate) runs: &'a [Run],
    pub(crate) step: usize,
    /// One row for each summed element, padded to whole vectors. Whatever follows it is prefetched.
    pub(crate) b: &'a [T],
    /// Says that it has just been written, so that prefetching it would be a waste.
    pub(crate) b_is_cached: bool,
    /// At most `Simd::PANEL`, but for `multiply_panels`.
    pub(crate) columns: usize,
    pub(crate) c: Disjoint<'a, T>,
    pub(crate) start: Start<'a, T>,
    pub(crate) epilogue: BoundEpilogue<'a, T>,
    /// Memory that the caller needs next. It is fetched while the multipliers work, and not after.
    pub(crate) upcoming: [Upcoming; 2],
    pub(crate) repeat: Repeat,
}

impl<'a, T: Float> Product<'a, T> {
    /// Some columns of a product that has one run. They start at a panel.
    #[inline(always)]
    pub(crate) fn columns_in(&self, columns: std::ops::Range<usize>) -> Self {
        let residual = self.epilogue.residual.map(|all| &all[columns.start..]);
        Self {
            b: &self.b[columns.start * self.runs[0].len..],
            columns: columns.len(),
            c: self.c.skip(columns.start),
            start: self.start.skip(columns.start),
            epilogue: BoundEpilogue { residual, ..self.epilogue },
            ..*self
        }
    }

    /// The start and the epilogue of one of the `blocks` that its sum is cut into.
    #[inline(always)]
    pub(super) fn ends_of_block(&self, blocks: usize, block: usize) -> (Start<'a, T>, BoundEpilogue<'a, T>) {
        let epilogue = if block + 1 == blocks { self.epilogue } else { BoundEpilogue::default() };
        let start = if block == 0 { self.start } else { Start::Resume };
        (start, BoundEpilogue { in_place: block == 0 && self.epilogue.in_place, ..epilogue })
    }
}
