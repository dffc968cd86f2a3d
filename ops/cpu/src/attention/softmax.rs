//! The softmax of a few rows of scores, side by side and in place.

use std::f64::consts::LOG2_E;

use num_traits::{Float as _, Zero as _};

use crate::simd::{ABREAST, Simd, Vector};

/// On up to [`ABREAST`] rows of `len` scores, which is whole vectors.
#[inline(always)]
pub(super) fn softmax<S: Simd>(s: S, temperature: f64, len: usize, scores: &mut [S::T]) {
    let mut highest = Vector(s, [s.splat(S::T::neg_infinity()); ABREAST]);
    sweep(
        s,
        len,
        scores,
        #[inline(always)]
        |read| {
            highest = highest.at_least(read);
            None
        },
    );
    let highest = across(highest, S::T::neg_infinity(), |a, b| if b > a { b } else { a });
    let (mut totals, factor) = (highest.all(0.0), highest.all(LOG2_E / temperature));
    sweep(
        s,
        len,
        scores,
        #[inline(always)]
        |read| {
            let powers = ((read - highest) * factor).exp2_of_negative();
            totals = totals + powers;
            Some(powers)
        },
    );
    let shares = totals.all(1.0) / across(totals, S::T::zero(), |a, b| a + b);
    sweep(
        s,
        len,
        scores,
        #[inline(always)]
        |read| Some(read * shares),
    );
}

/// Gives `step` a vector of each row at a time, and stores what it returns.
#[inline(always)]
fn sweep<S: Simd>(
    s: S,
    len: usize,
    scores: &mut [S::T],
    mut step: impl FnMut(Vector<S, ABREAST>) -> Option<Vector<S, ABREAST>>,
) {
    // The last row stands in for those that are missing: all are read before any is written.
    let last = scores.len().checked_sub(len).expect("there is a row");
    let starts: [usize; ABREAST] = std::array::from_fn(|row| (row * len).min(last));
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
    start: S::T,
    fold: impl Fn(S::T, S::T) -> S::T,
) -> Vector<S, ABREAST> {
    for row in &mut rows {
        *row = s.splat(s.lanes(*row)[..S::LANES].iter().copied().fold(start, &fold));
    }
    Vector(s, rows)
}
