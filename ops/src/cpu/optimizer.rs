//! SGD and Adam, with MXNet's formulas.
//!
//! A unit that gets no gradient would decay into denormals and slow every later step, so those become zeros.

use mxrs_engine::parallel_for;

use super::elementwise::CHUNK;
use super::memory::Disjoint;
use super::number::{Float, Number};
use super::simd::Simd;

/// How a gradient is adjusted before it is used.
#[derive(Clone, Copy)]
pub(crate) struct Gradient {
    pub(crate) rescale: f64,
    pub(crate) decay: f64,
    pub(crate) clip: f64,
}

pub(crate) struct Sgd {
    pub(crate) lr: f64,
    pub(crate) momentum: f64,
    pub(crate) gradient: Gradient,
}

pub(crate) struct Adam {
    pub(crate) lr: f64,
    pub(crate) beta1: f64,
    pub(crate) beta2: f64,
    pub(crate) epsilon: f64,
    pub(crate) gradient: Gradient,
}

impl Sgd {
    /// An empty `velocity` means no momentum.
    pub(crate) fn step<S: Simd>(&self, s: S, grad: &[S::T], [weight, velocity]: [&mut [S::T]; 2]) {
        let Gradient { rescale, decay, clip } = self.gradient;
        let [lr, momentum, rescale, decay, clip] = [self.lr, self.momentum, rescale, decay, clip].map(S::T::from_f64);
        let descent =
            move |grad: S::T, weight: S::T| lr * ((grad * rescale).at_least(-clip).at_most(clip) + decay * weight);
        if velocity.is_empty() {
            update(
                s,
                grad,
                [weight],
                #[inline(always)]
                move |grad, [weight]| [(weight - descent(grad, weight)).flushed()],
            );
        } else {
            update(
                s,
                grad,
                [weight, velocity],
                #[inline(always)]
                move |grad, [weight, velocity]| {
                    let velocity = (momentum * velocity - descent(grad, weight)).flushed();
                    [(weight + velocity).flushed(), velocity]
                },
            );
        }
    }
}

impl Adam {
    pub(crate) fn step<S: Simd>(&self, s: S, grad: &[S::T], state: [&mut [S::T]; 3]) {
        let Self { lr, beta1, beta2, epsilon, gradient: Gradient { rescale, decay, clip } } = *self;
        let [lr, beta1, beta2, rest1, rest2, epsilon, rescale, decay, clip] =
            [lr, beta1, beta2, 1.0 - beta1, 1.0 - beta2, epsilon, rescale, decay, clip].map(S::T::from_f64);
        update(
            s,
            grad,
            state,
            #[inline(always)]
            move |grad, [weight, mean, variance]| {
                let grad = (grad * rescale + decay * weight).at_least(-clip).at_most(clip);
                let (mean, variance) =
                    ((beta1 * mean + rest1 * grad).flushed(), (beta2 * variance + rest2 * grad * grad).flushed());
                [(weight - lr * mean / (num_traits::Float::sqrt(variance) + epsilon)).flushed(), mean, variance]
            },
        );
    }
}

#[allow(clippy::needless_range_loop, reason = "the compiler vectorises this form")]
fn update<S: Simd, const N: usize>(
    s: S,
    grad: &[S::T],
    state: [&mut [S::T]; N],
    formula: impl Fn(S::T, [S::T; N]) -> [S::T; N] + Sync + Copy,
) {
    let state = state.map(Disjoint::new);
    parallel_for(grad.len().div_ceil(CHUNK), |task| {
        let grad = &grad[task * CHUNK..grad.len().min((task + 1) * CHUNK)];
        // SAFETY: each task has its own chunk.
        let mut state = state.map(|all| unsafe { all.slice(task * CHUNK, grad.len()) });
        s.vectorize(
            #[inline(always)]
            move || {
                for part in &mut state {
                    assert_eq!(part.len(), grad.len());
                }
                for at in 0..grad.len() {
                    let new = formula(grad[at], std::array::from_fn(|part| state[part][at]));
                    for part in 0..N {
                        state[part][at] = new[part];
                    }
                }
            },
        );
    });
}
