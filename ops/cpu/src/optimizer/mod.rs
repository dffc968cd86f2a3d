//! Optimizer steps, with MXNet's formulas. They differ in whether decay comes before clipping, after it, or apart.

mod passes;

use mxrs_base::number::{Float, Number};
use mxrs_base::optimizer::{Formula, Moments, Rates};
use num_traits::{Float as _, One, Zero};

use super::simd::Simd;
pub(crate) use passes::sums_of_squares;

/// [`Rates`] in the weight's type.
#[derive(Clone, Copy)]
struct TypedRates<T> {
    wd: T,
    rescale: T,
    clip: T,
}

impl<T: Float> TypedRates<T> {
    #[inline(always)]
    fn clipped(self, grad: T) -> T {
        bounded(grad * self.rescale, self.clip)
    }

    #[inline(always)]
    fn clipped_then_decayed(self, grad: T, weight: T) -> T {
        self.clipped(grad) + self.wd * weight
    }

    #[inline(always)]
    fn decayed_then_clipped(self, grad: T, weight: T) -> T {
        bounded(grad * self.rescale + self.wd * weight, self.clip)
    }
}

/// A moving average.
#[derive(Clone, Copy)]
struct Average<T> {
    kept: T,
    rest: T,
}

impl<T: Float> Average<T> {
    fn keeping(share: f64) -> Self {
        Self { kept: T::from_f64(share), rest: T::from_f64(1.0 - share) }
    }

    #[inline(always)]
    fn of(self, old: T, new: T) -> T {
        self.kept * old + self.rest * new
    }
}

fn averages<T: Float>(moments: Moments) -> (Average<T>, Average<T>, T) {
    (Average::keeping(moments.beta1), Average::keeping(moments.beta2), T::from_f64(moments.epsilon))
}

#[inline(always)]
fn bounded<T: Float>(x: T, bound: T) -> T {
    x.at_least(-bound).at_most(bound)
}

/// Zero and NaN stay.
#[inline(always)]
fn sign<T: Float>(x: T) -> T {
    if x.abs() > T::zero() { T::one().copysign(x) } else { x }
}

/// Changes a weight and its states, which come after it in `arrays`.
pub(crate) fn step<S: Simd>(s: S, formula: Formula, rates: Rates, grad: &[S::T], arrays: [&mut [S::T]; 4]) {
    let number = S::T::from_f64;
    let [lr, wd, rescale, clip] = [rates.lr, rates.wd, rates.rescale, rates.clip].map(number);
    let (typed, zero, one) = (TypedRates { wd, rescale, clip }, S::T::zero(), S::T::one());

    /// Gives the new elements of the weight and the states from the gradient's and their own.
    macro_rules! pass {
        (|$grad:ident, $($array:ident),+| $new:expr) => {{
            let [$($array),+, ..] = arrays;
            passes::update(s, grad, [$($array),+], #[inline(always)] move |$grad, [$($array),+]| $new)
        }};
    }

    match formula {
        Formula::Sgd { momentum: None } => pass!(|g, w| [w - lr * typed.clipped_then_decayed(g, w)]),
        Formula::Sgd { momentum: Some(momentum) } => {
            let momentum = number(momentum);
            pass!(|g, w, velocity| {
                let velocity = momentum * velocity - lr * typed.clipped_then_decayed(g, w);
                [w + velocity, velocity]
            });
        }
        Formula::Nag { momentum } => {
            let momentum = number(momentum);
            pass!(|g, w, velocity| {
                let (carried, descent) = (momentum * velocity, lr * typed.clipped_then_decayed(g, w));
                let w = w + momentum * (carried - descent) - descent;
                // As in MXNet, the velocity that is kept takes its decay from the new weight.
                [w, carried - lr * typed.clipped_then_decayed(g, w)]
            });
        }
        Formula::Signum { momentum: None, wd_lh } => {
            let kept = one - lr * (wd + number(wd_lh));
            pass!(|g, w| [kept * w - lr * sign(g * rescale)]);
        }
        Formula::Signum { momentum: Some(momentum), wd_lh } => {
            let (average, kept) = (Average::keeping(momentum), one - lr * number(wd_lh));
            pass!(|g, w, velocity| {
                let velocity = average.of(velocity, -typed.clipped_then_decayed(g, w));
                [kept * w + lr * sign(velocity), velocity]
            });
        }
        Formula::AdaGrad { eps } => {
            let eps = number(eps);
            pass!(|g, w, history| {
                let g = typed.clipped(g);
                let history = history + g * g;
                [w - lr * (g / (history + eps).sqrt() + wd * w), history]
            });
        }
        Formula::AdaDelta { rho, epsilon } => {
            let (average, epsilon) = (Average::keeping(rho), number(epsilon));
            pass!(|g, w, of_grads, of_deltas| {
                let g = typed.clipped(g);
                let of_grads = average.of(of_grads, g * g);
                let delta = ((of_deltas + epsilon) / (of_grads + epsilon)).sqrt() * g;
                [w - lr * (delta + wd * w), of_grads, average.of(of_deltas, delta * delta)]
            });
        }
        Formula::RmsProp { gamma1, epsilon, clip_weights } => {
            let (average, [epsilon, bound]) = (Average::keeping(gamma1), [epsilon, clip_weights].map(number));
            pass!(|g, w, square| {
                let g = typed.decayed_then_clipped(g, w);
                let square = average.of(square, g * g);
                [bounded(w - lr * g / (square + epsilon).sqrt(), bound), square]
            });
        }
        Formula::CenteredRmsProp { gamma1, gamma2, epsilon, clip_weights } => {
            let (average, [gamma2, epsilon, bound]) =
                (Average::keeping(gamma1), [gamma2, epsilon, clip_weights].map(number));
            pass!(|g, w, square, mean, delta| {
                let g = typed.decayed_then_clipped(g, w);
                let (square, mean) = (average.of(square, g * g), average.of(mean, g));
                // Rounding can take the variance of a steady gradient below zero.
                let delta = gamma2 * delta - lr * g / ((square - mean * mean).at_least(zero) + epsilon).sqrt();
                [bounded(w + delta, bound), square, mean, delta]
            });
        }
        // It divides by the rate, and a schedule may end at zero.
        Formula::Ftrl { .. } if lr == zero => {}
        Formula::Ftrl { lamda1, beta } => {
            let [lamda1, beta] = [lamda1, beta].map(number);
            pass!(|g, w, z, history| {
                let g = typed.clipped(g);
                let (root_before, history) = (history.sqrt(), history + g * g);
                let z = z + g - (history.sqrt() - root_before) * w / lr;
                let w = (sign(z) * lamda1 - z) / ((beta + history.sqrt()) / lr + wd);
                [if z.abs() <= lamda1 { zero } else { w }, z, history]
            });
        }
        Formula::Adam(moments) => {
            let (first, second, epsilon) = averages(moments);
            pass!(|g, w, mean, variance| {
                let g = typed.decayed_then_clipped(g, w);
                let (mean, variance) = (first.of(mean, g), second.of(variance, g * g));
                [w - lr * mean / (variance.sqrt() + epsilon), mean, variance]
            });
        }
        Formula::AdamW(moments) => {
            let (first, second, epsilon) = averages(moments);
            pass!(|g, w, mean, variance| {
                let g = typed.clipped(g);
                let (mean, variance) = (first.of(mean, g), second.of(variance, g * g));
                [w - lr * (mean / (variance.sqrt() + epsilon) + wd * w), mean, variance]
            });
        }
        Formula::Adamax { beta1, beta2 } => {
            let (first, beta2) = (Average::keeping(beta1), number(beta2));
            pass!(|g, w, mean, peak| {
                let g = typed.decayed_then_clipped(g, w);
                let (mean, peak) = (first.of(mean, g), g.abs().at_least(beta2 * peak));
                [if peak == zero { w } else { w - lr * mean / peak }, mean, peak]
            });
        }
        Formula::Nadam { moments, grad_scale, mean_scale, variance_scale } => {
            let (first, second, epsilon) = averages(moments);
            let [grad_scale, mean_scale, variance_scale] = [grad_scale, mean_scale, variance_scale].map(number);
            pass!(|g, w, mean, variance| {
                let g = typed.decayed_then_clipped(g, w);
                let (mean, variance) = (first.of(mean, g), second.of(variance, g * g));
                let ahead = grad_scale * g + mean_scale * mean;
                [w - lr * ahead / ((variance_scale * variance).sqrt() + epsilon), mean, variance]
            });
        }
        Formula::Lamb { moments, mean_scale, variance_scale, lower_bound, upper_bound } => {
            let (first, second, epsilon) = averages(moments);
            let [mean_scale, variance_scale] = [mean_scale, variance_scale].map(number);
            // The first pass stores nothing, so the second works the direction out again.
            macro_rules! direction_and_moments {
                ($g:ident, $w:ident, $mean:ident, $variance:ident) => {{
                    let g = typed.clipped($g);
                    let (mean, variance) = (first.of($mean, g), second.of($variance, g * g));
                    [mean_scale * mean / ((variance_scale * variance).sqrt() + epsilon) + wd * $w, mean, variance]
                }};
            }
            let squares = sums_of_squares(
                s,
                [grad, arrays[0], arrays[1], arrays[2]],
                #[inline(always)]
                move |[g, w, mean, variance]| [w, direction_and_moments!(g, w, mean, variance)[0]],
            );
            let [of_weight, of_direction] = squares.map(f64::sqrt);
            let of_weight = of_weight.at_least(lower_bound).at_most(upper_bound);
            let trust = if of_weight == 0.0 || of_direction == 0.0 { 1.0 } else { of_weight / of_direction };
            let lr = number(rates.lr * trust);
            pass!(|g, w, mean, variance| {
                let [direction, mean, variance] = direction_and_moments!(g, w, mean, variance);
                [w - lr * direction, mean, variance]
            });
        }
        Formula::Lars { momentum, eta, eps } => {
            let [of_weight, of_grad] = sums_of_squares(s, [arrays[0], grad], |both| both).map(f64::sqrt);
            let of_grad = of_grad * rates.rescale.abs();
            let has_norms = of_weight > 0.0 && of_grad > 0.0;
            let trust = if has_norms { eta * of_weight / (of_grad + rates.wd * of_weight + eps) } else { 1.0 };
            step(s, Formula::Sgd { momentum }, Rates { lr: rates.lr * trust, ..rates }, grad, arrays);
        }
    }
}
