//! Attention that never stores all its scores.

use mxrs_cpu::attention::Given;

use crate::kernel::Attend;
use crate::op::prelude::*;

impl Attend {
    fn input_count(&self) -> usize {
        3 + self.masks + usize::from(self.has_lengths)
    }

    fn with_given<'a, 'b>(
        &self,
        call: Call<'a, 'b>,
        body: impl FnOnce(Call<'a, 'b>, Given<'_, f32>) -> Result<()>,
    ) -> Result<()> {
        let (factors, after_masks) = ([0, 1, 2].map(|input| call.input(input)), 3 + self.masks);
        let masks: Vec<_> = (3..after_masks).map(|input| call.input(input)).collect();
        let lengths = self.has_lengths.then(|| call.counts(after_masks));
        body(call, Given { factors, masks: &masks, lengths: lengths.as_deref() })
    }
}

impl Attributes for Attend {}

impl Operator for Attend {
    fn name(&self) -> &'static str {
        "_mxrs_attention"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["queries", "keys", "values", "mask"]).with_input_count(self.input_count())
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output(&self.shape, DType::F32)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        self.with_given(call, |mut call, given| {
            mxrs_cpu::for_f32()?.attend(call.context, &self.attention, given, call.output())
        })
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        ensure!(!(3..3 + self.masks).any(|mask| g.wants(mask)), "its masks have no gradient");
        let operands: Vec<_> = (0..self.input_count()).map(Input).chain([Head(0)]).collect();
        Ok(g.apply_many(AttendGradient(self.clone()), &operands)?.into_iter().map(Some).collect())
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        self.attention.flops()
    }
}

/// From the same inputs and the head, to the gradients of the first three.
#[derive(Debug)]
struct AttendGradient(Attend);

impl Attributes for AttendGradient {}

impl Operator for AttendGradient {
    fn name(&self) -> &'static str {
        "_mxrs_attention_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        let names = &["queries", "keys", "values"];
        Ports::new(names).with_input_count(self.0.input_count() + 1).with_outputs(names)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok(inputs[..3].iter().copied().cloned().collect())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        self.0.with_given(call, |mut call, given| {
            let (context, head) = (call.context, call.input(self.0.input_count()));
            mxrs_cpu::for_f32()?.attend_backward(context, &self.0.attention, (given, head), call.outputs())
        })
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        2.0 * self.0.attention.flops()
    }
}
