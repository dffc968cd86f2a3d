//! The micro-kernel under convolution and dense layers, in all three passes.
//!
//! It multiplies some rows of A by one packed panel of B. A is never packed: element `k` of a run, in a row, lies at
//! `row.a + run.a + k * step`. Rows are pixels and runs are filter taps in the forward and backward-data passes, and
//! the other way round in the backward-weights pass, so no pass needs an im2col buffer.

mod tile;

use smallvec::SmallVec;

use self::tile::{Ahead, tile_rows, tiles};
use super::memory::{Disjoint, even_part};
use super::number::Float;
use super::simd::Simd;

/// How much of a panel is multiplied by every row before the next part is touched.
const BLOCK_BYTES: usize = 64 << 10;

/// Where a row starts in A and in C.
#[derive(Clone, Copy, Default)]
pub(crate) struct Row {
    pub(crate) a: usize,
    pub(crate) c: usize,
}

/// The rows of a product.
#[derive(Default)]
pub(crate) struct Rows {
    all: Vec<Row>,
    /// The furthest start in each matrix, so that a product's bounds are quick to check.
    last: Row,
}

impl Rows {
    pub(crate) fn evenly_spaced(count: usize, step: Row) -> Self {
        let mut rows = Self::default();
        rows.push_line(Row::default(), step, count);
        rows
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
pub(crate) struct Repeat {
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
pub(crate) struct Run {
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
pub(crate) enum Start<'a, T> {
    Zero,
    /// One value for each column.
    Bias(&'a [T]),
    /// What C holds.
    Resume,
}

/// What happens to a result before it is stored: first the addition, then the clamp.
#[derive(Clone, Copy, Default)]
pub(crate) struct Finish<'a, T> {
    /// Laid out as the output is.
    pub(crate) residual: Option<&'a [T]>,
    /// Adds what the output holds, as a residual that is overwritten.
    pub(crate) in_place: bool,
    pub(crate) clamp: Option<(T, T)>,
}

impl<T: Float> Finish<'_, T> {
    /// The clamp, or one that changes nothing.
    #[inline(always)]
    pub(crate) fn bounds(&self) -> (T, T) {
        self.clamp.unwrap_or((T::neg_infinity(), T::infinity()))
    }
}

/// A stretch of memory to prefetch. It is never read, so it need not be valid.
#[derive(Clone, Copy, Default)]
pub(crate) struct Upcoming {
    address: usize,
    bytes: usize,
    /// Unless zero, the same bytes are wanted again at this distance, for each step of the sum.
    pitch: usize,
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

    pub(crate) fn part(self, parts: usize, index: usize) -> Self {
        let bytes = self.bytes.div_ceil(parts).next_multiple_of(64);
        Self {
            address: self.address + index * bytes,
            bytes: bytes.min(self.bytes.saturating_sub(index * bytes)),
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Product<'a, T> {
    pub(crate) a: &'a [T],
    pub(crate) rows: &'a Rows,
    pub(crate) runs: &'a [Run],
    pub(crate) step: usize,
    /// One row for each summed element, padded to whole vectors. Whatever follows it is prefetched.
    pub(crate) b: &'a [T],
    /// Says that it has just been written, so that prefetching it would be a waste.
    pub(crate) b_is_cached: bool,
    /// At most `Simd::PANEL`.
    pub(crate) columns: usize,
    pub(crate) c: Disjoint<'a, T>,
    pub(crate) start: Start<'a, T>,
    pub(crate) finish: Finish<'a, T>,
    /// Memory that the caller needs next. It is fetched while the multipliers work, and not after.
    pub(crate) upcoming: [Upcoming; 2],
    pub(crate) repeat: Repeat,
}

/// # Safety
/// No other thread may use the `columns` elements of C at each row.
pub(crate) unsafe fn multiply<S: Simd>(s: S, product: &Product<'_, S::T>) {
    let width = product.columns.next_multiple_of(S::LANES);
    let depth: usize = product.runs.iter().map(|run| run.len).sum();
    check_bounds::<S>(product, depth * width);

    let blocks = (depth * width * size_of::<S::T>()).div_ceil(BLOCK_BYTES);
    if blocks <= 1 {
        // SAFETY: the bounds are checked, and the caller vouches for C.
        return unsafe { multiply_block(s, product, depth) };
    }
    let (mut rest, mut current) = (product.runs.iter().copied(), Run { a: 0, len: 0 });
    let mut runs = SmallVec::<[Run; 16]>::new();
    for block in 0..blocks {
        let part = even_part(depth, blocks, block);
        let mut missing = part.len();
        runs.clear();
        while missing > 0 {
            if current.len == 0 {
                current = rest.next().expect("the runs add up to the depth");
            }
            let len = current.len.min(missing);
            runs.push(Run { a: current.a, len });
            current = Run { a: current.a + len * product.step, len: current.len - len };
            missing -= len;
        }
        let finish = if block + 1 == blocks { product.finish } else { Finish::default() };
        let product = Product {
            runs: &runs,
            b: &product.b[part.start * width..],
            start: if block == 0 { product.start } else { Start::Resume },
            finish: Finish { in_place: block == 0 && product.finish.in_place, ..finish },
            upcoming: product.upcoming.map(|all| all.part(blocks, block)),
            ..*product
        };
        // SAFETY: as above, since a part stays within the bounds of the whole.
        unsafe { multiply_block(s, &product, part.len()) };
    }
}

fn check_bounds<S: Simd>(product: &Product<'_, S::T>, b_len: usize) {
    let Product { a, rows, runs, step, b, columns, c, start, finish, repeat, .. } = *product;
    let more = repeat.count.saturating_sub(1);
    let last = Row { a: rows.last.a + more * repeat.a, c: rows.last.c + more * repeat.c };
    assert!(runs.iter().all(|run| run.len > 0 && last.a + run.a + (run.len - 1) * step < a.len()));
    assert!((1..=S::PANEL).contains(&columns) && more * repeat.b + b_len <= b.len() && last.c + columns <= c.len());
    assert!(finish.residual.is_none_or(|residual| last.c + columns <= residual.len()));
    assert!(!matches!(start, Start::Bias(bias) if bias.len() < columns));
}

/// # Safety
/// `product` has passed `check_bounds`, and its elements of C are this thread's alone.
unsafe fn multiply_block<S: Simd>(s: S, product: &Product<'_, S::T>, depth: usize) {
    // SAFETY: the caller's promises.
    unsafe {
        match product.columns.div_ceil(S::LANES) {
            1 => multiply_rows::<S, 1>(s, product, depth),
            3 if const { S::TILE_VECTORS >= 3 } => multiply_rows::<S, 3>(s, product, depth),
            4 if const { S::TILE_VECTORS >= 4 } => multiply_rows::<S, 4>(s, product, depth),
            _ => multiply_rows::<S, 2>(s, product, depth),
        }
    }
}

/// # Safety
/// As for [`multiply_block`], and the columns fill `VECTORS` vectors.
unsafe fn multiply_rows<S: Simd, const VECTORS: usize>(s: S, product: &Product<'_, S::T>, depth: usize) {
    let Product { rows: Rows { all: rows, .. }, b, repeat, upcoming, .. } = *product;
    // Tiles are as even as can be: a last one of a row or two could not keep the multipliers busy.
    let count = rows.len().div_ceil(tile_rows::<S>(VECTORS)).max(1);
    let height = rows.len() / count;
    let (tall, short) = rows.split_at(rows.len() % count * (height + 1));

    let block_len = depth * VECTORS * S::LANES;
    let next_b = |index: usize| {
        let start = if repeat.count > 1 { (index + 1) * repeat.b } else { block_len };
        Upcoming::of(b.as_ptr(), if product.b_is_cached { 0 } else { b.len() }, start..start + block_len)
    };
    let mut ahead = Ahead::new(upcoming, next_b(0).bytes * repeat.count, (count * repeat.count, depth));
    for index in 0..repeat.count {
        ahead.fetch_first(next_b(index));
        for (rows, height) in [(tall, height + 1), (short, height)] {
            let ahead = &mut ahead;
            // SAFETY: the caller's promises.
            unsafe {
                match height {
                    _ if rows.is_empty() => {}
                    1 => tiles::<S, 1, VECTORS>(s, product, (rows, index), ahead),
                    2 => tiles::<S, 2, VECTORS>(s, product, (rows, index), ahead),
                    3 => tiles::<S, 3, VECTORS>(s, product, (rows, index), ahead),
                    4 => tiles::<S, 4, VECTORS>(s, product, (rows, index), ahead),
                    5 => tiles::<S, 5, VECTORS>(s, product, (rows, index), ahead),
                    7 if const { tile_rows::<S>(VECTORS) >= 7 } => {
                        tiles::<S, 7, VECTORS>(s, product, (rows, index), ahead)
                    }
                    8 if const { tile_rows::<S>(VECTORS) >= 8 } => {
                        tiles::<S, 8, VECTORS>(s, product, (rows, index), ahead)
                    }
                    _ => tiles::<S, 6, VECTORS>(s, product, (rows, index), ahead),
                }
            }
        }
    }
}
