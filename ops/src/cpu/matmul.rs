//! The micro-kernel under convolution and dense layers, in all three passes.
//!
//! It multiplies some rows of A by one packed panel of B. A is never packed: element `k` of a run, in a row, lies at
//! `row.a + run.a + k * step`. Rows are pixels and runs are filter taps in the forward and backward-data passes, and
//! the other way round in the backward-weights pass, so no pass needs an im2col buffer.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use smallvec::SmallVec;

use super::memory::{Disjoint, even_part};
use super::simd::{Simd, prefetch};

/// How much of a panel is multiplied by every row before the next part is touched.
const BLOCK_BYTES: usize = 64 << 10;

/// Where a row starts in A and in C.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) a: usize,
    pub(crate) c: usize,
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
    pub(crate) clamp: Option<(T, T)>,
}

/// A stretch of memory to prefetch. It is never read, so it need not be valid.
#[derive(Clone, Copy, Default)]
pub(crate) struct Upcoming {
    address: usize,
    bytes: usize,
}

impl Upcoming {
    /// As much of `range` as lies in an array of `len` elements.
    pub(crate) fn of<T>(array: *const T, len: usize, range: std::ops::Range<usize>) -> Self {
        let range = range.start.min(len)..range.end.min(len);
        Self { address: array.wrapping_add(range.start).addr(), bytes: range.len() * size_of::<T>() }
    }

    pub(crate) fn part(self, parts: usize, index: usize) -> Self {
        let part = even_part(self.bytes, parts, index);
        Self { address: self.address + part.start, bytes: part.len() }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Product<'a, T> {
    pub(crate) a: &'a [T],
    pub(crate) rows: &'a [Row],
    pub(crate) runs: &'a [Run],
    pub(crate) step: usize,
    /// One row for each summed element, padded to whole vectors. Whatever follows it is prefetched.
    pub(crate) b: &'a [T],
    /// At most `Simd::PANEL`.
    pub(crate) columns: usize,
    pub(crate) c: Disjoint<'a, T>,
    pub(crate) start: Start<'a, T>,
    pub(crate) finish: Finish<'a, T>,
    /// Memory that the caller needs next. It is fetched while the multipliers work, and not after.
    pub(crate) upcoming: [Upcoming; 2],
}

/// # Safety
/// No other thread may use the `columns` elements of C at each row.
pub(crate) unsafe fn multiply<S: Simd>(s: S, product: &Product<'_, S::T>) {
    let width = product.columns.next_multiple_of(S::LANES);
    let depth: usize = product.runs.iter().map(|run| run.len).sum();
    check_bounds::<S>(product, depth * width);

    let blocks = (depth * S::PANEL * size_of::<S::T>()).div_ceil(BLOCK_BYTES).max(1);
    let mut rest = product.runs.iter().copied();
    let mut current = Run { a: 0, len: 0 };
    for block in 0..blocks {
        let part = even_part(depth, blocks, block);
        let (mut runs, mut missing) = (SmallVec::<[Run; 64]>::new(), part.len());
        while missing > 0 {
            if current.len == 0 {
                current = rest.next().expect("the runs add up to the depth");
            }
            let len = current.len.min(missing);
            runs.push(Run { a: current.a, len });
            current = Run { a: current.a + len * product.step, len: current.len - len };
            missing -= len;
        }
        let part = Product {
            runs: &runs,
            b: &product.b[part.start * width..],
            start: if block == 0 { product.start } else { Start::Resume },
            finish: if block + 1 == blocks { product.finish } else { Finish::default() },
            upcoming: product.upcoming.map(|all| if blocks > 1 { all.part(blocks, block) } else { all }),
            ..*product
        };
        let depth = runs.iter().map(|run| run.len).sum();
        // SAFETY: a part stays within the bounds that were checked for the whole, and the caller vouches for C.
        unsafe {
            match width / S::LANES {
                1 => multiply_rows::<S, 1>(s, &part, depth),
                3 if const { S::TILE_VECTORS >= 3 } => multiply_rows::<S, 3>(s, &part, depth),
                4 if const { S::TILE_VECTORS >= 4 } => multiply_rows::<S, 4>(s, &part, depth),
                _ => multiply_rows::<S, 2>(s, &part, depth),
            }
        }
    }
}

fn check_bounds<S: Simd>(product: &Product<'_, S::T>, b_len: usize) {
    let Product { a, rows, runs, step, b, columns, c, start, finish, .. } = *product;
    let last = rows.iter().fold(Row { a: 0, c: 0 }, |last, row| Row { a: last.a.max(row.a), c: last.c.max(row.c) });
    assert!(runs.iter().all(|run| run.len > 0 && last.a + run.a + (run.len - 1) * step < a.len()));
    assert!((1..=S::PANEL).contains(&columns) && b_len <= b.len() && last.c + columns <= c.len());
    assert!(finish.residual.is_none_or(|residual| last.c + columns <= residual.len()));
    assert!(!matches!(start, Start::Bias(bias) if bias.len() < columns));
}

/// The tallest tile whose sums, with one row of B and one value of A, fit in the registers.
const fn tile_rows<S: Simd>(vectors: usize) -> usize {
    if vectors == S::TILE_VECTORS { 6 } else { 8 }
}

/// # Safety
/// As for [`tile`].
unsafe fn multiply_rows<S: Simd, const VECTORS: usize>(s: S, product: &Product<'_, S::T>, depth: usize) {
    let tiles = product.rows.len().div_ceil(tile_rows::<S>(VECTORS));
    // Each tile fetches its share of the next block of B and of what the caller needs, a few bytes at every step.
    let block_len = depth * VECTORS * S::LANES;
    let [first, second] = product.upcoming;
    let wanted = [Upcoming::of(product.b.as_ptr(), product.b.len(), block_len..2 * block_len), first, second];
    let stride = wanted.iter().map(|part| part.bytes).sum::<usize>().div_ceil((tiles * depth).max(1)).min(64);
    let mut wanted = wanted.into_iter().filter(|part| part.bytes > 0);
    let mut upcoming = Upcoming { address: product.b.as_ptr().addr(), bytes: 0 };
    // Tiles are as even as can be: a last one of a row or two could not keep the multipliers busy.
    let (short, tall) = (product.rows.len() / tiles.max(1), product.rows.len() % tiles.max(1));
    let mut rest = product.rows;
    for index in 0..tiles {
        let rows;
        (rows, rest) = rest.split_at(short + usize::from(index < tall));
        if upcoming.bytes == 0 {
            upcoming = wanted.next().unwrap_or(upcoming);
        }
        let ahead = (std::ptr::without_provenance(upcoming.address), if upcoming.bytes > 0 { stride } else { 0 });
        // SAFETY: the caller's promises.
        unsafe {
            match rows.len() {
                1 => tile::<S, 1, VECTORS>(s, product, rows, ahead),
                2 => tile::<S, 2, VECTORS>(s, product, rows, ahead),
                3 => tile::<S, 3, VECTORS>(s, product, rows, ahead),
                4 => tile::<S, 4, VECTORS>(s, product, rows, ahead),
                5 => tile::<S, 5, VECTORS>(s, product, rows, ahead),
                7 if const { tile_rows::<S>(VECTORS) >= 7 } => tile::<S, 7, VECTORS>(s, product, rows, ahead),
                8 if const { tile_rows::<S>(VECTORS) >= 8 } => tile::<S, 8, VECTORS>(s, product, rows, ahead),
                _ => tile::<S, 6, VECTORS>(s, product, rows, ahead),
            }
        }
        let fetched = upcoming.bytes.min(depth * stride);
        upcoming = Upcoming { address: upcoming.address + fetched, bytes: upcoming.bytes - fetched };
    }
}

/// # Safety
/// `product` has passed `check_bounds`, its columns fill `VECTORS` vectors, `rows` are among its rows, and their
/// elements of C are this thread's alone.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    product: &Product<'_, S::T>,
    rows: &[Row],
    (upcoming, stride): (*const u8, usize),
) {
    s.vectorize(
        #[inline(always)]
        // SAFETY: `check_bounds` covers every address of A, B, C, the bias and the residual that is read or written.
        move || unsafe {
            let rows = &rows[..ROWS];
            let last_lanes = product.columns - (VECTORS - 1) * S::LANES;
            let lanes = |vector: usize| if vector + 1 == VECTORS { last_lanes } else { S::LANES };
            let c = product.c.as_ptr();

            let mut sums = [[s.zero(); VECTORS]; ROWS];
            for vector in 0..VECTORS {
                let column = vector * S::LANES;
                if let Start::Bias(bias) = product.start {
                    let bias = s.load(from_raw_parts(bias.as_ptr().add(column), lanes(vector)));
                    for row in 0..ROWS {
                        sums[row][vector] = bias;
                    }
                }
                for row in 0..ROWS {
                    prefetch::<true>(c.add(rows[row].c + column).cast());
                    if let Some(residual) = product.finish.residual {
                        prefetch::<true>(residual.as_ptr().add(rows[row].c + column).cast());
                    }
                }
            }

            let mut a = [product.a.as_ptr(); ROWS];
            for row in 0..ROWS {
                a[row] = a[row].wrapping_add(rows[row].a);
            }
            let (mut b, mut upcoming, step) = (product.b.as_ptr(), upcoming, product.step);
            for run in product.runs {
                let (mut at, end) = (run.a, b.add(run.len * VECTORS * S::LANES));
                while b != end {
                    let mut weights = [s.zero(); VECTORS];
                    for vector in 0..VECTORS {
                        weights[vector] = s.load(from_raw_parts(b.add(vector * S::LANES), S::LANES));
                    }
                    prefetch::<false>(upcoming);
                    for row in 0..ROWS {
                        let value = s.splat(*a[row].add(at));
                        for vector in 0..VECTORS {
                            sums[row][vector] = s.mul_add(value, weights[vector], sums[row][vector]);
                        }
                    }
                    (at, b, upcoming) = (at + step, b.add(VECTORS * S::LANES), upcoming.wrapping_add(stride));
                }
            }

            // C is added last, which gives its prefetch the whole loop to arrive.
            let resumed = matches!(product.start, Start::Resume).then_some(c.cast_const());
            if let Some(addend) = resumed {
                add_tile(s, &mut sums, addend, rows, last_lanes);
            }
            if let Some(residual) = product.finish.residual {
                add_tile(s, &mut sums, residual.as_ptr(), rows, last_lanes);
            }
            if let Some((low, high)) = product.finish.clamp {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        sums[row][vector] = s.clamp(sums[row][vector], s.splat(low), s.splat(high));
                    }
                }
            }
            for row in 0..ROWS {
                let c = c.add(rows[row].c);
                for vector in 0..VECTORS {
                    s.store(sums[row][vector], from_raw_parts_mut(c.add(vector * S::LANES), lanes(vector)));
                }
            }
        },
    );
}

/// # Safety
/// `addend` is readable wherever the tile writes C.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "as in `tile`")]
unsafe fn add_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut [[S::V; VECTORS]; ROWS],
    addend: *const S::T,
    rows: &[Row],
    last_lanes: usize,
) {
    for row in 0..ROWS {
        for vector in 0..VECTORS {
            let lanes = if vector + 1 == VECTORS { last_lanes } else { S::LANES };
            // SAFETY: the caller's promise.
            let values = unsafe { from_raw_parts(addend.add(rows[row].c + vector * S::LANES), lanes) };
            sums[row][vector] = s.add(sums[row][vector], s.load(values));
        }
    }
}
