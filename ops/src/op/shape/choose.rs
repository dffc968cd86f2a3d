use mxrs_cpu::elementwise::for_chunks;

use super::Like;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["where"], Where::parse);
}

attributes! {
    /// `where`: the elements of `x` where the condition is not zero, and those of `y` where it is.
    ///
    /// The condition has any data type, and either their shape or one value for each of their rows.
    Where {}
}

/// Whether each element from `start` on is not zero.
type Truths<'a> = dyn Fn(usize, &mut [bool]) + Sync + 'a;

fn choose<T: Copy + Send + Sync>(condition: &Truths<'_>, row: usize, x: &[T], y: &[T], output: &mut [T]) {
    const BLOCK: usize = 1024;
    for_chunks(output, |mut at, mut output| {
        let mut truths = [false; BLOCK];
        while !output.is_empty() {
            let len = output.len().min(if row == 1 { BLOCK } else { row - at % row });
            let (output, x, y) = (output.split_off_mut(..len).unwrap_or_default(), &x[at..][..len], &y[at..][..len]);
            if row == 1 {
                condition(at, &mut truths[..len]);
                for (((output, truth), &x), &y) in output.iter_mut().zip(&truths).zip(x).zip(y) {
                    *output = if *truth { x } else { y };
                }
            } else {
                condition(at / row, &mut truths[..1]);
                output.copy_from_slice(if truths[0] { x } else { y });
            }
            at += len;
        }
    });
}

impl Operator for Where {
    fn name(&self) -> &'static str {
        "where"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["condition", "x", "y"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (condition, shape) = (inputs[0].shape(), inputs[1].shape());
        ensure!(shape == inputs[2].shape(), "its x and y must have one shape");
        let fits = condition == shape || shape.get(..1) == Some(condition);
        ensure!(fits, "its condition must have shape {shape}, or one value for each row");
        output(shape, same_dtype(&inputs[1..])?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let row = call.shape(1).size() / call.shape(0).size();
        let condition: Box<Truths<'_>> = with_stored!(call.dtype(), T => {
            let values = call.input::<T>(0);
            Box::new(move |start, truths| truths.iter_mut().zip(&values[start..]).for_each(|(is, x)| *is = x.is_true()))
        });
        with_size!(call.inputs[1].dtype(), T => choose::<T>(&condition, row, call.input(1), call.input(2), call.output()));
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        let choice = Expression::new(inputs, "a != 0 ? b : c").giving(inputs[1].dtype());
        Some(if inputs[0].shape() == inputs[1].shape() { choice } else { choice.along(0, 0, inputs[1].shape().len()) })
    }

    fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        (inputs[0].shape() == inputs[1].shape()).then_some(Kernel::Where)
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (condition, head, zeros) = (Input(0), Head(0), g.apply(Like::Zeros, &[Head(0)])?);
        let (x, y) = (g.apply(Self {}, &[condition, head, zeros])?, g.apply(Self {}, &[condition, zeros, head])?);
        Ok(vec![None, Some(x), Some(y)])
    }
}
