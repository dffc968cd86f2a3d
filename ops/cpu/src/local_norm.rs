//! Local response normalisation, in one pass.

use std::sync::atomic::{AtomicBool, Ordering};

use mxrs_base::geometry::Channels;
use mxrs_base::number::Number;
use mxrs_engine::parallel_chunks;
use num_traits::Float;

use crate::rows::rows_per_task;
use crate::simd::Simd;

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
        let Channels { count, inner, .. } = self.channels;
        let (before, after) = (self.reach.min(plane % count), self.reach.min(count - 1 - plane % count));
        values[(plane - before) * inner..(plane + after + 1) * inner].chunks(inner)
    }

    /// Also writes what is raised to the exponent, and returns whether any of that has overflowed.
    pub(crate) fn forward<S: Simd>(&self, s: S, x: &[S::T], [y, norms]: [&mut [S::T]; 2]) -> bool {
        let (inner, overflowed) = (self.channels.inner, AtomicBool::new(false));
        let ([offset, factor, exponent], per_task) =
            ([self.offset, self.factor, -self.exponent].map(S::T::from_f64), rows_per_task(inner));
        let mut tasks = Vec::from_iter(y.chunks_mut(per_task * inner).zip(norms.chunks_mut(per_task * inner)));
        parallel_chunks(&mut tasks, 1, |task, parts| {
            let (y, norms) = &mut parts[0];
            for (plane, (y, norms)) in (task * per_task..).zip(y.chunks_mut(inner).zip(norms.chunks_mut(inner))) {
                s.vectorize(
                    #[inline(always)]
                    || {
                        norms.fill(offset);
                        for x in self.window(plane, x) {
                            for (norm, &x) in norms.iter_mut().zip(x) {
                                *norm = *norm + factor * x * x;
                            }
                        }
                        let (own, mut is_infinite) = (y.iter_mut().zip(&x[plane * inner..]).zip(&*norms), false);
                        if self.exponent == 0.75 {
                            for ((y, &x), &norm) in own {
                                *y = over_three_quarters(x, norm);
                            }
                        } else {
                            own.for_each(|((y, &x), &norm)| *y = x * norm.powf(exponent));
                        }
                        for norm in &*norms {
                            is_infinite |= norm.is_infinite();
                        }
                        if is_infinite {
                            overflowed.store(true, Ordering::Relaxed);
                        }
                    },
                );
            }
        });
        overflowed.into_inner()
    }
}
