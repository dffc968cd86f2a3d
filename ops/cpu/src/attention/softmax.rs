//! The softmax of a few rows of scores, side by side and in place.

use std::f64::consts::LOG2_E;

use num_traits::Float as _;

use crate::simd::{ABREAST, Simd, Vector};

/// All of the softmax but its division, whose factors it returns.
///
/// It takes up to [`ABREAST`] rows. Their `layout` is their length, which is whole vectors, and their distance.
#[inline(always)]
pub(super) fn exponentiate<S: Simd>(
    s: S,
    temperature: f64,
    layout: (usize, usize),
    scores: &mut [S::T],
) -> Vector<S, ABREAST> {
    let mut highest = Vector(s, [s.splat(S::T::neg_infinity()); ABREAST]);
    sweep(
        s,
        layout,
        scores,
        #[inline(always)]
        |read| {
            highest = highest.at_least(read);
            None
        },
    );
    let highest = across(
        highest,
        #[inline(always)]
        |s, a, b| s.max(a, b),
    );
    let (mut totals, factor) = (highest.all(0.0), highest.all(LOG2_E / temperature));
    sweep(
        s,
        layout,
        scores,
        #[inline(always)]
        |read| {
            let powers = ((read - highest) * factor).exp2_of_negative();
            totals = totals + powers;
            Some(powers)
        },
    );
    totals.all(1.0)
        / across(
            totals,
            #[inline(always)]
            |s, a, b| s.add(a, b),
        )
}

#[inline(always)]
pub(super) fn scale_rows<S: Simd>(s: S, shares: Vector<S, ABREAST>, layout: (usize, usize), scores: &mut [S::T]) {
    sweep(
        s,
        layout,
        scores,
        #[inline(always)]
        |read| Some(read * shares),
    );
}

/// Gives `step` a vector of each row at a time, and stores what it returns.
#[inline(always)]
fn sweep<S: Simd>(
    s: S,
    (len, pitch): (usize, usize),
    scores: &mut [S::T],
    mut step: impl FnMut(Vector<S, ABREAST>) -> Option<Vector<S, ABREAST>>,
) {
    // The last row stands in for those that are missing: all are read before any is written.
    let last = scores.len().checked_sub(pitch).filter(|_| len <= pitch).expect("there is a row");
    let starts: [usize; ABREAST] = std::array::from_fn(|row| (row * pitch).min(last));
    for at in (0..len / S::LANES).map(|vector| vector * S::LANES) {
        let mut read = [s.zero(); ABREAST];
        for (vector, start) in read.iter_mut().zip(starts) {
            // SAFETY: the vector lies within a row, and no row starts after the last.
            *vector = s.load(unsafe { scores.get_unchecked(start + at..start + at + S::LANES) });
        }
        if let Some(Vector(_, results)) = step(Vector(s, read)) {
            for (vector, start) in results.into_iter().zip(starts) {
                // SAFETY: as above.
                s.store(vector, unsafe { scores.get_unchecked_mut(start + at..start + at + S::LANES) });
            }
        }
    }
}

/// Fills each vector with the fold of its lanes.
#[inline(always)]
fn across<S: Simd>(
    Vector(s, mut rows): Vector<S, ABREAST>,
    fold: impl Fn(S, S::V, S::V) -> S::V + Copy,
) -> Vector<S, ABREAST> {
    for row in &mut rows {
        *row = s.fold_lanes(*row, fold);
    }
    Vector(s, rows)
}
