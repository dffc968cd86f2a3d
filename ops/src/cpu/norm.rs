//! Batch normalisation, with the addition and the ReLU that follow it in the same passes.

use super::channels::Channels;
use super::matmul::Finish;
use super::number::{Float, Number};
use super::simd::Simd;

/// The mean and the biased variance of each channel, in one pass.
pub(crate) fn moments<S: Simd>(s: S, channels: Channels, x: &[S::T]) -> (Vec<f64>, Vec<f64>) {
    // Summing distances from a rough mean keeps the variance accurate when the mean is far from zero.
    let Channels { count, inner, .. } = channels;
    let population = channels.population();
    let samples = population.min(7);
    let mut rough = vec![0.0; count];
    for member in (0..samples).map(|sample| (2 * sample + 1) * population / (2 * samples)) {
        let values = x[member / inner * count * inner + member % inner..].iter().step_by(inner);
        rough.iter_mut().zip(values).for_each(|(sum, value)| *sum += value.as_f64());
    }
    let rough: Vec<_> = rough.iter().map(|sum| S::T::from_f64(sum / samples as f64)).collect();
    let [sums, squares] = channels.sweep(
        s,
        [x],
        [&rough],
        [],
        #[inline(always)]
        |[x], [rough]| {
            let distance = s.sub(x, rough);
            ([], [distance, s.mul(distance, distance)])
        },
    );
    let moments = |((rough, sum), square): ((S::T, f64), f64)| {
        let offset = sum / population as f64;
        (rough.as_f64() + offset, (square / population as f64 - offset * offset).at_least(0.0))
    };
    rough.into_iter().zip(sums).zip(squares).map(moments).unzip()
}

/// `y = (x - mean) * scale + beta`, by channel. Subtracting first keeps a constant channel exact.
#[derive(Clone, Copy)]
pub(crate) struct Affine<'a, T> {
    pub(crate) channels: Channels,
    pub(crate) mean: &'a [T],
    /// Gamma over the standard deviation.
    pub(crate) scale: &'a [T],
    pub(crate) beta: &'a [T],
}

/// The same and a clamp, for a kernel that does both while it reads channels-last pixels.
#[derive(Clone, Copy)]
pub(crate) struct Normalised<'a, T> {
    /// The means, the scales and the betas.
    pub(crate) constants: [&'a [T]; 3],
    pub(crate) clamp: Option<(T, T)>,
}

impl<T: Float> Normalised<'_, T> {
    /// For `count` channels from `first` on.
    #[inline(always)]
    pub(crate) fn lanes<S: Simd<T = T>>(&self, s: S, first: usize, count: usize) -> NormalisedLanes<S> {
        let ([mean, scale, beta], lanes) = (self.constants, first..first + count);
        let (low, high) = self.clamp.unwrap_or((T::neg_infinity(), T::infinity()));
        let affine = [s.load(&mean[lanes.clone()]), s.load(&scale[lanes.clone()]), s.load(&beta[lanes])];
        NormalisedLanes { affine, clamp: (s.splat(low), s.splat(high)) }
    }
}

/// The constants of one vector of channels.
#[derive(Clone, Copy)]
pub(crate) struct NormalisedLanes<S: Simd> {
    affine: [S::V; 3],
    clamp: (S::V, S::V),
}

impl<S: Simd> NormalisedLanes<S> {
    #[inline(always)]
    pub(crate) fn apply(&self, s: S, x: S::V) -> S::V {
        s.clamp(normalise(s, x, self.affine), self.clamp.0, self.clamp.1)
    }
}

/// Images that a kernel reads, and what it does to each value first. Padding stays zero.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a, T> {
    pub(crate) values: &'a [T],
    /// Needs channels-last images.
    pub(crate) prologue: Option<Normalised<'a, T>>,
}

impl<'a, T> Source<'a, T> {
    pub(crate) fn plain(values: &'a [T]) -> Self {
        Self { values, prologue: None }
    }
}

/// What followed the normalisation in the forward pass.
#[allow(clippy::enum_variant_names, reason = "they complete the enum's name")]
pub(crate) enum Followed<'a, T> {
    ByNothing,
    /// The gradient passes where the value lay strictly between these. That is computed again from the input.
    ByClamp(T, T),
    /// The gradient that passes the ReLU is the residual's too.
    ByAddAndRelu {
        y: &'a [T],
        d_residual: &'a mut [T],
    },
}

impl<T: Float> Affine<'_, T> {
    pub(crate) fn forward<S: Simd<T = T>>(&self, s: S, x: &[T], finish: Finish<'_, T>, y: &mut [T]) {
        let (low, high) = finish.bounds();
        let (channels, constants) = (self.channels, [self.mean, self.scale, self.beta]);
        let [] = match finish.residual {
            None => channels.sweep(
                s,
                [x],
                constants,
                [y],
                #[inline(always)]
                |[x], affine| ([s.clamp(normalise(s, x, affine), s.splat(low), s.splat(high))], []),
            ),
            Some(residual) => channels.sweep(
                s,
                [x, residual],
                constants,
                [y],
                #[inline(always)]
                |[x, residual], affine| {
                    ([s.clamp(s.add(normalise(s, x, affine), residual), s.splat(low), s.splat(high))], [])
                },
            ),
        };
    }

    /// Writes `dx` plus any addend, and returns the gradients of gamma and beta.
    ///
    /// With `from_batch`, the statistics depend on `x` too.
    pub(crate) fn backward<S: Simd<T = T>>(
        &self,
        s: S,
        ([dy, x, inverse_deviation], addend): ([&[T]; 3], Option<&[T]>),
        mut followed: Followed<'_, T>,
        from_batch: bool,
        dx: &mut [T],
    ) -> [Vec<f64>; 2] {
        let Self { channels, mean, scale, beta } = *self;
        let [mut d_gamma, d_beta] = match &mut followed {
            Followed::ByNothing => channels.sweep(
                s,
                [dy, x],
                [mean],
                [],
                #[inline(always)]
                |[dy, x], [mean]| ([], terms(s, dy, x, mean)),
            ),
            &mut Followed::ByClamp(low, high) => channels.sweep(
                s,
                [dy, x],
                [mean, scale, beta],
                [],
                #[inline(always)]
                |[dy, x], affine| ([], terms(s, gate(s, dy, normalise(s, x, affine), (low, high)), x, affine[0])),
            ),
            Followed::ByAddAndRelu { y, d_residual } => channels.sweep(
                s,
                [dy, x, y],
                [mean],
                [d_residual],
                #[inline(always)]
                |[dy, x, y], [mean]| {
                    let dy = s.if_greater(y, s.zero(), dy, s.zero());
                    ([dy], terms(s, dy, x, mean))
                },
            ),
        };
        d_gamma.iter_mut().zip(inverse_deviation).for_each(|(sum, inverse)| *sum *= inverse.as_f64());

        // dx = (dy - mean(dy) - (x - mean) * slope) * scale
        let share = |sum: f64| T::from_f64(if from_batch { sum / channels.population() as f64 } else { 0.0 });
        let drift: Vec<_> = d_beta.iter().map(|&sum| share(sum)).collect();
        let slope: Vec<_> =
            d_gamma.iter().zip(inverse_deviation).map(|(sum, inverse)| share(sum * inverse.as_f64())).collect();
        let constants = [mean, scale, beta, &drift, &slope];
        let dy = if let Followed::ByAddAndRelu { d_residual, .. } = &followed { &**d_residual } else { dy };
        let open = if let Followed::ByClamp(low, high) = followed { Some((low, high)) } else { None };
        let [] = match addend {
            None => channels.sweep(
                s,
                [dy, x],
                constants,
                [dx],
                #[inline(always)]
                |inputs, constants| ([input_gradient(s, inputs, constants, open)], []),
            ),
            Some(addend) => channels.sweep(
                s,
                [dy, x, addend],
                constants,
                [dx],
                #[inline(always)]
                |[dy, x, addend], constants| ([s.add(input_gradient(s, [dy, x], constants, open), addend)], []),
            ),
        };
        [d_gamma, d_beta]
    }
}

#[inline(always)]
fn normalise<S: Simd>(s: S, x: S::V, [mean, scale, beta]: [S::V; 3]) -> S::V {
    s.mul_add(s.sub(x, mean), scale, beta)
}

#[inline(always)]
fn gate<S: Simd>(s: S, dy: S::V, y: S::V, (low, high): (S::T, S::T)) -> S::V {
    s.if_greater(y, s.splat(low), s.if_greater(s.splat(high), y, dy, s.zero()), s.zero())
}

#[inline(always)]
fn terms<S: Simd>(s: S, dy: S::V, x: S::V, mean: S::V) -> [S::V; 2] {
    [s.mul(dy, s.sub(x, mean)), dy]
}

#[inline(always)]
fn input_gradient<S: Simd>(s: S, [dy, x]: [S::V; 2], constants: [S::V; 5], open: Option<(S::T, S::T)>) -> S::V {
    let [mean, scale, beta, drift, slope] = constants;
    let dy = match open {
        Some(open) => gate(s, dy, normalise(s, x, [mean, scale, beta]), open),
        None => dy,
    };
    s.mul(s.sub(dy, s.mul_add(s.sub(x, mean), slope, drift)), scale)
}

#[cfg(test)]
mod tests;
