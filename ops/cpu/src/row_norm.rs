//! Normalisation of each row by its own mean and deviation, as in layer, group and instance normalisation.
//!
//! A row is read three times each way, of which only the first leaves the cache.

use mxrs_base::number::{Float, Number};
use mxrs_engine::{parallel_chunks, parallelism};

use super::rows::{ADDITIONS, rows_per_task, totals};
use super::simd::{Simd, for_vectors};

#[derive(Clone, Copy)]
pub struct RowNorm {
    pub len: usize,
    pub eps: f64,
    /// Whether each element of a row has its own gamma and beta. Otherwise the rows take theirs in turn.
    pub by_element: bool,
}

/// A row's mean is `rough + offset`. Distances from the rough mean stay accurate when the mean is far from zero.
#[derive(Clone, Copy)]
struct Moments {
    /// The others are those of the row times this, which is one unless its squares would overflow.
    scale: f64,
    rough: f64,
    offset: f64,
    deviation: f64,
}

impl Moments {
    /// `x` with a mean of zero and a deviation of one.
    #[inline(always)]
    fn standardise<S: Simd>(&self, s: S, x: S::V) -> S::V {
        let distance = s.mul_add(x, splat(s, self.scale), splat(s, -self.rough));
        s.mul(s.sub(distance, splat(s, self.offset)), splat(s, self.deviation.recip()))
    }
}

#[inline(always)]
fn splat<S: Simd>(s: S, value: f64) -> S::V {
    s.splat(S::T::from_f64(value))
}

impl RowNorm {
    /// The moments, and the means of `g` and of `g` times the standardised row.
    #[inline(always)]
    fn measure<S: Simd>(&self, s: S, x: &[S::T], g: impl Fn(usize, usize) -> S::V) -> (Moments, [f64; 2]) {
        let (len, mut scale) = (self.len as f64, 1.0);
        loop {
            let [sum] = totals(
                s,
                self.len,
                #[inline(always)]
                |at, count| [s.mul(s.load(&x[at..at + count]), splat(s, scale))],
            );
            let rough = S::T::from_f64(sum / len).as_f64();
            let [offset, square, g_mean, product] = totals(
                s,
                self.len,
                #[inline(always)]
                |at, count| {
                    let distance = s.mul_add(s.load(&x[at..at + count]), splat(s, scale), splat(s, -rough));
                    let g = g(at, count);
                    [distance, s.mul(distance, distance), g, s.mul(g, distance)]
                },
            )
            .map(|total| total / len);
            if !square.is_finite() && scale == 1.0 {
                scale = S::T::shrink();
                continue;
            }
            let deviation = ((square - offset * offset).at_least(0.0) + self.eps * scale * scale).sqrt();
            // In f64 the scaled eps underflows.
            let deviation = if deviation == 0.0 { self.eps.sqrt() * scale } else { deviation };
            return (Moments { scale, rough, offset, deviation }, [g_mean, (product - offset * g_mean) / deviation]);
        }
    }

    /// Gives the gammas or betas for some elements of a row.
    #[inline(always)]
    fn weights<S: Simd>(&self, s: S, all: &[S::T], row: usize) -> impl Fn(usize, usize) -> S::V + Copy {
        let (by_element, own) = (self.by_element, s.splat(all[row % all.len()]));
        #[inline(always)]
        move |at, count| if by_element { s.load(&all[at..at + count]) } else { own }
    }

    /// The means and the deviations may be empty, if nobody wants them.
    pub(crate) fn forward<S: Simd>(&self, s: S, [x, gamma, beta]: [&[S::T]; 3], outputs: [&mut [S::T]; 3]) {
        let ([y, means, deviations], per_task) = (outputs, rows_per_task(self.len));
        let mut statistics = means.chunks_mut(per_task).zip(deviations.chunks_mut(per_task));
        let mut tasks: Vec<_> = y.chunks_mut(per_task * self.len).map(|y| (y, statistics.next())).collect();
        parallel_chunks(&mut tasks, 1, |task, parts| {
            let (y, statistics) = &mut parts[0];
            s.vectorize(
                #[inline(always)]
                || {
                    for (index, y) in y.chunks_exact_mut(self.len).enumerate() {
                        let row = task * per_task + index;
                        let x = &x[row * self.len..][..self.len];
                        let (moments, _) = self.measure(
                            s,
                            x,
                            #[inline(always)]
                            |_, _| s.zero(),
                        );
                        let (gamma, beta) = (self.weights(s, gamma, row), self.weights(s, beta, row));
                        for_vectors::<S>(
                            self.len,
                            #[inline(always)]
                            |at, count| {
                                let standard = moments.standardise(s, s.load(&x[at..at + count]));
                                s.store(s.mul_add(standard, gamma(at, count), beta(at, count)), &mut y[at..at + count]);
                            },
                        );
                        if let Some((means, deviations)) = statistics {
                            means[index] = S::T::from_f64((moments.rough + moments.offset) / moments.scale);
                            deviations[index] = S::T::from_f64(moments.deviation / moments.scale);
                        }
                    }
                },
            );
        });
    }

    /// Measures the rows again, which costs no pass over memory, and so needs nothing saved.
    pub(crate) fn backward<S: Simd>(&self, s: S, [dy, x, gamma]: [&[S::T]; 3], outputs: [&mut [S::T]; 3]) {
        let ([dx, d_gamma, d_beta], count) = (outputs, gamma.len());
        let per_task = rows_per_task(self.len).max((x.len() / self.len).div_ceil(4 * parallelism()));
        let mut tasks: Vec<_> = dx.chunks_mut(per_task * self.len).map(|dx| (dx, vec![0.0; 2 * count])).collect();
        parallel_chunks(&mut tasks, 1, |task, parts| {
            let ((dx, totals), mut sums) = (&mut parts[0], vec![S::T::default(); 2 * count]);
            let between_moves = ADDITIONS * if self.by_element { 1 } else { count };
            for (first, dx) in (task * per_task..).step_by(between_moves).zip(dx.chunks_mut(between_moves * self.len)) {
                s.vectorize(
                    #[inline(always)]
                    || {
                        for (row, dx) in (first..).zip(dx.chunks_exact_mut(self.len)) {
                            let (dy, x) = (&dy[row * self.len..][..self.len], &x[row * self.len..][..self.len]);
                            self.row_backward(s, row, [dy, x, gamma], dx, &mut sums);
                        }
                    },
                );
                totals.iter_mut().zip(&mut sums).for_each(|(total, sum)| *total += std::mem::take(sum).as_f64());
            }
        });
        for (index, out) in d_gamma.iter_mut().chain(d_beta).enumerate() {
            *out = S::T::from_f64(tasks.iter().map(|(_, totals)| totals[index]).sum());
        }
    }

    /// Adds the row's share of gamma's gradient to the first half of `sums`, and of beta's to the second.
    #[inline(always)]
    fn row_backward<S: Simd>(&self, s: S, row: usize, inputs: [&[S::T]; 3], dx: &mut [S::T], sums: &mut [S::T]) {
        let [dy, x, gamma] = inputs;
        let (d_gamma, d_beta) = sums.split_at_mut(gamma.len());
        // A gamma for the whole row stays out of the sums, which then are the row's share of the weights' gradients.
        let (own, outside) = (row % gamma.len(), if self.by_element { 1.0 } else { gamma[row % gamma.len()].as_f64() });
        let (moments, [mean, along]) = self.measure(
            s,
            x,
            #[inline(always)]
            |at, count| {
                let dy = s.load(&dy[at..at + count]);
                if self.by_element { s.mul(dy, s.load(&gamma[at..at + count])) } else { dy }
            },
        );
        if !self.by_element {
            d_gamma[own] = d_gamma[own] + S::T::from_f64(along * self.len as f64);
            d_beta[own] = d_beta[own] + S::T::from_f64(mean * self.len as f64);
        }
        let (gamma, inverse) = (self.weights(s, gamma, row), splat(s, moments.scale / moments.deviation));
        let (mean, along) = (splat(s, mean * outside), splat(s, along * outside));
        for_vectors::<S>(
            self.len,
            #[inline(always)]
            |at, count| {
                let lanes = at..at + count;
                let (dy, standard) = (s.load(&dy[lanes.clone()]), moments.standardise(s, s.load(&x[lanes.clone()])));
                let excess = s.sub(s.mul(dy, gamma(at, count)), s.mul_add(standard, along, mean));
                s.store(s.mul(excess, inverse), &mut dx[lanes.clone()]);
                if self.by_element {
                    let (d_gamma, d_beta) = (&mut d_gamma[lanes.clone()], &mut d_beta[lanes]);
                    s.store(s.mul_add(dy, standard, s.load(d_gamma)), d_gamma);
                    s.store(s.add(dy, s.load(d_beta)), d_beta);
                }
            },
        );
    }
}
