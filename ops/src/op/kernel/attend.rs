//! Attention that never stores all its scores.

use crate::kernel::Attend;
use crate::op::prelude::*;

impl Attributes for Attend {}

impl Operator for Attend {
    fn name(&self) -> &'static str {
        "_mxrs_attention"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["queries", "keys", "values", "mask"]).with_input_count(3 + self.masks)
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output(&self.shape, DType::F32)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let inputs = [0, 1, 2].map(|input| call.input(input));
        let masks: Vec<_> = (3..3 + self.masks).map(|input| call.input(input)).collect();
        mxrs_cpu::for_f32()?.attend(call.context, &self.attention, inputs, &masks, call.output())
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        self.attention.flops()
    }
}
