//! Uniform and normal numbers, which come four from each block of a stream.

use std::f64::consts::TAU;

use mxrs_base::with_stored_float;
use mxrs_cpu::random::fill_randomly;

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_random_normal", "random_normal", "normal"], RandomNormal::parse);
    registry.add(&["_random_uniform", "random_uniform", "uniform"], RandomUniform::parse);
    registry.order("_random_normal", "loc scale shape ctx dtype");
    registry.order("_random_uniform", "low high shape ctx dtype");
}

attributes! {
    /// `_random_uniform`: values from `low` up to but not including `high`.
    RandomUniform {
        required { shape: Vec<usize> }
        optional {
            /// The default is 0.
            low: f64 = 0.0,
            /// The default is 1.
            high: f64 = 1.0,
            /// The default is float32.
            dtype: DType = DType::F32,
        }
        ignored { "ctx" }
    }
}

attributes! {
    /// `_random_normal`: values from a normal distribution.
    RandomNormal {
        required { shape: Vec<usize> }
        optional {
            /// The mean. The default is 0.
            loc: f64 = 0.0,
            /// The standard deviation. The default is 1.
            scale: f64 = 1.0,
            /// The default is float32.
            dtype: DType = DType::F32,
        }
        ignored { "ctx" }
    }
}

impl RandomUniform {
    fn is_valid(&self) -> Result<()> {
        let Self { low, high, .. } = *self;
        ensure!(low <= high && (high - low).is_finite(), "it cannot draw from {low} to {high}");
        Ok(())
    }

    fn drawing(&self, map: Map) -> (Map, String) {
        let round = if self.dtype == DType::F16 { "rounded_to_half" } else { "decltype(y)" };
        let code =
            format!("y = {round}(low + uniform(stream, index) * (high - low)); if (!(y < {round}(high))) y = low;");
        (map.numbers([("low", self.low), ("high", self.high)]), code)
    }

    fn draw<T: Number>(&self, uniform: [f64; 4]) -> [T; 4] {
        let (low, high) = (T::from_f64(self.low), T::from_f64(self.high));
        // Rounding to a narrow type can reach the upper bound.
        uniform.map(|u| T::from_f64(self.low + u * (self.high - self.low))).map(|x| if x < high { x } else { low })
    }
}

impl RandomNormal {
    fn is_valid(&self) -> Result<()> {
        ensure!(self.scale >= 0.0, "its scale {} must not be negative", self.scale);
        Ok(())
    }

    fn drawing(&self, map: Map) -> (Map, String) {
        (map.numbers([("loc", self.loc), ("scale", self.scale)]), "y = loc + scale * normal(stream, index);".into())
    }

    /// The Box-Muller transform.
    fn draw<T: Number>(&self, [a, b, c, d]: [f64; 4]) -> [T; 4] {
        let pair = |radius: f64, angle: f64| {
            let (radius, (sin, cos)) = ((-2.0 * (1.0 - radius).ln()).sqrt(), (TAU * angle).sin_cos());
            [radius * cos, radius * sin].map(|z| T::from_f64(self.loc + self.scale * z))
        };
        let ([first, second], [third, fourth]) = (pair(a, b), pair(c, d));
        [first, second, third, fourth]
    }
}

fn check_floats(dtype: DType) -> Result<()> {
    ensure!(dtype.is_float(), "it draws floating-point numbers, not {dtype}");
    Ok(())
}

/// A map that writes `y`, and has each element's `index` and the `stream`.
fn random_map(output: &Tensor) -> Map {
    let y = output.flat();
    Map::new(&y.shape(), DType::F64).write("y", &y).position("index", &y.shape()).random()
}

impl Operator for RandomUniform {
    fn name(&self) -> &'static str {
        "_random_uniform"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&[])
    }

    fn properties(&self) -> Properties {
        Properties { is_random: true, takes_half: true, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        check_floats(self.dtype).and_then(|()| self.is_valid())
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output(&self.shape[..], self.dtype)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_stored_float!(self.dtype, T => fill_randomly(call.random, call.output(), |u| self.draw::<T>(u)));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, _: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (map, code) = self.drawing(random_map(&outputs[0]));
        map.run(work, &code);
        Ok(())
    }
}

impl Operator for RandomNormal {
    fn name(&self) -> &'static str {
        "_random_normal"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&[])
    }

    fn properties(&self) -> Properties {
        Properties { is_random: true, takes_half: true, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        check_floats(self.dtype).and_then(|()| self.is_valid())
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output(&self.shape[..], self.dtype)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_stored_float!(self.dtype, T => fill_randomly(call.random, call.output(), |u| self.draw::<T>(u)));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, _: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (map, code) = self.drawing(random_map(&outputs[0]));
        map.run(work, &code);
        Ok(())
    }
}
