//! The special functions that `libm` lacks.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

/// The inverse of `erf`.
pub fn erfinv(y: f64) -> f64 {
    let size = y.abs();
    if size >= 1.0 {
        return if size == 1.0 { y * f64::INFINITY } else { f64::NAN };
    }
    // Winitzki's approximation has two digits right, and each of Halley's steps triples them.
    const A: f64 = 0.147;
    let log = (-size * size).ln_1p();
    let middle = 2.0 / (PI * A) + log / 2.0;
    let mut x = ((middle * middle - log / A).sqrt() - middle).max(0.0).sqrt();
    for _ in 0..3 {
        let error = if size < 0.5 { libm::erf(x) - size } else { (1.0 - size) - libm::erfc(x) };
        x -= error / (FRAC_2_SQRT_PI * (-x * x).exp() + x * error);
    }
    x.copysign(y)
}

/// The derivative of `gammaln` of order `n + 1`: the digamma function for 0.
pub fn polygamma(n: i32, mut x: f64) -> f64 {
    /// Bernoulli's numbers 2, 4, 6 and so on, each over the factorial of its index.
    const BERNOULLI: [f64; 6] =
        [1.0 / 12.0, -1.0 / 720.0, 1.0 / 30240.0, -1.0 / 1209600.0, 1.0 / 47900160.0, -691.0 / 1307674368000.0];
    let sign = if n % 2 == 0 { 1.0 } else { -1.0 };
    if x < 0.0 {
        return sign * polygamma(n, 1.0 - x) - PI.powi(n + 1) * cotangent_derivative(n, PI * (x - x.round()));
    }
    // The Euler-Maclaurin formula for the sum of `1 / (x + k)^(n + 1)`, which needs a large `x`.
    let mut sum = 0.0;
    while x < 16.0 + f64::from(n) {
        sum += x.powi(-n - 1);
        x += 1.0;
    }
    sum += if n == 0 { -x.ln() } else { x.powi(-n) / f64::from(n) } + x.powi(-n - 1) / 2.0;
    let mut term = f64::from(n + 1) * x.powi(-n - 2);
    for (k, coefficient) in (1..).zip(BERNOULLI) {
        sum += coefficient * term;
        term *= f64::from(n + 2 * k) * f64::from(n + 2 * k + 1) / (x * x);
    }
    -sign * libm::tgamma(f64::from(n + 1)) * sum
}

/// Each derivative is a polynomial in the cotangent `c`, whose own is `-(1 + c²)`.
fn cotangent_derivative(n: i32, x: f64) -> f64 {
    let mut coefficients = vec![0.0, 1.0];
    for _ in 0..n {
        let scaled = |power: usize| coefficients.get(power).map_or(0.0, |coefficient| power as f64 * coefficient);
        let next = |power: usize| -scaled(power + 1) - scaled(power.saturating_sub(1));
        coefficients = (0..=coefficients.len()).map(next).collect();
    }
    let cotangent = 1.0 / x.tan();
    coefficients.iter().rev().fold(0.0, |sum, coefficient| sum * cotangent + coefficient)
}
