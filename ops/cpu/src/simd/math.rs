//! Formulas on whole vectors. For f32 the functions are polynomials, and for f64 they are libm's, lane by lane.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E, TAU};
use std::ops::{Add, Div, Mul, Neg, Sub};

use mxrs_base::number::Number;
use num_traits::Float as _;

use super::Simd;

/// A vector that knows its instruction set, and so has operators.
pub(crate) struct Vector<S: Simd>(pub(crate) S, pub(crate) S::V);

impl<S: Simd> Clone for Vector<S> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Simd> Copy for Vector<S> {}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<S: Simd> $operator for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$method(self.1, other.1))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd> Neg for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.all(-0.0) - self
    }
}

impl<S: Simd> Vector<S> {
    const IS_F64: bool = size_of::<S::T>() == 8;
    /// Beyond this, the normal distribution's tail is zero in f32.
    const FARTHEST: f64 = if Self::IS_F64 { 40.0 } else { 14.0 };

    /// This value in every lane.
    #[inline(always)]
    pub(crate) fn all(self, value: f64) -> Self {
        Self(self.0, self.0.splat(S::T::from_f64(value)))
    }

    /// `self * factor + addend`
    #[inline(always)]
    pub(crate) fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0, self.0.mul_add(self.1, factor.1, addend.1))
    }

    /// A NaN in `self` stays.
    #[inline(always)]
    pub(crate) fn at_least(self, bound: Self) -> Self {
        Self(self.0, self.0.max(bound.1, self.1))
    }

    #[inline(always)]
    pub(crate) fn at_most(self, bound: Self) -> Self {
        Self(self.0, self.0.min(bound.1, self.1))
    }

    /// `then` where it is above zero.
    #[inline(always)]
    pub(crate) fn if_positive(self, then: Self, otherwise: Self) -> Self {
        Self(self.0, self.0.if_greater(self.1, self.0.zero(), then.1, otherwise.1))
    }

    /// `other` in the place of a NaN.
    #[inline(always)]
    pub(crate) fn or(self, other: Self) -> Self {
        Self(self.0, self.0.if_equal(self.1, self.1, self.1, other.1))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.at_least(-self)
    }

    #[inline(always)]
    fn by_lane(self, function: impl Fn(S::T) -> S::T) -> Self {
        let mut lanes = self.0.lanes(self.1);
        lanes[..S::LANES].iter_mut().for_each(|lane| *lane = function(*lane));
        Self(self.0, self.0.load(&lanes))
    }

    /// The coefficients start with that of the highest power.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: [f64; N]) -> Self {
        let mut sum = self.all(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            sum = sum.mul_add(self, self.all(coefficient));
        }
        sum
    }

    /// For f32 that is not positive: a power of two and a `p` such that `exp(self) = power * (1 + p)`.
    #[inline(always)]
    fn split_exp(self) -> (Self, Self) {
        // Adding it rounds to a whole number, which is then in the lowest bits with an exponent's bias.
        const ROUNDER: f64 = (3 << 22) as f64 + 127.0;
        // Here that number is -127, whose exponent is that of zero.
        let x = self.at_least(self.all(-88.0));
        let shifted = x.mul_add(x.all(LOG2_E), x.all(ROUNDER));
        let n = shifted - x.all(ROUNDER);
        let r = n.mul_add(x.all(2.121_944_4e-4), n.mul_add(x.all(-355.0 / 512.0), x));
        let series = r.polynomial([1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0]);
        (Self(x.0, x.0.to_exponent(shifted.1)), series * r)
    }

    /// `exp` of what is not positive. A result that would be a denormal may be zero.
    #[inline(always)]
    pub(crate) fn exp_of_negative(self) -> Self {
        if Self::IS_F64 {
            return self.by_lane(S::T::exp);
        }
        let (power, p) = self.split_exp();
        power * (p + self.all(1.0))
    }

    #[inline(always)]
    pub(crate) fn sigmoid(self) -> Self {
        let (small, one) = ((-self.abs()).exp_of_negative(), self.all(1.0));
        self.if_positive(one, small) / (one + small)
    }

    #[inline(always)]
    pub(crate) fn tanh(self) -> Self {
        if Self::IS_F64 {
            return self.by_lane(S::T::tanh);
        }
        let (power, p) = (self.abs().at_most(self.all(10.0)) * self.all(-2.0)).split_exp();
        let exp_minus_one = power.mul_add(p, power - self.all(1.0));
        let negative = exp_minus_one / (exp_minus_one + self.all(2.0));
        self.if_positive(-negative, negative)
    }

    /// `ln(1 + exp(self))`
    #[inline(always)]
    pub(crate) fn soft_relu(self) -> Self {
        let (small, positive) = ((-self.abs()).exp_of_negative(), self.at_least(self.all(0.0)));
        if Self::IS_F64 {
            return positive + small.by_lane(S::T::ln_1p);
        }
        // `ln(1 + small) = 2 atanh(ratio)`. The series' own square would be a denormal for tiny ratios.
        let ratio = small / small.mul_add(self.all(0.5), self.all(1.0));
        let half = (ratio * self.all(0.5)).at_least(self.all(1e-9));
        let series = (half * half).polynomial([1.0 / 13.0, 1.0 / 11.0, 1.0 / 9.0, 1.0 / 7.0, 0.2, 1.0 / 3.0, 1.0]);
        ratio.mul_add(series, positive)
    }

    /// Its distance from zero, and the normal distribution's tail beyond that.
    #[inline(always)]
    fn normal_tail(self) -> (Self, Self) {
        /// A fit of the tail's logarithm, for which the tail times the distance errs by 2e-8.
        const LOGARITHM: [f64; 9] = [
            -1.618_459_7e-6,
            2.338_522_6e-5,
            -1.118_001_46e-4,
            -1.328_793_3e-4,
            4.939_967_3e-3,
            -3.641_352_8e-2,
            -0.318_292,
            -0.797_885_9,
            -std::f64::consts::LN_2,
        ];
        let size = self.abs().at_most(self.all(Self::FARTHEST));
        if Self::IS_F64 {
            return (size, size.by_lane(|size| S::T::from_f64(libm::erfc(size.as_f64() * FRAC_1_SQRT_2) / 2.0)));
        }
        (size, size.polynomial(LOGARITHM).exp_of_negative())
    }

    #[inline(always)]
    pub(crate) fn gelu(self) -> Self {
        let (size, tail) = self.normal_tail();
        self.at_least(self.all(0.0)) - size * tail
    }

    #[inline(always)]
    pub(crate) fn gelu_slope(self) -> Self {
        let (size, tail) = self.normal_tail();
        let density = (size * size * self.all(-0.5)).exp_of_negative() * self.all(TAU.sqrt().recip());
        let below_zero = tail - size * density;
        self.if_positive(self.all(1.0) - below_zero, below_zero)
    }
}

/// Calls `formula(inputs, outputs)` on each vector's worth of the outputs, and stores what it returns in them.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll")]
pub(crate) fn map_vectors<S: Simd, const IN: usize, const OUT: usize>(
    s: S,
    inputs: [&[S::T]; IN],
    outputs: [&mut [S::T]; OUT],
    formula: impl Fn([Vector<S>; IN], [Vector<S>; OUT]) -> [Vector<S>; OUT],
) {
    let (len, zero) = (outputs[0].len(), Vector(s, s.zero()));
    // One loop for whole and ragged vectors, since the formulas are long.
    for at in (0..len).step_by(S::LANES) {
        let (end, mut read, mut held) = (len.min(at + S::LANES), [zero; IN], [zero; OUT]);
        for index in 0..IN {
            read[index].1 = s.load(&inputs[index][at..end]);
        }
        for index in 0..OUT {
            held[index].1 = s.load(&outputs[index][at..end]);
        }
        let results = formula(read, held);
        for index in 0..OUT {
            s.store(results[index].1, &mut outputs[index][at..end]);
        }
    }
}

#[cfg(test)]
mod tests {
    use mxrs_storage::Context;

    use super::*;
    use crate::testing::{Check, check_everywhere, narrowed};

    struct Everywhere;

    impl Check for Everywhere {
        fn check<S: Simd>(&self, s: S, _: Context) {
            let sizes = (-4000..=700).map(|power| (f64::from(power) / 100.0).exp2()).chain([0.0, 1e30]);
            let x: Vec<S::T> = narrowed(&Vec::from_iter(sizes.flat_map(|size| [size, -size]).chain([f64::NAN])));
            let mut results = [(); 6].map(|()| x.clone());
            s.vectorize(
                #[inline(always)]
                || {
                    map_vectors(
                        s,
                        [&x],
                        results.each_mut().map(|all| &mut all[..]),
                        #[inline(always)]
                        |[x], _| {
                            let small = (-x.abs()).exp_of_negative();
                            [small, x.sigmoid(), x.tanh(), x.soft_relu(), x.gelu(), x.gelu_slope()]
                        },
                    )
                },
            );
            for (at, x) in x.iter().map(|x| x.as_f64()).enumerate() {
                let (small, below) = ((-x.abs()).exp(), libm::erfc(-x * FRAC_1_SQRT_2) / 2.0);
                let slope = below + x * (-x * x / 2.0).exp() / TAU.sqrt();
                // Each with the size below which its error is absolute.
                let expected = [
                    (small, 1e-30),
                    (1.0 / (1.0 + (-x).exp()), 1e-30),
                    (x.tanh(), 1e-30),
                    (x.max(0.0) + small.ln_1p(), 1e-30),
                    (x * below, x.abs().min(1.0) / 4.0),
                    (slope, 0.5),
                ];
                for (function, (results, (exact, floor))) in results.iter().zip(expected).enumerate() {
                    let (actual, allowed) = (results[at].as_f64(), 4.0 * S::T::epsilon().as_f64());
                    let is_close = (actual - exact).abs() <= allowed * exact.abs().max(floor);
                    assert!(is_close || actual.is_nan() && x.is_nan(), "{function} of {x} is {actual}, not {exact}");
                }
            }
        }
    }

    #[test]
    fn each_function_is_within_a_few_roundings() {
        check_everywhere(Everywhere);
    }
}
