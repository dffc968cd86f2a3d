use mxrs_cpu::elementwise::map;
use mxrs_cpu::tensor::special::polygamma;

use super::rules::ops;
use crate::op::prelude::*;

/// The derivatives of `gammaln`, of which the first is number 0.
#[derive(Debug)]
pub(super) struct Polygamma(pub(super) i32);

impl Attributes for Polygamma {}

impl Operator for Polygamma {
    fn name(&self) -> &'static str {
        "_mxrs_polygamma"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => {
            map(call.input(0), call.output(), |x: T| T::from_f64(polygamma(self.0, x.as_f64())));
        });
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.times_slope(Input(0), ops![Self(self.0 + 1)])?)])
    }
}
