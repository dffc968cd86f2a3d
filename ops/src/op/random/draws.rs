//! Turns one element's random bits into numbers of each distribution.

use std::f64::consts::TAU;

use mxrs_base::random::Stream;
use mxrs_cpu::elementwise::for_chunks;

/// Below this mean, multiplying uniform numbers is quicker than rejection.
const SMALL_POISSON: f64 = 10.0;

/// As many random numbers as one element needs.
pub(super) struct Draws {
    stream: Stream,
    taken: u64,
}

/// Fills `values` in parallel, each from its index and its own draws.
pub(super) fn fill<T: Send>(stream: Stream, values: &mut [T], draw: impl Fn(usize, &mut Draws) -> T + Sync) {
    for_chunks(values, |start, values| {
        for (index, value) in (start..).zip(values) {
            *value = draw(index, &mut Draws::new(stream.derive(index as u64)));
        }
    });
}

impl Draws {
    pub(super) fn new(stream: Stream) -> Self {
        Self { stream, taken: 0 }
    }

    fn words(&mut self) -> [u64; 2] {
        self.taken += 1;
        let [a, b, c, d] = self.stream.block(self.taken).map(u64::from);
        [a | b << 32, c | d << 32]
    }

    /// Two numbers between 0 and 1, and never either.
    fn fractions(&mut self) -> [f64; 2] {
        self.words().map(|word| ((word >> 12) as f64 + 0.5) / (1u64 << 52) as f64)
    }

    pub(super) fn fraction(&mut self) -> f64 {
        self.fractions()[0]
    }

    /// A whole number below `count`. With 128 bits, none is noticeably likelier than another.
    pub(super) fn below(&mut self, count: u64) -> u64 {
        let [low, high] = self.words().map(|word| u128::from(word) * u128::from(count));
        ((high + (low >> 64)) >> 64) as u64
    }

    pub(super) fn normal(&mut self) -> f64 {
        let [radius, angle] = self.fractions();
        (-2.0 * radius.ln()).sqrt() * (TAU * angle).cos()
    }

    /// At scale one, by Marsaglia and Tsang's method.
    pub(super) fn gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            return self.gamma(shape + 1.0) * self.fraction().powf(shape.recip());
        }
        let offset = shape - 1.0 / 3.0;
        loop {
            let (x, u) = (self.normal(), self.fraction());
            let cube = (1.0 + x / (3.0 * offset.sqrt())).powi(3);
            let exact = || u.ln() < x * x / 2.0 + offset * (1.0 - cube + cube.ln());
            if cube > 0.0 && (u < 1.0 - 0.0331 * x.powi(4) || exact()) {
                return offset * cube;
            }
        }
    }

    pub(super) fn poisson(&mut self, mean: f64) -> f64 {
        if mean >= SMALL_POISSON {
            return if mean.is_finite() { self.poisson_by_rejection(mean) } else { mean };
        }
        let (least, mut product, mut count) = ((-mean).exp(), self.fraction(), 0.0);
        while product > least {
            (product, count) = (product * self.fraction(), count + 1.0);
        }
        count
    }

    /// Hörmann's transformed rejection with a squeeze, in his paper's letters.
    fn poisson_by_rejection(&mut self, mean: f64) -> f64 {
        let b = 0.931 + 2.53 * mean.sqrt();
        let (a, inverse_alpha, v_r) = (-0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2.0));
        loop {
            let [u, v] = self.fractions();
            let (u, u_s) = (u - 0.5, 0.5 - (u - 0.5).abs());
            let k = ((2.0 * a / u_s + b) * u + mean + 0.43).floor();
            let exact =
                || (v * inverse_alpha / (a / (u_s * u_s) + b)).ln() <= k * mean.ln() - mean - libm::lgamma(k + 1.0);
            if (u_s >= 0.07 && v <= v_r) || (k >= 0.0 && (u_s >= 0.013 || v <= u_s) && exact()) {
                return k;
            }
        }
    }
}
