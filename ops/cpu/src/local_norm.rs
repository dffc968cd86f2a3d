//! Local response normalisation, in one pass.

use std::sync::atomic::{AtomicBool, Ordering};

use mxrs_base::geometry::Channels;
use mxrs_base::number::Number;
use num_traits::Float;

use crate::rows::for_rows;
use crate::simd::{ABREAST, Simd, Vector, for_vectors};

/// Divides each element by `(offset + factor * sum(x^2))^exponent`, with the sum over the channels within `reach`.
#[derive(Clone, Copy)]
pub struct LocalNorm {
    pub channels: Channels,
    pub reach: usize,
    pub offset: f64,
    pub factor: f64,
    /// Without one, the results are the norms that would be raised to it.
    pub exponent: Option<f64>,
}

/// `x / norm^0.75`. Nearly every model has this exponent, and roots are vectorised.
#[inline(always)]
pub fn over_three_quarters<T: Float>(x: T, norm: T) -> T {
    x / (norm.sqrt() * norm.sqrt().sqrt())
}

impl LocalNorm {
    /// The planes of `values` in the window around one.
    pub fn window<'a, T>(&self, plane: usize, values: &'a [T]) -> impl Iterator<Item = &'a [T]> + use<'a, T> {
        self.neighbours(plane, values).chunks(self.channels.inner)
    }

    fn neighbours<'a, T>(&self, plane: usize, values: &'a [T]) -> &'a [T] {
        let Channels { count, inner, .. } = self.channels;
        let (before, after) = (self.reach.min(plane % count), self.reach.min(count - 1 - plane % count));
        &values[(plane - before) * inner..(plane + after + 1) * inner]
    }

    /// Returns whether any norm has overflowed. The results that have such a norm are then of no use.
    pub(crate) fn forward<S: Simd>(&self, s: S, x: &[S::T], y: &mut [S::T]) -> bool {
        let (inner, overflowed) = (self.channels.inner, AtomicBool::new(false));
        for_rows(y, inner, |plane, y| {
            if self.plane(s, (self.neighbours(plane, x), &x[plane * inner..][..inner]), y) {
                overflowed.store(true, Ordering::Relaxed);
            }
        });
        overflowed.into_inner()
    }

    /// Whether it has the exponent of nearly every model, and no norm can be near zero.
    #[inline(always)]
    fn is_usual(&self) -> bool {
        self.exponent == Some(0.75) && self.offset >= 1e-30 && self.factor >= 0.0
    }

    fn plane<S: Simd>(self, s: S, planes: (&[S::T], &[S::T]), y: &mut [S::T]) -> bool {
        let (x, group) = (planes.1, ABREAST * S::LANES);
        let grouped = x.len() - x.len() % group;
        s.vectorize(
            #[inline(always)]
            move || {
                let mut highest = s.zero();
                for at in (0..grouped).step_by(group) {
                    highest = self.vectors::<S, ABREAST>(s, planes, (at, S::LANES), y, highest);
                }
                for_vectors::<S>(
                    x.len() - grouped,
                    #[inline(always)]
                    |at, count| highest = self.vectors::<S, 1>(s, planes, (grouped + at, count), y, highest),
                );
                if let Some(exponent) = self.exponent.filter(|_| !self.is_usual()) {
                    y.iter_mut().zip(x).for_each(|(norm, &x)| *norm = x * norm.powf(S::T::from_f64(-exponent)));
                }
                s.lanes(highest).iter().any(|norm| norm.is_infinite())
            },
        )
    }

    /// Fills `N` vectors of `count` lanes with the results if it [`is_usual`](Self::is_usual), and else with the norms.
    ///
    /// Returns the greatest of those norms and `highest`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the values in registers")]
    fn vectors<S: Simd, const N: usize>(
        &self,
        s: S,
        (window, x): (&[S::T], &[S::T]),
        (at, count): (usize, usize),
        y: &mut [S::T],
        mut highest: S::V,
    ) -> S::V {
        let (len, factor) = (N * count, s.splat(S::T::from_f64(self.factor)));
        let (mut values, mut start) = ([s.splat(S::T::from_f64(self.offset)); N], at);
        while let Some(plane) = window.get(start..start + len) {
            for vector in 0..N {
                let x = s.load(&plane[vector * count..][..count]);
                values[vector] = s.mul_add(s.mul(x, factor), x, values[vector]);
            }
            start += x.len();
        }
        for vector in 0..N {
            highest = s.max(values[vector], highest);
        }
        let (x, y) = (&x[at..][..len], &mut y[at..][..len]);
        if self.is_usual() {
            values = Vector(s, values).inverse_of_three_quarters().1;
            for vector in 0..N {
                values[vector] = s.mul(s.load(&x[vector * count..][..count]), values[vector]);
            }
        }
        for vector in 0..N {
            s.store(values[vector], &mut y[vector * count..][..count]);
        }
        highest
    }
}

#[cfg(test)]
mod tests {
    use mxrs_storage::Context;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{Check, check_everywhere, seeded};

    struct Problem(LocalNorm);

    impl Check for Problem {
        fn check<S: Simd>(&self, s: S, _: Context) {
            let LocalNorm { channels: Channels { outer, count, inner }, reach, offset, factor, exponent } = self.0;
            let mut x = Vec::from_iter((0..outer * count * inner).map(|at| S::T::from_f64((at as f64).sin() * 3.0)));
            let (mut y, mut norms) = (x.clone(), x.clone());
            assert!(
                !self.0.forward(s, &x, &mut y) && !LocalNorm { exponent: None, ..self.0 }.forward(s, &x, &mut norms)
            );
            for at in 0..x.len() {
                let channel = at / inner % count;
                let window = channel.saturating_sub(reach)..count.min(channel + reach + 1);
                let squares = window.map(|other| x[at + other * inner - channel * inner].as_f64().powi(2));
                let norm = offset + factor * squares.sum::<f64>();
                assert!((norms[at].as_f64() / norm - 1.0).abs() < 1e-6);
                let exact = x[at].as_f64() / norm.powf(exponent.unwrap());
                assert!((y[at].as_f64() - exact).abs() <= 1e-6 * exact.abs());
            }
            x[inner - 1] = S::T::max_value();
            assert!(self.0.forward(s, &x, &mut y));
        }
    }

    proptest! {
            #![proptest_config(seeded(32))]

            #[test]
            fn planes_of_any_size_match_the_formula(
                count in 1..8usize, inner in 1..150usize, reach in 0..4usize, exponent in prop_oneof![Just(0.75), 0.2..1.0],
                scale in prop_oneof![Just(0), -110..110],
            ) {
                let channels = Channels { outer: 2, count, inner };
                let scale = if exponent == 0.75 { f64::from(scale).exp2() } else { 1.0 };
    check_everywhere(Problem(LocalNorm { channels, reach, offset: 2.0 * scale, factor: 0.1 * scale, exponent: Some(exponent) }));
            }
        }
}
