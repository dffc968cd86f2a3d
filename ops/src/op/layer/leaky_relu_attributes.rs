//! The attributes of [`LeakyRelu`], and what follows from them for both its passes.

use mxrs_base::geometry::Channels;
use mxrs_cpu::activation::Curve;
use mxrs_cpu::elementwise::{map, map_vectorized, zip};
use mxrs_cpu::random::fill_randomly;

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["LeakyReLU"], LeakyRelu::parse);
}

const SELU_ALPHA: f64 = 1.673_263_242_354_377_3;
const SELU_LAMBDA: f64 = 1.050_700_987_355_480_5;

choice! {
    /// The function of a [`LeakyRelu`].
    LeakyType {
        /// `slope * x` below zero.
        Leaky = "leaky",
        /// The same with a learned slope for each channel, which is the input `gamma`.
        Prelu = "prelu",
        /// `slope * (exp(x) - 1)` below zero.
        Elu = "elu",
        /// The self-normalising ELU.
        Selu = "selu",
        /// `x` times the normal distribution function.
        Gelu = "gelu",
        /// Leaky, with a random slope for each element in training and the mean slope otherwise. A second output has
        /// the factor that each element got.
        Rrelu = "rrelu",
    }
}

attributes! {
    /// `LeakyReLU`: the activations that keep some of a negative input.
    LeakyRelu {
        optional {
            /// The default is leaky.
            act_type: LeakyType = LeakyType::Leaky,
            /// The default is 0.25.
            slope: f64 = 0.25,
            /// The least slope of rrelu. The default is 0.125.
            lower_bound: f64 = 0.125,
            /// The greatest slope of rrelu. The default is 0.334.
            upper_bound: f64 = 0.334,
        }
        inner { pub(super) channels_last: bool }
    }
}

impl LeakyRelu {
    pub(super) fn is_prelu(&self) -> bool {
        self.act_type == LeakyType::Prelu
    }

    pub(super) fn function(&self) -> LeakyType {
        self.act_type
    }

    pub(super) fn is_rrelu(&self) -> bool {
        self.act_type == LeakyType::Rrelu
    }

    pub(super) fn rrelu<T: Float>(&self, mut call: Call<'_, '_>) {
        let (x, stream, [y, mask]) = (call.input::<T>(0), call.random, call.outputs());
        let slope = |uniform: f64| T::from_f64(self.lower_bound + uniform * (self.upper_bound - self.lower_bound));
        // The output holds the slopes until the mask is made from them.
        if self.properties().is_random {
            fill_randomly(stream, y, |uniform| uniform.map(slope));
        } else {
            y.fill(slope(0.0));
        }
        zip(x, y, mask, |x, slope| if x > T::zero() { T::one() } else { slope });
        zip(x, mask, y, T::times);
    }

    pub(super) fn channel_axis(&self, shape: &Shape) -> usize {
        if self.channels_last { 3 } else { usize::from(shape.len() > 1) }
    }

    /// Lays an expression's input of slopes along the channels.
    pub(super) fn with_slopes(&self, expression: Expression, input: usize, data: &Shape) -> Expression {
        expression.along(input, self.channel_axis(data), data.len())
    }

    /// With a single slope, all the elements are one channel.
    pub(super) fn channels(&self, shape: &Shape, slopes: usize) -> Channels {
        match slopes {
            1 => Channels { outer: 1, count: 1, inner: shape.size() },
            _ => Channels::around(shape, self.channel_axis(shape)),
        }
    }

    /// The slope and the factor of the exponential family.
    pub(super) fn exponential<T: Float>(&self) -> (T, T) {
        let (below, above) =
            if self.act_type == LeakyType::Selu { (SELU_ALPHA * SELU_LAMBDA, SELU_LAMBDA) } else { (self.slope, 1.0) };
        (T::from_f64(below), T::from_f64(above))
    }

    pub(super) fn forward<T: Float>(&self, kernels: &dyn Kernels<T>, x: &[T], y: &mut [T]) -> Result<()> {
        let (below, above) = self.exponential::<T>();
        match self.act_type {
            LeakyType::Leaky | LeakyType::Prelu | LeakyType::Rrelu => {
                map(x, y, move |x| if x > T::zero() { x } else { x * below });
                Ok(())
            }
            LeakyType::Elu | LeakyType::Selu => map_vectorized(
                x,
                y,
                #[inline(always)]
                move |x| if x > T::zero() { x * above } else { exp_minus_one(x) * below },
            ),
            LeakyType::Gelu => {
                kernels.activate(Curve::Gated(Gating::Gelu), x, y);
                Ok(())
            }
        }
    }
}

/// For an `x` that is not positive. It stays accurate near zero.
#[inline(always)]
fn exp_minus_one<T: Float>(x: T) -> T {
    let tanh = (x * T::from_f64(0.5)).fast_tanh();
    (tanh + tanh) / (T::one() - tanh)
}
