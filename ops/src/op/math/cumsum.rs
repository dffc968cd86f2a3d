use mxrs_cpu::tensor::lines::running_sums;

use super::cast::{cast_like, convert};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_np_cumsum", "cumsum"], Cumsum::parse);
}

attributes! {
    /// `cumsum`: the running sums along an axis. Floats are added in f64.
    Cumsum {
        optional {
            /// The default flattens the array first.
            axis: Option<isize> = None,
            /// What the input is converted to first.
            dtype: Option<DType> = None,
        }
        inner { backwards: bool }
    }
}

impl Operator for Cumsum {
    fn name(&self) -> &'static str {
        "_np_cumsum"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["a"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (shape, count) = (inputs[0].shape(), along(self.axis, inputs[0].shape())?.count);
        let dtype = self.dtype.map_or_else(|| same_number(inputs), number_dtype)?;
        output(if self.axis.is_some() { shape.clone() } else { [count].into() }, dtype)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let lines = along(self.axis, call.shape(0))?;
        convert(call.inputs[0], &mut call.outputs[0]);
        with_number!(call.outputs[0].spec().dtype(), T => running_sums::<T>(lines, self.backwards, call.output()));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let sums = g.apply(Self { axis: self.axis, dtype: None, backwards: !self.backwards }, &[Head(0)])?;
        Ok(vec![Some(cast_like(g, sums, Input(0)).and_then(|sums| g.reshape(sums, g.shape(Input(0))))?)])
    }
}
