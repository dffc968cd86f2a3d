//! Local response normalisation, in one pass.

use std::sync::atomic::{AtomicBool, Ordering};

use mxrs_base::geometry::Channels;
use mxrs_base::number::Number;
use mxrs_engine::parallel_chunks;
use num_traits::Float;

use crate::rows::rows_per_task;
use crate::simd::{ABREAST, Simd, for_vectors};

/// Divides each element by `(offset + factor * sum(x^2))^exponent`, with the sum over the channels within `reach`.
#[derive(Clone, Copy)]
pub struct LocalNorm {
    pub channels: Channels,
    pub reach: usize,
    pub offset: f64,
    pub factor: f64,
    pub exponent: f64,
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

    /// Also writes what is raised to the exponent, and returns whether any of that has overflowed.
    pub(crate) fn forward<S: Simd>(&self, s: S, x: &[S::T], [y, norms]: [&mut [S::T]; 2]) -> bool {
        let (inner, overflowed) = (self.channels.inner, AtomicBool::new(false));
        let per_task = rows_per_task(inner);
        let mut tasks = Vec::from_iter(y.chunks_mut(per_task * inner).zip(norms.chunks_mut(per_task * inner)));
        parallel_chunks(&mut tasks, 1, |task, parts| {
            let (y, norms) = &mut parts[0];
            for (plane, (y, norms)) in (task * per_task..).zip(y.chunks_mut(inner).zip(norms.chunks_mut(inner))) {
                let planes = (self.neighbours(plane, x), &x[plane * inner..][..inner]);
                if self.plane(s, planes, y, norms) {
                    overflowed.store(true, Ordering::Relaxed);
                }
            }
        });
        overflowed.into_inner()
    }

    fn plane<S: Simd>(&self, s: S, planes: (&[S::T], &[S::T]), y: &mut [S::T], norms: &mut [S::T]) -> bool {
        let (x, group) = (planes.1, ABREAST * S::LANES);
        let grouped = x.len() - x.len() % group;
        s.vectorize(
            #[inline(always)]
            move || {
                for at in (0..grouped).step_by(group) {
                    self.vectors::<S, ABREAST>(s, planes, (at, S::LANES), y, norms);
                }
                for_vectors::<S>(
                    x.len() - grouped,
                    #[inline(always)]
                    |at, count| self.vectors::<S, 1>(s, planes, (grouped + at, count), y, norms),
                );
                if self.exponent != 0.75 {
                    let exponent = S::T::from_f64(-self.exponent);
                    y.iter_mut().zip(x).zip(&*norms).for_each(|((y, &x), &norm)| *y = x * norm.powf(exponent));
                }
                let mut is_infinite = false;
                for norm in &*norms {
                    is_infinite |= norm.is_infinite();
                }
                is_infinite
            },
        )
    }

    /// Fills `N` vectors of `count` lanes as for an exponent of 0.75. The next ones' sums are made during their roots.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the values in registers")]
    fn vectors<S: Simd, const N: usize>(
        &self,
        s: S,
        (window, x): (&[S::T], &[S::T]),
        (at, count): (usize, usize),
        y: &mut [S::T],
        norms: &mut [S::T],
    ) {
        let (len, factor) = (N * count, s.splat(S::T::from_f64(self.factor)));
        let (mut sums, mut start) = ([s.splat(S::T::from_f64(self.offset)); N], at);
        while let Some(plane) = window.get(start..start + len) {
            for vector in 0..N {
                let x = s.load(&plane[vector * count..][..count]);
                sums[vector] = s.mul_add(s.mul(x, factor), x, sums[vector]);
            }
            start += x.len();
        }
        let (x, y, norms) = (&x[at..][..len], &mut y[at..][..len], &mut norms[at..][..len]);
        for vector in 0..N {
            let (lanes, root) = (vector * count..(vector + 1) * count, s.sqrt(sums[vector]));
            s.store(sums[vector], &mut norms[lanes.clone()]);
            s.store(s.div(s.load(&x[lanes.clone()]), s.mul(root, s.sqrt(root))), &mut y[lanes]);
        }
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
            assert!(!self.0.forward(s, &x, [&mut y, &mut norms]));
            for at in 0..x.len() {
                let channel = at / inner % count;
                let window = channel.saturating_sub(reach)..count.min(channel + reach + 1);
                let squares = window.map(|other| x[at + other * inner - channel * inner].as_f64().powi(2));
                let norm = offset + factor * squares.sum::<f64>();
                assert!((norms[at].as_f64() / norm - 1.0).abs() < 1e-6);
                assert!((y[at].as_f64() - x[at].as_f64() / norm.powf(exponent)).abs() < 1e-5);
            }
            x[inner - 1] = S::T::max_value();
            assert!(self.0.forward(s, &x, [&mut y, &mut norms]));
        }
    }

    proptest! {
        #![proptest_config(seeded(32))]

        #[test]
        fn planes_of_any_size_match_the_formula(
            count in 1..8usize, inner in 1..150usize, reach in 0..4usize, exponent in prop_oneof![Just(0.75), 0.2..1.0],
        ) {
            let channels = Channels { outer: 2, count, inner };
            check_everywhere(Problem(LocalNorm { channels, reach, offset: 2.0, factor: 0.1, exponent }));
        }
    }
}
