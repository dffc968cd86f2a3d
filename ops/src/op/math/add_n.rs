use mxrs_cpu::elementwise::for_chunks;

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["add_n", "ElementWiseSum"], AddN::parse);
}

attributes! {
    /// `add_n`: the sum of `num_args` arrays of one shape.
    AddN { required { num_args: usize } }
}

impl Operator for AddN {
    fn name(&self) -> &'static str {
        "add_n"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_input_count(self.num_args)
    }

    fn properties(&self) -> Properties {
        Properties::ELEMENTWISE
    }

    fn check(&self) -> Result<()> {
        some_inputs(self.num_args)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_number(inputs)?;
        same_shape(inputs)?;
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_number!(call.dtype(), T => {
            let (inputs, add): (Vec<&[T]>, _) = ((0..self.num_args).map(|input| call.input(input)).collect(), T::plus);
            for_chunks(call.output(), |start, y| {
                y.copy_from_slice(&inputs[0][start..][..y.len()]);
                for x in &inputs[1..] {
                    y.iter_mut().zip(&x[start..]).for_each(|(y, &x)| *y = add(*y, x));
                }
            });
        });
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        Some(Expression::folding(inputs, "plus(a, b)"))
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(Head(0)); self.num_args])
    }
}
