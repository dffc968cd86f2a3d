//! Formulas on whole vectors. For f32 the functions are polynomials, and for f64 they are libm's, lane by lane.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E, TAU};
use std::ops::{Add, Div, Mul, Neg, Sub};

use mxrs_base::epilogue::Gating;
use mxrs_base::number::Number;
use num_traits::Float as _;

use super::{Simd, unrolled};

/// How many vectors go through a long formula side by side. One alone would wait for each step's result.
pub(crate) const ABREAST: usize = 4;

/// Evaluates `$body` with `$constant` as `$few` vectors side by side, or twice as many with 32 registers.
macro_rules! with_abreast {
    ($few:expr, $constant:ident => $body:expr) => {
        if const { S::TILE_VECTORS >= 4 } {
            const $constant: usize = 2 * $few;
            $body
        } else {
            const $constant: usize = $few;
            $body
        }
    };
}

pub(crate) use with_abreast;

/// Adding it rounds an f32 to a whole number, which is then in the lowest bits with an exponent's bias.
const ROUNDER: f64 = (3 << 22) as f64 + 127.0;

/// `N` vectors that know their instruction set, and so have operators.
pub(crate) struct Vector<S: Simd, const N: usize = 1>(pub(crate) S, pub(crate) [S::V; N]);

/// The vector that `$value` gives for each `$index`.
macro_rules! each {
    ($vector:expr, |$s:ident, $index:ident| $value:expr) => {{
        let Vector($s, mut all) = $vector;
        for $index in 0..N {
            all[$index] = $value;
        }
        Vector($s, all)
    }};
}

impl<S: Simd, const N: usize> Clone for Vector<S, N> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Simd, const N: usize> Copy for Vector<S, N> {}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<S: Simd, const N: usize> $operator for Vector<S, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(self, |s, at| s.$method(self.1[at], other.1[at]))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd, const N: usize> Neg for Vector<S, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.all(-0.0) - self
    }
}

impl<S: Simd, const N: usize> Vector<S, N> {
    const IS_F64: bool = size_of::<S::T>() == 8;
    /// Beyond this, the normal distribution's tail is zero in f32.
    const FARTHEST: f64 = if Self::IS_F64 { 40.0 } else { 14.0 };

    /// This value in every lane.
    #[inline(always)]
    pub(crate) fn all(self, value: f64) -> Self {
        Self(self.0, [self.0.splat(S::T::from_f64(value)); N])
    }

    /// `self * factor + addend`
    #[inline(always)]
    pub(crate) fn mul_add(self, factor: Self, addend: Self) -> Self {
        each!(self, |s, at| s.mul_add(self.1[at], factor.1[at], addend.1[at]))
    }

    /// A NaN in `self` stays.
    #[inline(always)]
    pub(crate) fn at_least(self, bound: Self) -> Self {
        each!(self, |s, at| s.max(bound.1[at], self.1[at]))
    }

    #[inline(always)]
    pub(crate) fn at_most(self, bound: Self) -> Self {
        each!(self, |s, at| s.min(bound.1[at], self.1[at]))
    }

    /// `then` where it is above zero.
    #[inline(always)]
    pub(crate) fn if_positive(self, then: Self, otherwise: Self) -> Self {
        each!(self, |s, at| s.if_greater(self.1[at], s.zero(), then.1[at], otherwise.1[at]))
    }

    /// `other` in the place of a NaN.
    #[inline(always)]
    pub(crate) fn or(self, other: Self) -> Self {
        each!(self, |s, at| s.if_equal(self.1[at], self.1[at], self.1[at], other.1[at]))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.at_least(-self)
    }

    #[inline(always)]
    fn by_lane(self, function: impl Fn(S::T) -> S::T) -> Self {
        each!(self, |s, at| {
            let mut lanes = s.lanes(self.1[at]);
            lanes[..S::LANES].iter_mut().for_each(|lane| *lane = function(*lane));
            s.load(&lanes)
        })
    }

    /// The coefficients start with that of the highest power.
    #[inline(always)]
    fn polynomial<const TERMS: usize>(self, coefficients: [f64; TERMS]) -> Self {
        let mut sum = self.all(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            sum = sum.mul_add(self, self.all(coefficient));
        }
        sum
    }

    /// In two parts, of which the first is exact for a small whole number.
    #[inline(always)]
    fn less_ln_2_times(self, whole: Self) -> Self {
        whole.mul_add(self.all(2.121_944_4e-4), whole.mul_add(self.all(-355.0 / 512.0), self))
    }

    /// For f32 that is not positive: a power of two and a `p` such that `exp(self) = power * (1 + p)`.
    #[inline(always)]
    fn split_exp(self) -> (Self, Self) {
        // Here that number is -127, whose exponent is that of zero.
        let x = self.at_least(self.all(-88.0));
        let shifted = x.mul_add(x.all(LOG2_E), x.all(ROUNDER));
        let r = x.less_ln_2_times(shifted - x.all(ROUNDER));
        let series = r.polynomial([1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0]);
        (each!(x, |s, at| s.to_exponent(shifted.1[at])), series * r)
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

    /// For f32 from -127 to 128, which `shifted` has with [`ROUNDER`] added: two to the nearest whole number, and two
    /// to the `rest` times its `unit`. It is shorter than [`split_exp`](Self::split_exp), and errs by 1e-7.
    #[inline(always)]
    fn exp2_parts(shifted: Self, rest: Self, unit: f64) -> (Self, Self) {
        let mut coefficients = [1.326_472_72e-3, 9.671_512_81e-3, 5.550_733_74e-2, 0.240_222_421, 0.693_146_978, 1.0];
        for powers in 1..coefficients.len() {
            coefficients[..powers].iter_mut().for_each(|coefficient| *coefficient *= unit);
        }
        (each!(rest, |s, at| s.to_exponent(shifted.1[at])), rest.polynomial(coefficients))
    }

    /// Two to the power of what is not positive. A result that would be a denormal may be zero.
    #[inline(always)]
    pub(crate) fn exp2_of_negative(self) -> Self {
        if Self::IS_F64 {
            return self.by_lane(S::T::exp2);
        }
        let x = self.at_least(self.all(-127.0));
        let shifted = x + x.all(ROUNDER);
        let (power, series) = Self::exp2_parts(shifted, x - (shifted - x.all(ROUNDER)), 1.0);
        power * series
    }

    /// `1 + exp(-self)`
    #[inline(always)]
    fn inverse_of_sigmoid(self) -> Self {
        if Self::IS_F64 {
            return (-self).by_lane(S::T::exp) + self.all(1.0);
        }
        // At these bounds the power is infinite, and zero.
        let x = self.at_least(self.all(-88.6)).at_most(self.all(88.0));
        let shifted = x.mul_add(x.all(-LOG2_E), x.all(ROUNDER));
        let (power, series) = Self::exp2_parts(shifted, x.less_ln_2_times(x.all(ROUNDER) - shifted), -LOG2_E);
        power.mul_add(series, x.all(1.0))
    }

    #[inline(always)]
    fn silu(self) -> Self {
        self / self.inverse_of_sigmoid()
    }

    #[inline(always)]
    pub(crate) fn sigmoid(self) -> Self {
        self.all(1.0) / self.inverse_of_sigmoid()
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

    /// `self` to the power of -0.75, for a positive normal number. It takes no exact root and no division.
    #[inline(always)]
    pub(crate) fn inverse_of_three_quarters(self) -> Self {
        let half = each!(self, |s, at| s.estimate_inverse_sqrt(self.1[at]));
        let quarter = half * each!(half, |s, at| s.estimate_inverse_sqrt(half.1[at]));
        // The estimate's fourth power is `(1 + error) / self`, and the series is that of `(1 + error)^-0.75`.
        let square = quarter * quarter;
        let (cube, error) = (square * quarter, (self * square).mul_add(square, self.all(-1.0)));
        (cube * error).mul_add(error.polynomial([21.0 / 32.0, -0.75]), cube)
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
        let mut to_base_two = LOGARITHM;
        for coefficient in &mut to_base_two {
            *coefficient *= LOG2_E;
        }
        (size, size.polynomial(to_base_two).exp2_of_negative())
    }

    #[inline(always)]
    pub(crate) fn gelu(self) -> Self {
        let (size, tail) = self.normal_tail();
        self.at_least(self.all(0.0)) - size * tail
    }

    #[inline(always)]
    pub(crate) fn gated(self, gating: Gating) -> Self {
        match gating {
            Gating::Gelu => self.gelu(),
            Gating::Silu => self.silu(),
        }
    }

    #[inline(always)]
    pub(crate) fn gelu_slope(self) -> Self {
        let (size, tail) = self.normal_tail();
        let density = (size * size * self.all(-0.5)).exp_of_negative() * self.all(TAU.sqrt().recip());
        let below_zero = tail - size * density;
        self.if_positive(self.all(1.0) - below_zero, below_zero)
    }
}

/// Calls `formula` on the inputs for each `N` vectors' worth of the outputs, and stores what it returns in them.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll")]
pub(crate) fn map_vectors<S: Simd, const N: usize, const IN: usize, const OUT: usize>(
    s: S,
    inputs: [&[S::T]; IN],
    outputs: [&mut [S::T]; OUT],
    formula: impl Fn([Vector<S, N>; IN]) -> [Vector<S, N>; OUT],
) {
    let (len, zero) = (outputs[0].len(), Vector(s, [s.zero(); N]));
    assert!(N <= 8 && inputs.iter().all(|it| it.len() >= len) && outputs.iter().all(|it| it.len() >= len));
    // One loop for whole and ragged vectors, since the formulas are long.
    for at in (0..len).step_by(N * S::LANES) {
        let mut read = [zero; IN];
        macro_rules! for_lanes {
            (|$vector:ident, $lanes:ident| $body:block) => {
                // With a branch for each vector, the compiler would move each one's formula behind its own.
                if len - at >= N * S::LANES {
                    unrolled!(VECTOR < N => {
                        let ($vector, $lanes) = (VECTOR, at + VECTOR * S::LANES..at + (VECTOR + 1) * S::LANES);
                        // SAFETY: the lanes end within the length that the assertion has checked.
                        unsafe { $body }
                    }, ());
                } else {
                    unrolled!(VECTOR < N => {
                        let ($vector, start) = (VECTOR, len.min(at + VECTOR * S::LANES));
                        // SAFETY: as above.
                        unsafe {
                            if len - start >= S::LANES {
                                let $lanes = start..start + S::LANES;
                                $body
                            } else {
                                let $lanes = start..len;
                                $body
                            }
                        }
                    }, ());
                }
            };
        }
        for_lanes!(|vector, lanes| {
            for index in 0..IN {
                read[index].1[vector] = s.load(inputs[index].get_unchecked(lanes.clone()));
            }
        });
        let results = formula(read);
        for_lanes!(|vector, lanes| {
            for index in 0..OUT {
                s.store(results[index].1[vector], outputs[index].get_unchecked_mut(lanes.clone()));
            }
        });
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
            let mut results = [(); 7].map(|()| x.clone());
            s.vectorize(
                #[inline(always)]
                || {
                    map_vectors::<S, 2, _, _>(
                        s,
                        [&x],
                        results.each_mut().map(|all| &mut all[..]),
                        #[inline(always)]
                        |[x]| {
                            let small = (-x.abs()).exp_of_negative();
                            [small, x.sigmoid(), x.tanh(), x.soft_relu(), x.gelu(), x.gelu_slope(), x.silu()]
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
                    (x / (1.0 + (-x).exp()), 1e-30),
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
