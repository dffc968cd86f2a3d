//! Products of a few rows and several panels.
//!
//! A multiply-add takes four or five cycles, and two can start in each. So a tile needs up to ten sums, which up to
//! three rows of one panel do not have. They are multiplied by several panels at once. A few more rows mostly wait for
//! B, which memory delivers sooner in four streams than in one.
//!
//! Every sum is added up in the order of [`multiply`](super::multiply), and has the same bits.

use std::ops::Range;
use std::slice::from_raw_parts;

use super::tile::{Numbers, finish_tile, first_sums, prefetch_tile};
use super::{Product, Row, block_count, check_bounds, multiply_as};
use crate::memory::even_part;
use crate::simd::{Simd, prefetch, unrolled};

/// The most panels that are multiplied at once.
pub(crate) const MOST_PANELS: usize = 4;
/// How far ahead each of them is fetched.
const AHEAD_BYTES: usize = 1 << 10;

/// How many of a product's last rows take several panels at once. Those before them make tiles of five or six.
fn short_rows<S: Simd>(height: usize, home: Home) -> usize {
    match (S::TILE_VECTORS, height) {
        (_, 1) => 1,
        (_, 2 | 3) if home == Home::Memory => 0,
        (2, 2 | 7 | 8) => 2,
        (2, 3 | 9 | 13) => 3,
        _ => 0,
    }
}

/// Where B is likely to be when a product begins.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Home {
    Cache,
    Memory,
}

/// How columns are cut into panels. Those are as even as can be, which balances the threads and leaves no narrow, slow
/// one at the end.
#[derive(Clone, Copy)]
pub(crate) struct Panels {
    pub(crate) count: usize,
    columns: usize,
    lanes: usize,
    /// Each panel has so many vectors, but the first `wider` have one more.
    vectors: usize,
    wider: usize,
}

impl Panels {
    #[inline]
    pub(crate) fn of<S: Simd>(columns: usize) -> Self {
        let (count, all) = (columns.div_ceil(S::PANEL), columns.div_ceil(S::LANES));
        Self { count, columns, lanes: S::LANES, vectors: all / count.max(1), wider: all % count.max(1) }
    }

    /// The columns of some neighbouring panels.
    #[inline]
    pub(crate) fn columns(&self, panels: &Range<usize>) -> Range<usize> {
        let start = |panel: usize| (panel * self.vectors + panel.min(self.wider)) * self.lanes;
        start(panels.start)..start(panels.end).min(self.columns)
    }

    /// How many of the first are as wide as a tile.
    fn whole<S: Simd>(&self) -> usize {
        match S::TILE_VECTORS - self.vectors {
            0 => self.count,
            1 => self.wider,
            _ => 0,
        }
    }
}

/// As [`multiply`](super::multiply), for `some` of the [`Panels`] of any number of columns.
///
/// The product has one run of neighbouring elements.
///
/// # Safety
/// No other thread may use those panels' elements of C.
pub(crate) unsafe fn multiply_panels<S: Simd>(s: S, product: &Product<'_, S::T>, some: &Range<usize>, home: Home) {
    let Product { rows, runs, step, columns, repeat, .. } = *product;
    let (panels, depth) = (Panels::of::<S>(columns), runs[0].len);
    assert!(runs.len() == 1 && (step, repeat.count) == (1, 1) && some.end <= panels.count);
    check_bounds(product, depth * columns.next_multiple_of(S::LANES));
    let (tall, short) = rows.all.split_at(rows.all.len() - short_rows::<S>(rows.all.len(), home));
    // A narrow panel can end a tile, unless its sum would then be cut into other blocks.
    let joinable = || panels.whole::<S>() + usize::from(block_count::<S::T>(depth * S::PANEL) == 1);
    let joined = some.start..if short.is_empty() { some.start } else { joinable().clamp(some.start, some.end) };
    let at_once = if short.len() == 1 { MOST_PANELS } else { 2 };
    // SAFETY: the checks above, and the caller's promise.
    unsafe {
        let one_panel =
            |rows, index: usize| multiply_part(s, (product, home), rows, panels.columns(&(index..index + 1)));
        for own in joined.clone().step_by(at_once).map(|first| first..joined.end.min(first + at_once)) {
            if !tall.is_empty() {
                own.clone().for_each(|index| one_panel(tall, index));
            }
            multiply_part(s, (product, home), short, panels.columns(&own));
        }
        (joined.end..some.end).for_each(|index| one_panel(&rows.all, index));
    }
}

/// Computes some `rows` and `columns`. Those are one panel's, or those that the short rows take at once.
///
/// # Safety
/// As for [`tile`].
unsafe fn multiply_part<S: Simd>(
    s: S,
    (product, home): (&Product<'_, S::T>, Home),
    rows: &[Row],
    columns: Range<usize>,
) {
    macro_rules! tile {
        ($rows:literal, $panels:literal) => {
            if const { S::TILE_VECTORS == 2 } {
                tile::<S, $rows, $panels, 2>(s, product, rows, columns)
            } else if const { $rows == 1 } {
                tile::<S, 1, $panels, 4>(s, product, rows, columns)
            } else {
                multiply_as::<S, Numbers>(s, &product.columns_in(columns), rows)
            }
        };
    }
    // SAFETY: the caller's promises.
    unsafe {
        match (rows.len(), columns.len().div_ceil(S::PANEL), home == Home::Memory && columns.len() == S::PANEL) {
            (1, 2, _) => tile!(1, 2),
            (1, 3, _) => tile!(1, 3),
            (1, 4, _) => tile!(1, 4),
            (2, 2, _) => tile!(2, 2),
            (3, 2, _) => tile!(3, 2),
            (2, _, true) => tile!(2, 1),
            (3, _, true) => tile!(3, 1),
            (4, _, true) => tile!(4, 1),
            (5, _, true) => tile!(5, 1),
            (6, _, true) => tile!(6, 1),
            _ => multiply_as::<S, Numbers>(s, &product.columns_in(columns), rows),
        }
    }
}

/// Computes `ROWS` rows of some `columns`. They lie in `PANELS` panels, of which the last of several may be narrow.
///
/// # Safety
/// `product` has passed the checks of [`multiply_panels`], `rows` are among its own, and its elements of C
/// are this thread's alone.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
unsafe fn tile<S: Simd, const ROWS: usize, const PANELS: usize, const VECTORS: usize>(
    s: S,
    product: &Product<'_, S::T>,
    rows: &[Row],
    columns: Range<usize>,
) {
    assert!(VECTORS == S::TILE_VECTORS && columns.len().div_ceil(S::PANEL) == PANELS);
    s.vectorize(
        #[inline(always)]
        // SAFETY: the caller's promises cover every address that is read or written.
        move || unsafe {
            let Some(rows) = rows.first_chunk::<ROWS>() else { return };
            let (run, last_columns) = (product.runs[0], columns.len() - (PANELS - 1) * S::PANEL);
            let first = |panel: usize| columns.start + panel * S::PANEL;
            let columns = |panel: usize| if panel > 0 && panel + 1 == PANELS { last_columns } else { S::PANEL };
            let width = |panel: usize| columns(panel).next_multiple_of(S::LANES);
            let lanes =
                |panel: usize| move |vector: usize| columns(panel).saturating_sub(vector * S::LANES).min(S::LANES);
            let a = rows.map(|Row { a, .. }| product.a.as_ptr().add(a + run.a));
            let mut b: [_; PANELS] = std::array::from_fn(|panel| product.b.as_ptr().add(first(panel) * run.len));
            let (next, blocks) = (b[0].wrapping_add(run.len * S::PANEL), block_count::<S::T>(run.len * S::PANEL));
            for block in 0..blocks {
                let (start, epilogue) = product.ends_of_block(blocks, block);
                let mut sums = [[[s.zero(); VECTORS]; ROWS]; PANELS];
                for panel in 0..PANELS {
                    sums[panel] = first_sums(s, start.skip(first(panel)), lanes(panel));
                    prefetch_tile::<S, ROWS, VECTORS>(product.c.as_ptr().add(first(panel)), rows);
                }
                for step in if blocks == 1 { 0..run.len } else { even_part(run.len, blocks, block) } {
                    let value = |row: usize| *a[row].add(step);
                    // The factor that has fewer vectors stays in the registers that the sums leave.
                    if PANELS == 1 {
                        // One panel alone fetches the four quarters of the next in turn.
                        let ahead = step % MOST_PANELS * (run.len / MOST_PANELS) + step / MOST_PANELS;
                        prefetch::<false>(next.wrapping_add(ahead * S::PANEL).cast());
                        let mut weights = [s.zero(); VECTORS];
                        for vector in 0..VECTORS {
                            weights[vector] = s.load(from_raw_parts(b[0].add(vector * S::LANES), S::LANES));
                        }
                        for row in 0..ROWS {
                            for vector in 0..VECTORS {
                                sums[0][row][vector] =
                                    s.mul_add(s.splat(value(row)), weights[vector], sums[0][row][vector]);
                            }
                        }
                        b[0] = b[0].add(S::PANEL);
                        continue;
                    }
                    let mut values = [s.zero(); ROWS];
                    for row in 0..ROWS {
                        values[row] = s.splat(value(row));
                    }
                    for panel in 0..PANELS {
                        for line in 0..(VECTORS * size_of::<S::V>()).div_ceil(64) {
                            prefetch::<true>(b[panel].cast::<u8>().wrapping_add(AHEAD_BYTES + 64 * line));
                        }
                        for vector in 0..VECTORS {
                            // A narrow panel's last vector stands in for those that it lacks.
                            let at = (vector * S::LANES).min(width(panel) - S::LANES);
                            let weights = s.load(from_raw_parts(b[panel].add(at), S::LANES));
                            for row in 0..ROWS {
                                sums[panel][row][vector] = s.mul_add(values[row], weights, sums[panel][row][vector]);
                            }
                        }
                        b[panel] = b[panel].add(width(panel));
                    }
                }
                unrolled!(PANEL < PANELS => {
                    let residual = epilogue.residual.map(|all| all.as_ptr().add(first(PANEL)));
                    let matrices = (product.c.as_ptr().add(first(PANEL)), residual);
                    finish_tile(s, &mut sums[PANEL], (&start, &epilogue), matrices, rows, lanes(PANEL));
                }, ());
            }
        },
    );
}
