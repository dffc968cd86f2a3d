//! Batch normalisation, with the addition and the ReLU that follow it in the same passes.

use mxrs_base::epilogue::{Clamp, Prologue};
use mxrs_base::geometry::Channels;
use mxrs_base::number::{Float, Number};

use super::matmul::BoundEpilogue;
use super::simd::Simd;
use crate::channels::sweep;

/// The mean and the biased deviation of each channel, in one pass unless their squares overflow.
pub(crate) fn moments<S: Simd>(s: S, channels: Channels, x: &[S::T]) -> (Vec<f64>, Vec<f64>) {
    const SAMPLES: usize = 7;
    // Summing distances from a rough mean keeps the variance accurate when the mean is far from zero.
    let Channels { count, inner, .. } = channels;
    let population = channels.population();
    let samples = population.min(SAMPLES);
    // Eighths of them cannot overflow.
    let mut rough = vec![0.0; count];
    for member in (0..samples).map(|sample| (2 * sample + 1) * population / (2 * samples)) {
        let values = x[member / inner * count * inner + member % inner..].iter().step_by(inner);
        rough.iter_mut().zip(values).for_each(|(sum, value)| *sum += value.as_f64() / 8.0);
    }
    let rough: Vec<_> = rough.iter().map(|sum| S::T::from_f64(sum / samples as f64 * 8.0).as_f64()).collect();
    let measure = |scale: f64| {
        let (factor, shifts) = (S::T::from_f64(scale), shifts::<S::T>(rough.iter().copied(), scale));
        let [sums, squares] = sweep(
            s,
            channels,
            [x],
            [&shifts],
            [],
            #[inline(always)]
            |[x], [shift]| {
                let distance = s.mul_add(x, s.splat(factor), shift);
                ([], [distance, s.mul(distance, distance)])
            },
        );
        let moments = |((rough, sum), square): ((&f64, f64), f64)| {
            let offset = sum / population as f64;
            let variance = (square / population as f64 - offset * offset).at_least(0.0);
            ((rough * scale + offset) / scale, if square.is_finite() { variance.sqrt() / scale } else { f64::NAN })
        };
        rough.iter().zip(sums).zip(squares).map(moments).collect::<Vec<_>>()
    };
    let mut moments = measure(1.0);
    if moments.iter().any(|(_, deviation)| deviation.is_nan()) {
        let pairs = moments.iter_mut().zip(measure(S::T::shrink()));
        pairs.filter(|((_, deviation), _)| deviation.is_nan()).for_each(|(moments, shrunk)| *moments = shrunk);
    }
    moments.into_iter().unzip()
}

/// What is added to values times `scale` to give their distances from the means, times `scale`.
fn shifts<T: Float>(means: impl Iterator<Item = f64>, scale: f64) -> Vec<T> {
    means.map(|mean| T::from_f64(-mean * scale)).collect()
}

/// A deviation is vast if it is within this factor of the largest number. Distances from the mean may then overflow.
const VAST: f64 = (1u64 << 32) as f64;

fn is_vast<T: Float>(inverse_deviation: T) -> bool {
    inverse_deviation.as_f64() * T::max_value().as_f64() < VAST
}

/// The means, the scales and the betas of an [`Affine`].
pub struct Constants<T>(pub [Vec<T>; 3]);

impl<T: Float> Constants<T> {
    /// `gamma` is `None` for ones.
    pub fn new(gamma: Option<&[T]>, [beta, mean, inverse_deviation]: [&[T]; 3]) -> Self {
        let [mut mean, mut scale, mut beta] = [mean, inverse_deviation, beta].map(<[T]>::to_vec);
        for (channel, scale) in scale.iter_mut().enumerate() {
            let product = gamma.map_or(*scale, |gamma| gamma[channel] * *scale);
            if is_vast(std::mem::replace(scale, product.flushed())) {
                // The mean is taken off after the scale, which even as a denormal still counts.
                (*scale, beta[channel], mean[channel]) = (product, beta[channel] - mean[channel] * product, T::zero());
            }
        }
        Self([mean, scale, beta])
    }

    pub fn along(&self, channels: Channels) -> Affine<'_, T> {
        let [mean, scale, beta] = &self.0;
        Affine { channels, mean, scale, beta }
    }
}

/// `y = (x - mean) * scale + beta`, by channel. Subtracting first keeps a constant channel exact.
#[derive(Clone, Copy)]
pub struct Affine<'a, T> {
    pub channels: Channels,
    pub mean: &'a [T],
    /// Gamma over the standard deviation.
    pub scale: &'a [T],
    pub beta: &'a [T],
}

/// The same and a clamp, for a kernel that does both while it reads channels-last pixels.
#[derive(Clone, Copy)]
pub(crate) struct Normalised<'a, T> {
    /// The means, the scales and the betas.
    pub(crate) constants: [&'a [T]; 3],
    pub(crate) clamp: Clamp<T>,
}

impl<T: Float> Normalised<'_, T> {
    /// For `count` channels from `first` on.
    #[inline(always)]
    pub(crate) fn lanes<S: Simd<T = T>>(&self, s: S, first: usize, count: usize) -> NormalisedLanes<S> {
        let ([mean, scale, beta], lanes) = (self.constants, first..first + count);
        let affine = [s.load(&mean[lanes.clone()]), s.load(&scale[lanes.clone()]), s.load(&beta[lanes])];
        NormalisedLanes { affine, clamp: s.splat_clamp(self.clamp) }
    }

    /// Copies one pixel's channels from `first` on. The lanes past the last get what `target` has room for.
    #[inline(always)]
    pub(crate) fn copy<S: Simd<T = T>>(self, s: S, first: usize, source: &[T], target: &mut [T]) {
        let (clamp, whole) = (s.splat_clamp(self.clamp), source.len() / S::LANES * S::LANES);
        let [mean, scale, beta] = self.constants;
        // Slices of one length, so that the loop checks no bounds.
        let (x, y) = (&source[..whole], &mut target[..whole]);
        let (mean, scale, beta) = (&mean[first..][..whole], &scale[first..][..whole], &beta[first..][..whole]);
        let constants = mean.chunks_exact(S::LANES).zip(scale.chunks_exact(S::LANES)).zip(beta.chunks_exact(S::LANES));
        for ((x, y), ((mean, scale), beta)) in x.chunks_exact(S::LANES).zip(y.chunks_exact_mut(S::LANES)).zip(constants)
        {
            s.store(s.clamp(normalise(s, s.load(x), [s.load(mean), s.load(scale), s.load(beta)]), clamp), y);
        }
        if whole < source.len() {
            let rest = self.lanes(s, first + whole, source.len() - whole);
            s.store(rest.apply(s, s.load(&source[whole..])), &mut target[whole..]);
        }
    }
}

/// The constants of one vector of channels.
#[derive(Clone, Copy)]
pub(crate) struct NormalisedLanes<S: Simd> {
    affine: [S::V; 3],
    clamp: Clamp<S::V>,
}

impl<S: Simd> NormalisedLanes<S> {
    #[inline(always)]
    pub(crate) fn apply(&self, s: S, x: S::V) -> S::V {
        s.clamp(normalise(s, x, self.affine), self.clamp)
    }
}

/// Images that a kernel reads, and what it does to each value first. Padding stays zero.
#[derive(Clone, Copy)]
pub struct Source<'a, T> {
    pub(crate) values: &'a [T],
    /// Needs channels-last images.
    pub(crate) prologue: Option<Normalised<'a, T>>,
}

impl<'a, T: Float> Source<'a, T> {
    /// A prologue comes with its constants, which are the means, the scales and the betas.
    pub fn new(values: &'a [T], prologue: Option<(Prologue, &'a [T])>) -> Self {
        let normalised = |(prologue, constants): (Prologue, &'a [T])| {
            let channels = constants.len() / 3;
            let clamp = prologue.clamp.map_or(Clamp::unbounded(), |clamp| clamp.map(T::from_f64));
            Normalised { constants: [0, 1, 2].map(|row| &constants[row * channels..][..channels]), clamp }
        };
        Self { values, prologue: prologue.map(normalised) }
    }

    pub(crate) fn plain(values: &'a [T]) -> Self {
        Self { values, prologue: None }
    }
}

/// What followed the normalisation in the forward pass.
#[allow(clippy::enum_variant_names, reason = "they complete the enum's name")]
pub enum Followed<'a, T> {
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
    pub(crate) fn forward<S: Simd<T = T>>(&self, s: S, x: &[T], epilogue: BoundEpilogue<'_, T>, y: &mut [T]) {
        let clamp = epilogue.bounds();
        let (channels, constants) = (self.channels, [self.mean, self.scale, self.beta]);
        let [] = match epilogue.residual {
            None => sweep(
                s,
                channels,
                [x],
                constants,
                [y],
                #[inline(always)]
                |[x], affine| ([s.clamp(normalise(s, x, affine), s.splat_clamp(clamp))], []),
            ),
            Some(residual) => sweep(
                s,
                channels,
                [x, residual],
                constants,
                [y],
                #[inline(always)]
                |[x, residual], affine| ([s.clamp(s.add(normalise(s, x, affine), residual), s.splat_clamp(clamp))], []),
            ),
        };
    }

    /// Writes `dx` plus any addend, and returns the gradients of gamma and beta.
    ///
    /// With `from_batch`, the statistics depend on `x` too.
    pub(crate) fn backward<S: Simd<T = T>>(
        &self,
        s: S,
        ([dy, x, true_mean, inverse_deviation], addend): ([&[T]; 4], Option<&[T]>),
        mut followed: Followed<'_, T>,
        from_batch: bool,
        dx: &mut [T],
    ) -> [Vec<f64>; 2] {
        let Self { channels, mean, scale, beta } = *self;
        // Distances from the mean are taken times this.
        let unit = if inverse_deviation.iter().copied().any(is_vast) { VAST.recip() } else { 1.0 };
        let (factor, shift) = (T::from_f64(unit), &shifts::<T>(true_mean.iter().map(|mean| mean.as_f64()), unit)[..]);
        let [mut d_gamma, d_beta] = match &mut followed {
            Followed::ByNothing => sweep(
                s,
                channels,
                [dy, x],
                [shift],
                [],
                #[inline(always)]
                |[dy, x], [shift]| ([], terms(s, dy, x, (factor, shift))),
            ),
            &mut Followed::ByClamp(low, high) => sweep(
                s,
                channels,
                [dy, x],
                [mean, scale, beta, shift],
                [],
                #[inline(always)]
                |[dy, x], [mean, scale, beta, shift]| {
                    let dy = gate(s, dy, normalise(s, x, [mean, scale, beta]), (low, high));
                    ([], terms(s, dy, x, (factor, shift)))
                },
            ),
            Followed::ByAddAndRelu { y, d_residual } => sweep(
                s,
                channels,
                [dy, x, y],
                [shift],
                [d_residual],
                #[inline(always)]
                |[dy, x, y], [shift]| {
                    let dy = s.if_greater(y, s.zero(), dy, s.zero());
                    ([dy], terms(s, dy, x, (factor, shift)))
                },
            ),
        };
        d_gamma.iter_mut().zip(inverse_deviation).for_each(|(sum, inverse)| *sum *= inverse.as_f64() / unit);

        // dx = (dy - mean(dy) - (x - mean) * slope) * scale
        let share = |sum: f64| T::from_f64(if from_batch { sum / channels.population() as f64 } else { 0.0 });
        let drift: Vec<_> = d_beta.iter().map(|&sum| share(sum)).collect();
        let slope: Vec<_> = d_gamma
            .iter()
            .zip(inverse_deviation)
            .map(|(sum, inverse)| share(sum * (inverse.as_f64() / unit)))
            .collect();
        let constants = [mean, scale, beta, shift, &drift, &slope];
        let dy = if let Followed::ByAddAndRelu { d_residual, .. } = &followed { &**d_residual } else { dy };
        let open = if let Followed::ByClamp(low, high) = followed { Some((low, high)) } else { None };
        let [] = match addend {
            None => sweep(
                s,
                channels,
                [dy, x],
                constants,
                [dx],
                #[inline(always)]
                |inputs, constants| ([input_gradient(s, inputs, (factor, constants), open)], []),
            ),
            Some(addend) => sweep(
                s,
                channels,
                [dy, x, addend],
                constants,
                [dx],
                #[inline(always)]
                |[dy, x, addend], constants| {
                    ([s.add(input_gradient(s, [dy, x], (factor, constants), open), addend)], [])
                },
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
fn terms<S: Simd>(s: S, dy: S::V, x: S::V, (factor, shift): (S::T, S::V)) -> [S::V; 2] {
    [s.mul(dy, s.mul_add(x, s.splat(factor), shift)), dy]
}

#[inline(always)]
fn input_gradient<S: Simd>(
    s: S,
    [dy, x]: [S::V; 2],
    (factor, [mean, scale, beta, shift, drift, slope]): (S::T, [S::V; 6]),
    open: Option<(S::T, S::T)>,
) -> S::V {
    let dy = match open {
        Some(open) => gate(s, dy, normalise(s, x, [mean, scale, beta]), open),
        None => dy,
    };
    s.mul(s.sub(dy, s.mul_add(s.mul_add(x, s.splat(factor), shift), slope, drift)), scale)
}

#[cfg(test)]
mod tests;
