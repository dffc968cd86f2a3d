//! The innermost loop: a few rows by a few vectors of sums, held in registers.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::{BoundEpilogue, Product, Row, Start, Upcoming};
use crate::simd::{Pairs, Simd, prefetch, unrolled};

/// What the elements of A and B are.
pub(super) trait Factors<S: Simd> {
    /// Whether the sum is gone over twice, for a half of each pair.
    const BY_HALVES: bool = false;

    #[inline(always)]
    fn factor<const SECOND: bool>(_: S, element: S::V) -> S::V {
        element
    }

    #[inline(always)]
    fn mul_add(s: S, a: S::V, b: S::V, sum: S::V) -> S::V {
        s.mul_add(a, b, sum)
    }
}

pub(super) struct Numbers;

impl<S: Simd> Factors<S> for Numbers {}

pub(super) struct Bf16Pairs;

impl<S: Pairs> Factors<S> for Bf16Pairs {
    // Both halves in one step would need more registers than the sums leave.
    const BY_HALVES: bool = !S::IS_NATIVE;

    #[inline(always)]
    fn factor<const SECOND: bool>(s: S, pairs: S::V) -> S::V {
        if S::IS_NATIVE { pairs } else { s.half::<SECOND>(pairs) }
    }

    #[inline(always)]
    fn mul_add(s: S, a: S::V, b: S::V, sum: S::V) -> S::V {
        if S::IS_NATIVE { s.dot(a, b, sum) } else { s.mul_add(a, b, sum) }
    }
}

/// The tallest tile whose sums, with one row of B and one value of A, fit in the registers. By lane, each row has a
/// vector of A, and six rows of four vectors would spill.
pub(crate) const fn tile_rows<S: Simd>(vectors: usize) -> usize {
    match vectors {
        3 if S::MULTIPLIES_BY_LANE => 6,
        4 if S::MULTIPLIES_BY_LANE => 5,
        _ if vectors == S::TILE_VECTORS => 6,
        _ => 8,
    }
}

/// Shares out what is to be prefetched, so that every step of every tile fetches a few bytes.
pub(super) struct Ahead {
    wanted: [Upcoming; 3],
    stride: usize,
    depth: usize,
}

impl Ahead {
    /// `first_bytes` are all that [`fetch_first`](Self::fetch_first) will be given.
    pub(super) fn new([second, third]: [Upcoming; 2], first_bytes: usize, (tiles, depth): (usize, usize)) -> Self {
        let stride = (first_bytes + second.bytes + third.bytes).div_ceil((tiles * depth).max(1)).min(64);
        Self { wanted: [Upcoming::default(), second, third], stride, depth }
    }

    pub(super) fn fetch_first(&mut self, first: Upcoming) {
        self.wanted[0] = first;
    }

    /// Where a tile starts to fetch and how far it moves in a step, if anything is left.
    #[inline(always)]
    fn take(&mut self) -> Option<(*const u8, usize)> {
        let part = self.wanted.iter_mut().find(|part| part.bytes > 0)?;
        let (stride, bytes) = if part.pitch > 0 { (part.pitch, 64) } else { (self.stride, self.stride * self.depth) };
        let address = std::ptr::without_provenance(part.address);
        (part.address, part.bytes) = (part.address + bytes, part.bytes.saturating_sub(bytes));
        Some((address, stride))
    }
}

/// Computes `rows`, `ROWS` at a time, of the product with this `index` among the repeats.
///
/// # Safety
/// `product` has passed `check_bounds`, its columns fill `VECTORS` vectors, `rows` are among its rows, and their
/// elements of C are this thread's alone.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
pub(super) unsafe fn tiles<S: Simd, F: Factors<S>, const ROWS: usize, const VECTORS: usize>(
    s: S,
    product: &Product<'_, S::T>,
    (rows, index): (&[Row], usize),
    ahead: &mut Ahead,
) {
    s.vectorize(
        #[inline(always)]
        // SAFETY: `check_bounds` covers every address of A, B, C, the bias and the residual that is read or written.
        move || unsafe {
            let last_lanes = product.columns - (VECTORS - 1) * S::LANES;
            let lanes = |vector: usize| if vector + 1 == VECTORS { last_lanes } else { S::LANES };
            let c = product.c.as_ptr().add(index * product.repeat.c);
            let residual = product.epilogue.residual.map(|all| all.as_ptr().add(index * product.repeat.c));
            let first = product.a.as_ptr().wrapping_add(index * product.repeat.a);
            let b = product.b.as_ptr().add(index * product.repeat.b);
            for rows in rows.as_chunks::<ROWS>().0 {
                let mut sums = first_sums::<S, ROWS, VECTORS>(s, product.start, lanes);
                prefetch_tile::<S, ROWS, VECTORS>(c, rows);
                if let Some(residual) = residual {
                    prefetch_tile::<S, ROWS, VECTORS>(residual, rows);
                }

                let mut a = [first; ROWS];
                for row in 0..ROWS {
                    a[row] = a[row].wrapping_add(rows[row].a);
                }
                let upcoming = ahead.take().unwrap_or((b.cast(), 0));
                steps::<S, F, false, ROWS, VECTORS>(s, &mut sums, product, (a, b), upcoming);
                if const { F::BY_HALVES } {
                    steps::<S, F, true, ROWS, VECTORS>(s, &mut sums, product, (a, b), (b.cast(), 0));
                }
                finish_tile(s, &mut sums, (&product.start, &product.epilogue), (c, residual), rows, lanes);
            }
        },
    );
}

/// `lanes` says how many of each vector's are columns.
///
/// # Safety
/// A bias has those columns.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "as in `tiles`")]
pub(super) unsafe fn first_sums<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    start: Start<'_, S::T>,
    lanes: impl Fn(usize) -> usize,
) -> [[S::V; VECTORS]; ROWS] {
    let mut sums = [[s.zero(); VECTORS]; ROWS];
    if let Start::Bias(bias) = start {
        for vector in 0..VECTORS {
            // SAFETY: the caller's promise.
            let bias = s.load(unsafe { from_raw_parts(bias.as_ptr().wrapping_add(vector * S::LANES), lanes(vector)) });
            for row in 0..ROWS {
                sums[row][vector] = bias;
            }
        }
    }
    sums
}

/// Puts the sums through the epilogue, and stores them. C is added last, which gives its prefetch time to arrive.
///
/// # Safety
/// C and the residual have the `rows` and `lanes`, and those of C are this thread's alone.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "as in `tiles`")]
pub(super) unsafe fn finish_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut [[S::V; VECTORS]; ROWS],
    (start, epilogue): (&Start<'_, S::T>, &BoundEpilogue<'_, S::T>),
    (c, residual): (*mut S::T, Option<*const S::T>),
    rows: &[Row; ROWS],
    lanes: impl Fn(usize) -> usize + Copy,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if matches!(start, Start::Resume) || epilogue.in_place {
            add_tile(s, sums, c, rows, lanes);
        }
        if let Some(residual) = residual {
            add_tile(s, sums, residual, rows, lanes);
        }
        if let Some(clamp) = epilogue.clamp {
            let clamp = s.splat_clamp(clamp);
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector] = s.clamp(sums[row][vector], clamp);
                }
            }
        }
        for row in 0..ROWS {
            let c = c.add(rows[row].c);
            for vector in 0..VECTORS {
                s.store(sums[row][vector], from_raw_parts_mut(c.wrapping_add(vector * S::LANES), lanes(vector)));
            }
        }
    }
}

/// Every step of the sum.
///
/// # Safety
/// The rows of A, and B, are readable for all the product's runs.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "as in `tiles`")]
unsafe fn steps<S: Simd, F: Factors<S>, const SECOND: bool, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut [[S::V; VECTORS]; ROWS],
    &Product { runs, step, .. }: &Product<'_, S::T>,
    (a, mut b): ([*const S::T; ROWS], *const S::T),
    (mut upcoming, stride): (*const u8, usize),
) {
    // SAFETY: the caller's promise.
    unsafe {
        for run in runs {
            let (mut at, end) = (run.a, b.add(run.len * VECTORS * S::LANES));
            if const { S::MULTIPLIES_BY_LANE } && step == 1 {
                for _ in 0..run.len / S::LANES {
                    let a = a.map(|row| row.add(at));
                    steps_by_lane::<S, F, SECOND, ROWS, VECTORS>(s, sums, a, b, (upcoming, stride));
                    (at, b) = (at + S::LANES, b.add(S::LANES * VECTORS * S::LANES));
                    upcoming = upcoming.wrapping_add(S::LANES * stride);
                }
            }
            while b != end {
                let mut weights = [s.zero(); VECTORS];
                for vector in 0..VECTORS {
                    weights[vector] =
                        F::factor::<SECOND>(s, s.load(from_raw_parts(b.add(vector * S::LANES), S::LANES)));
                }
                prefetch::<false>(upcoming);
                for row in 0..ROWS {
                    let value = F::factor::<SECOND>(s, s.splat(*a[row].add(at)));
                    for vector in 0..VECTORS {
                        sums[row][vector] = F::mul_add(s, value, weights[vector], sums[row][vector]);
                    }
                }
                (at, b, upcoming) = (at + step, b.add(VECTORS * S::LANES), upcoming.wrapping_add(stride));
            }
        }
    }
}

/// As many steps as a vector has lanes, with one load for each row of A.
///
/// # Safety
/// The rows of A, and B, are readable for so many steps.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "as in `tiles`")]
unsafe fn steps_by_lane<S: Simd, F: Factors<S>, const SECOND: bool, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut [[S::V; VECTORS]; ROWS],
    a: [*const S::T; ROWS],
    b: *const S::T,
    (upcoming, stride): (*const u8, usize),
) {
    // SAFETY: the caller's promise.
    let load = |start: *const S::T| F::factor::<SECOND>(s, s.load(unsafe { from_raw_parts(start, S::LANES) }));
    let values = a.map(load);
    unrolled!(LANE < S::LANES => {
        prefetch::<false>(upcoming.wrapping_add(LANE * stride));
        for vector in 0..VECTORS {
            let weights = load(b.wrapping_add((LANE * VECTORS + vector) * S::LANES));
            for row in 0..ROWS {
                sums[row][vector] = F::mul_add(s, s.splat_lane(values[row], LANE), weights, sums[row][vector]);
            }
        }
    }, ());
}

#[inline(always)]
pub(super) fn prefetch_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(matrix: *const S::T, rows: &[Row; ROWS]) {
    for row in rows {
        for line in 0..(VECTORS * size_of::<S::V>()).div_ceil(64) {
            prefetch::<true>(matrix.wrapping_add(row.c).cast::<u8>().wrapping_add(64 * line));
        }
    }
}

/// # Safety
/// `addend` is readable wherever the tile writes C.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "as in `tiles`")]
unsafe fn add_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut [[S::V; VECTORS]; ROWS],
    addend: *const S::T,
    rows: &[Row; ROWS],
    lanes: impl Fn(usize) -> usize,
) {
    for row in 0..ROWS {
        for vector in 0..VECTORS {
            // SAFETY: the caller's promise.
            let values = unsafe { from_raw_parts(addend.wrapping_add(rows[row].c + vector * S::LANES), lanes(vector)) };
            sums[row][vector] = s.add(sums[row][vector], s.load(values));
        }
    }
}
