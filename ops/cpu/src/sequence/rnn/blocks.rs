//! Formulas on some units of some items, several vectors at a time even where each item has only a few.

use std::marker::PhantomData;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use crate::memory::Disjoint;
use crate::simd::{Simd, Vector, unrolled};

/// How many items a block has, and how many units of each.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) items: usize,
    pub(super) units: usize,
}

/// The part of a matrix from some row and column on. An empty one stands for an array that the cell does not have.
#[derive(Clone, Copy)]
pub(super) struct Block<'a, T, const WRITTEN: bool> {
    start: *mut T,
    len: usize,
    pitch: usize,
    borrow: PhantomData<&'a [T]>,
}

pub(super) type Source<'a, T> = Block<'a, T, false>;
pub(super) type Target<'a, T> = Block<'a, T, true>;

impl<'a, T> Source<'a, T> {
    pub(super) fn of(values: &'a [T], start: usize, pitch: usize) -> Self {
        let values = values.get(start..).unwrap_or_default();
        Self { start: values.as_ptr().cast_mut(), len: values.len(), pitch, borrow: PhantomData }
    }
}

impl<'a, T: Copy> Target<'a, T> {
    pub(super) fn of(values: Disjoint<'a, T>, start: usize, pitch: usize) -> Self {
        let values = values.skip(start.min(values.len()));
        Self { start: values.as_ptr(), len: values.len(), pitch, borrow: PhantomData }
    }

    pub(super) fn read(self) -> Source<'a, T> {
        Block { start: self.start, len: self.len, pitch: self.pitch, borrow: PhantomData }
    }
}

impl<T, const WRITTEN: bool> Block<'_, T, WRITTEN> {
    #[inline(always)]
    fn holds(&self, Size { items, units }: Size) -> bool {
        (items - 1) * self.pitch + units <= self.len
    }

    #[inline(always)]
    fn place(&self, (item, unit): (usize, usize)) -> *mut T {
        self.start.wrapping_add(item * self.pitch + unit)
    }
}

/// Stores `formula(sources, targets)` in the targets, `N` vectors at a time. It zeroes denormals, since states and
/// gradients fade from step to step.
///
/// # Safety
/// No other thread may write the blocks, or read the targets.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll")]
pub(super) unsafe fn map_blocks<S: Simd, const N: usize, const IN: usize, const OUT: usize>(
    s: S,
    size: Size,
    sources: [Source<'_, S::T>; IN],
    targets: [Target<'_, S::T>; OUT],
    formula: impl Fn([Vector<S, N>; IN], [Vector<S, N>; OUT]) -> [Vector<S, N>; OUT],
) {
    assert!(N <= 8 && size.items > 0 && size.units > 0);
    assert!(sources.iter().all(|block| block.holds(size)) && targets.iter().all(|block| block.holds(size)));
    let (zero, least) = (Vector(s, [s.zero(); N]), <S::T as num_traits::Float>::min_positive_value());
    let mut next = (0, 0);
    while next.0 < size.items {
        // The last vector stands in for those that are missing: all are read before any is written.
        let (mut places, mut are_whole) = ([next; N], true);
        for vector in 0..N {
            places[vector] = if next.0 < size.items { next } else { places[vector.saturating_sub(1)] };
            are_whole &= next.1 + S::LANES <= size.units;
            next = if next.1 + S::LANES < size.units { (next.0, next.1 + S::LANES) } else { (next.0 + 1, 0) };
        }
        macro_rules! for_lanes {
            (|$vector:ident, $lanes:ident| $body:block) => {
                // With a branch for each vector, the compiler would move each one's formula behind its own.
                if are_whole {
                    unrolled!(VECTOR < N => {
                        let ($vector, $lanes) = (VECTOR, S::LANES);
                        // SAFETY: the lanes lie in the blocks, which the assertion has checked.
                        unsafe { $body }
                    }, ());
                } else {
                    unrolled!(VECTOR < N => {
                        let ($vector, $lanes) = (VECTOR, size.units - places[VECTOR].1);
                        // SAFETY: as above.
                        unsafe {
                            if $lanes >= S::LANES {
                                let $lanes = S::LANES;
                                $body
                            } else {
                                $body
                            }
                        }
                    }, ());
                }
            };
        }
        let (mut read, mut held) = ([zero; IN], [zero; OUT]);
        for_lanes!(|vector, lanes| {
            for index in 0..IN {
                read[index].1[vector] = s.load(from_raw_parts(sources[index].place(places[vector]), lanes));
            }
            for index in 0..OUT {
                held[index].1[vector] = s.load(from_raw_parts(targets[index].place(places[vector]), lanes));
            }
        });
        let mut results = formula(read, held);
        for result in &mut results {
            for vector in &mut result.1 {
                *vector = s.flush(*vector, least);
            }
        }
        for_lanes!(|vector, lanes| {
            for index in 0..OUT {
                s.store(results[index].1[vector], from_raw_parts_mut(targets[index].place(places[vector]), lanes));
            }
        });
    }
}
