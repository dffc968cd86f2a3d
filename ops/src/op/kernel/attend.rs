//! Attention that never stores all its scores.

use crate::kernel::Attend;
use crate::op::prelude::*;

impl Attributes for Attend {}

impl Operator for Attend {
    fn name(&self) -> &'static str {
        "_mxrs_attention"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["queries", "keys", "values"])
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output(&self.1, DType::F32)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let inputs = [0, 1, 2].map(|input| call.input(input));
        self.0.compute(mxrs_cpu::for_f32()?, call.context, inputs, call.output())
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        let (scores, mixing) = (self.0.scores, self.0.mixing);
        2.0 * (scores.outer * scores.rows * scores.columns) as f64 * (scores.depth + mixing.columns) as f64
    }
}
