//! The micro-kernel under convolution and dense layers, in all three passes.
//!
//! It multiplies some rows of A by one packed panel of B. A is never packed: element `k` of a run, in a row, lies at
//! `row.a + run.a + k * step`. Rows are pixels and runs are filter taps in the forward and backward-data passes, and
//! the other way round in the backward-weights pass, so no pass needs an im2col buffer.

mod pairing;
mod panels;
mod product;
#[cfg(test)]
mod tests;
mod tile;

use std::slice::from_raw_parts_mut;

use mxrs_base::epilogue::Gating;
use mxrs_base::number::Float;
use smallvec::SmallVec;

pub(crate) use self::pairing::{Halves, Neighbours, TwoRows};
pub(crate) use self::panels::{Home, MOST_PANELS, Panels, multiply_panels};
pub use self::product::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, Upcoming};
pub(crate) use self::tile::tile_rows;
use self::tile::{Ahead, Bf16Pairs, Factors, Numbers, tiles};
use super::machine::cache_bytes;
use super::memory::even_part;
use super::simd::{ABREAST, PairKernel, Pairs, Simd, Vector, for_vectors, with_abreast};

/// Into how many parts a panel of `len` elements is cut. Each is multiplied by every row before the next is touched.
fn block_count<T>(len: usize) -> usize {
    (len * size_of::<T>()).div_ceil((cache_bytes() / 8).min(128 << 10))
}

/// # Safety
/// No other thread may use the `columns` elements of C at each row.
pub(crate) unsafe fn multiply<S: Simd>(s: S, product: &Product<'_, S::T>) {
    // SAFETY: the caller's promise.
    unsafe { multiply_as::<S, Numbers>(s, product, &product.rows.all) }
}

/// The same where each element of A and of B is a pair of bfloat16, whose two products are both added.
///
/// # Safety
/// As for [`multiply`].
pub(crate) unsafe fn multiply_pairs<S: Simd>(s: S, product: &Product<'_, S::T>) {
    struct Kernel<'a, T>(&'a Product<'a, T>);

    impl<T: Float> PairKernel<T> for Kernel<'_, T> {
        fn run<S: Pairs<T = T>>(self, s: S) {
            // SAFETY: the promise of the function that makes it.
            unsafe { multiply_as::<S, Bf16Pairs>(s, self.0, &self.0.rows.all) }
        }
    }

    s.with_pairs(Kernel(product));
}

/// Puts a product's results through its epilogue's gating, if it has one, while they are in the first cache.
///
/// # Safety
/// As for [`multiply`].
pub(crate) unsafe fn apply_gating<S: Simd>(s: S, product: &Product<'_, S::T>) {
    if let Some(gating) = product.epilogue.gating {
        // SAFETY: the caller's promise.
        with_abreast!(ABREAST, N => unsafe { gate_rows::<S, N>(s, gating, product) });
    }
}

/// # Safety
/// As for [`multiply`].
unsafe fn gate_rows<S: Simd, const N: usize>(
    s: S,
    gating: Gating,
    &Product { rows, columns, c, .. }: &Product<'_, S::T>,
) {
    assert!(rows.last.c + columns <= c.len());
    s.vectorize(
        #[inline(always)]
        move || {
            for rows in rows.all.chunks(N) {
                // The last row stands in for those that are missing: all are read before any is written.
                let starts: [usize; N] = std::array::from_fn(|at| rows[at.min(rows.len() - 1)].c);
                for_vectors::<S>(
                    columns,
                    #[inline(always)]
                    |column, lanes| {
                        let mut values = [s.zero(); N];
                        for (value, start) in values.iter_mut().zip(starts) {
                            // SAFETY: the caller's rows, within the bounds that are checked above.
                            *value = s.load(unsafe { from_raw_parts_mut(c.as_ptr().add(start + column), lanes) });
                        }
                        for (value, start) in Vector(s, values).gated(gating).1.into_iter().zip(starts) {
                            // SAFETY: as above.
                            s.store(value, unsafe { from_raw_parts_mut(c.as_ptr().add(start + column), lanes) });
                        }
                    },
                );
            }
        },
    );
}

/// # Safety
/// As for [`multiply`], and `rows` are among the product's.
unsafe fn multiply_as<S: Simd, F: Factors<S>>(s: S, product: &Product<'_, S::T>, rows: &[Row]) {
    let width = product.columns.next_multiple_of(S::LANES);
    let depth: usize = product.runs.iter().map(|run| run.len).sum();
    assert!(product.columns <= S::PANEL);
    check_bounds(product, depth * width);

    let blocks = block_count::<S::T>(depth * width);
    if blocks <= 1 {
        // SAFETY: the bounds are checked, and the caller vouches for C.
        return unsafe { multiply_block::<S, F>(s, product, rows, depth) };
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
        let upcoming = product.upcoming.map(|all| all.part(blocks, block));
        let (start, epilogue) = product.ends_of_block(blocks, block);
        let product =
            Product { runs: &runs, b: &product.b[part.start * width..], start, epilogue, upcoming, ..*product };
        // SAFETY: as above, since a part stays within the bounds of the whole.
        unsafe { multiply_block::<S, F>(s, &product, rows, part.len()) };
    }
}

fn check_bounds<T: Float>(product: &Product<'_, T>, b_len: usize) {
    let Product { a, rows, runs, step, b, columns, c, start, epilogue, repeat, .. } = *product;
    let more = repeat.count.saturating_sub(1);
    let last = Row { a: rows.last.a + more * repeat.a, c: rows.last.c + more * repeat.c };
    assert!(runs.iter().all(|run| run.len > 0 && last.a + run.a + (run.len - 1) * step < a.len()));
    assert!(columns > 0 && more * repeat.b + b_len <= b.len() && last.c + columns <= c.len());
    assert!(epilogue.residual.is_none_or(|residual| last.c + columns <= residual.len()));
    assert!(!matches!(start, Start::Bias(bias) if bias.len() < columns));
}

/// # Safety
/// `product` has passed `check_bounds`, `rows` are among its own, and its elements of C are this thread's alone.
unsafe fn multiply_block<S: Simd, F: Factors<S>>(s: S, product: &Product<'_, S::T>, rows: &[Row], depth: usize) {
    // SAFETY: the caller's promises.
    unsafe {
        match product.columns.div_ceil(S::LANES) {
            1 => multiply_rows::<S, F, 1>(s, product, rows, depth),
            3 if const { S::TILE_VECTORS >= 3 } => multiply_rows::<S, F, 3>(s, product, rows, depth),
            4 if const { S::TILE_VECTORS >= 4 } => multiply_rows::<S, F, 4>(s, product, rows, depth),
            _ => multiply_rows::<S, F, 2>(s, product, rows, depth),
        }
    }
}

/// # Safety
/// As for [`multiply_block`], and the columns fill `VECTORS` vectors.
unsafe fn multiply_rows<S: Simd, F: Factors<S>, const VECTORS: usize>(
    s: S,
    product: &Product<'_, S::T>,
    rows: &[Row],
    depth: usize,
) {
    let Product { b, repeat, upcoming, .. } = *product;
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
                    1 => tiles::<S, F, 1, VECTORS>(s, product, (rows, index), ahead),
                    2 => tiles::<S, F, 2, VECTORS>(s, product, (rows, index), ahead),
                    3 => tiles::<S, F, 3, VECTORS>(s, product, (rows, index), ahead),
                    4 => tiles::<S, F, 4, VECTORS>(s, product, (rows, index), ahead),
                    6 if const { tile_rows::<S>(VECTORS) >= 6 } => {
                        tiles::<S, F, 6, VECTORS>(s, product, (rows, index), ahead)
                    }
                    7 if const { tile_rows::<S>(VECTORS) >= 7 } => {
                        tiles::<S, F, 7, VECTORS>(s, product, (rows, index), ahead)
                    }
                    8 if const { tile_rows::<S>(VECTORS) >= 8 } => {
                        tiles::<S, F, 8, VECTORS>(s, product, (rows, index), ahead)
                    }
                    _ => tiles::<S, F, 5, VECTORS>(s, product, (rows, index), ahead),
                }
            }
        }
    }
}
