//! Uniform and normal numbers, which come four from each block of a stream.

use std::f64::consts::TAU;

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_random_normal", "random_normal", "normal"], RandomNormal::parse);
    registry.add(&["_random_uniform", "random_uniform", "uniform"], RandomUniform::parse);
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

macro_rules! sampler {
    ($type:ty, $name:literal) => {
        impl Operator for $type {
            fn name(&self) -> &'static str {
                $name
            }

            fn input_names(&self) -> &[&'static str] {
                &[]
            }

            fn is_random(&self) -> bool {
                true
            }

            fn takes_f16(&self) -> bool {
                true
            }

            fn check(&self) -> Result<()> {
                ensure!(self.dtype.is_float(), "it draws floating-point numbers, not {}", self.dtype);
                self.is_valid()
            }

            fn infer(&self, _: &[&Spec]) -> Result<Specs> {
                output(&self.shape[..], self.dtype)
            }

            fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
                let stream = call.random;
                crate::cpu::number::with_type!(self.dtype, T => stream.fill(call.output(), |u| self.draw::<T>(u)),
                    [F16 mxrs_storage::f16, F64 f64] else f32);
                Ok(())
            }

            fn kernels(&self, work: &mut Work, _: &[Tensor], outputs: &[Tensor]) -> Result<()> {
                let y = outputs[0].flat();
                let (map, code) = self.drawing(Map::new(&y.shape(), DType::F64).write("y", &y).position("index", &y.shape()).random());
                map.run(work, &code);
                Ok(())
            }
        }
    };
}

sampler!(RandomUniform, "_random_uniform");
sampler!(RandomNormal, "_random_normal");
