//! Elementary functions of f32, within 3 units in the last place. They have no branches or calls, so a loop over them
//! is vectorised, and no fused operations, so every instruction set gives the same bits.
//!
//! Kernels reach them through [`Float`](crate::number::Float), which has the same functions for f64.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

/// ln 2 in two parts. The first has so few bits that its multiples are exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

/// The coefficients start with that of the highest power.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for coefficient in &coefficients[1..] {
        sum = sum * x + coefficient;
    }
    sum
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << 23)
}

/// `n` and `p` such that `exp(x) = 2^n (1 + p)`.
#[inline(always)]
fn split_exp(x: f32) -> (i32, f32) {
    // Adding this rounds to a whole number, which is then in the lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let shifted = x * LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let r = x - n * LN_2[0] - n * LN_2[1];
    let series = polynomial(r, [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5]);
    (shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, r + r * r * series)
}

#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    const LOWEST: f32 = -104.0;
    let (n, p) = split_exp(x.clamp(LOWEST, 89.0));
    // Two factors reach the denormals and infinity. A true zero spares masked values the cost of an underflow.
    let last = if x < LOWEST { 0.0 } else { power_of_two(n - (n >> 1)) };
    (1.0 + p) * power_of_two(n >> 1) * last
}

#[inline(always)]
pub(crate) fn sigmoid(x: f32) -> f32 {
    let small = exp(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

#[inline(always)]
pub(crate) fn tanh(x: f32) -> f32 {
    let (n, p) = split_exp(-2.0 * x.abs().clamp(0.0, 10.0));
    let exp_minus_one = power_of_two(n) * p + (power_of_two(n) - 1.0);
    (exp_minus_one / (exp_minus_one + 2.0)).copysign(x)
}

#[inline(always)]
pub(crate) fn log(x: f32) -> f32 {
    let (normal, shift) = if x < f32::MIN_POSITIVE { (x * power_of_two(23), 23) } else { (x, 0) };
    // `normal = 2^n (1 + f)`, with `1 + f` between the roots of a half and of two.
    let n = normal.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let f = f32::from_bits(normal.to_bits().wrapping_sub((n as u32) << 23)) - 1.0;
    // `log(1 + f) = 2 atanh(s)`, and `2 s = f - s f`.
    let s = f / (2.0 + f);
    let series = s * s * polynomial(s * s, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0]);
    let n = (n - shift) as f32;
    let ordinary = n * LN_2[0] + (f - (s * (f - series) - n * LN_2[1]));
    let not_positive = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    let positive = if x == f32::INFINITY { x } else { ordinary };
    if x > 0.0 { positive } else { not_positive }
}

#[inline(always)]
pub(crate) fn erf(x: f32) -> f32 {
    /// A least-squares fit of `erf(x) / x - 1` up to 1, in `x²`.
    const NEAR: [f32; 7] =
        [7.8824974e-5, -8.018855e-4, 5.189312e-3, -2.6854329e-2, 1.1283597e-1, -3.7612626e-1, 1.2837917e-1];
    /// The same for `log(1 - erf(x))` from 1 to 4, in `x - 1`.
    const FAR: [f32; 8] =
        [-2.1790322e-5, 2.9007543e-4, -2.013065e-3, 1.004751e-2, -4.1563988e-2, -8.43107e-1, -2.6389675, -1.8496056];
    let size = x.abs().clamp(0.0, 4.0);
    let near = size + size * polynomial(size * size, NEAR);
    let (n, p) = split_exp(polynomial(size - 1.0, FAR));
    (if size < 1.0 { near } else { 1.0 - (1.0 + p) * power_of_two(n) }).copysign(x)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_within_three_units_in_the_last_place() {
        type Case = (&'static str, fn(f32) -> f32, fn(f64) -> f64);
        let cases: [Case; 5] = [
            ("exp", exp, f64::exp),
            ("sigmoid", sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
            ("tanh", tanh, f64::tanh),
            ("log", log, f64::ln),
            ("erf", erf, libm::erf),
        ];
        let edges = [0.0, 1.0, f32::INFINITY, f32::MAX, f32::MIN_POSITIVE, 1e-45, 88.72283, 88.72284, 103.9, 104.0];
        let everywhere = (0..=u32::MAX).step_by(4099).map(f32::from_bits);
        for x in everywhere.chain(edges.into_iter().flat_map(|x| [x, -x])) {
            for (name, fast, exact) in cases {
                let (actual, expected) = (fast(x), exact(x.into()) as f32);
                let allowed = if expected.is_finite() { 3 } else { 0 };
                let close = actual.to_bits().abs_diff(expected.to_bits()) <= allowed;
                assert!(close || actual.is_nan() && expected.is_nan(), "{name}({x:e}) is {actual:e}, not {expected:e}");
            }
        }
    }
}
