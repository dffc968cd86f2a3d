use std::f64::consts::FRAC_1_SQRT_2;

use super::leaky_relu_gradient::LeakyGradient;
use crate::cpu::channels::Channels;
use crate::cpu::elementwise::{map, map_vectorized, zip};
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
        inner { channels_last: bool }
    }
}

impl LeakyRelu {
    pub(super) fn is_prelu(&self) -> bool {
        self.act_type == LeakyType::Prelu
    }

    pub(super) fn function(&self) -> LeakyType {
        self.act_type
    }

    fn is_rrelu(&self) -> bool {
        self.act_type == LeakyType::Rrelu
    }

    fn rrelu<T: Float>(&self, mut call: Call<'_, '_>) {
        let (x, stream, [y, mask]) = (call.input::<T>(0), call.random, call.outputs());
        let slope = |uniform: f64| T::from_f64(self.lower_bound + uniform * (self.upper_bound - self.lower_bound));
        // The output holds the slopes until the mask is made from them.
        if self.is_random() {
            stream.fill(y, |uniform| uniform.map(slope));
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
    fn with_slopes(&self, expression: Expression, input: usize, data: &Shape) -> Expression {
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

    fn forward<T: Float>(&self, x: &[T], y: &mut [T]) -> Result<()> {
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
            LeakyType::Gelu => map_vectorized(
                x,
                y,
                #[inline(always)]
                |x| x * normal_distribution(x),
            ),
        }
    }
}

/// For an `x` that is not positive. It stays accurate near zero.
#[inline(always)]
fn exp_minus_one<T: Float>(x: T) -> T {
    let tanh = (x * T::from_f64(0.5)).fast_tanh();
    (tanh + tanh) / (T::one() - tanh)
}

#[inline(always)]
pub(super) fn normal_distribution<T: Float>(x: T) -> T {
    T::from_f64(0.5) * (T::one() + (x * T::from_f64(FRAC_1_SQRT_2)).fast_erf())
}

fn prelu<S: Simd>(s: S, channels: Channels, mut call: Call<'_, '_>) {
    let [] = channels.sweep(
        s,
        [call.input(0)],
        [call.input(1)],
        [call.output()],
        #[inline(always)]
        |[x], [slope]| ([s.if_greater(x, s.zero(), x, s.mul(x, slope))], []),
    );
}

impl Operator for LeakyRelu {
    fn name(&self) -> &'static str {
        "LeakyReLU"
    }

    fn input_names(&self) -> &[&'static str] {
        if self.is_prelu() { &["data", "gamma"] } else { &["data"] }
    }

    fn output_names(&self) -> &[&'static str] {
        if self.is_rrelu() { &["output", "mask"] } else { &["output"] }
    }

    fn is_elementwise(&self) -> bool {
        !self.is_prelu() && !self.is_rrelu()
    }

    fn is_random(&self) -> bool {
        self.is_rrelu() && self.lower_bound != self.upper_bound
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[data.get(self.channel_axis(data)).copied().unwrap_or(1)].into()])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_float(inputs)?;
        if inputs.get(1).is_some_and(|gamma| gamma.size() != 1) {
            check_weights(self, inputs)?;
        }
        Ok(smallvec![inputs[0].clone(); self.output_count()])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        if self.is_prelu() {
            let channels = self.channels(call.shape(0), call.shape(1).size());
            with_simd!(call.dtype(), s => prelu(s, channels, call));
        } else if self.is_rrelu() {
            with_float!(call.dtype(), T => self.rrelu::<T>(call));
        } else {
            with_float!(call.dtype(), T => self.forward(call.input::<T>(0), call.output()))?;
        }
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        let ((below, above), data) = (self.exponential(), inputs[0].shape());
        let text = match self.act_type {
            LeakyType::Leaky => "a > 0 ? a : a * p",
            LeakyType::Prelu => return Some(self.with_slopes(Expression::new(inputs, "a > 0 ? a : a * b"), 1, data)),
            LeakyType::Elu | LeakyType::Selu => "a > 0 ? a * q : expm1(a) * p",
            LeakyType::Gelu => "a * normal_distribution(a)",
            LeakyType::Rrelu => return None,
        };
        Some(Expression::new(inputs, text).numbers([below, above]))
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        if self.is_rrelu() {
            return Ok(vec![Some(g.mul(Head(0), Output(1))?)]);
        }
        let operands = &[Head(0), Input(0), Input(1)][..=self.input_count()];
        Ok(g.apply_many(LeakyGradient(self.clone()), operands)?.into_iter().map(Some).collect())
    }

    fn for_inference(&self) -> Option<Op> {
        let mean = self.lower_bound.midpoint(self.upper_bound);
        self.is_random().then(|| self.clone().lower_bound(mean).upper_bound(mean).into())
    }

    fn channels_last(&self, _: &[&Spec], arriving: bool) -> Option<ChannelsLast> {
        (arriving && !self.is_rrelu())
            .then(|| ChannelsLast { op: Self { channels_last: true, ..*self }.into(), images: 1 })
    }
}
