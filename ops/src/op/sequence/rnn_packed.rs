//! Recurrent layers whose parameters are packed once.

use crate::kernel::{PackRecurrence, Recurrence};
use crate::op::prelude::*;

impl Attributes for Recurrence {}

impl Operator for Recurrence {
    fn name(&self) -> &'static str {
        "_mxrs_recurrence"
    }

    fn ports(&self) -> Ports<'_> {
        self.layers.ports()
    }

    fn properties(&self) -> Properties {
        self.layers.properties()
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let parameters = Spec::new([self.stack.parameter_count()], DType::F32)?;
        self.layers.infer(&[&[inputs[0], &parameters], &inputs[2..]].concat())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        self.layers.compute(mxrs_cpu::for_f32()?, true, call)
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        self.stack.flops()
    }
}

impl Attributes for PackRecurrence {
    fn equals(&self, other: &dyn std::any::Any) -> bool {
        same_fields(self, other)
    }
}

impl Operator for PackRecurrence {
    fn name(&self) -> &'static str {
        "_mxrs_pack_recurrence"
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output([mxrs_cpu::for_f32()?.packed_rnn_len(&self.0)], DType::F32)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        mxrs_cpu::for_f32()?.pack_rnn(call.context, &self.0, call.input(0), call.output())
    }
}
