use mxrs_cpu::strided::{Piece, join};

use super::SliceAxis;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Concat", "concat", "_rnn_param_concat"], Concat::parse);
    registry.add(&["stack"], Stack::parse);
    registry.order("stack", "axis num_args");
}

attributes! {
    /// `Concat`: joins `num_args` arrays along an axis.
    Concat {
        required { num_args: usize }
        optional {
            /// The axis. The default is 1.
            dim: isize = 1,
        }
    }
}

attributes! {
    /// `stack`: joins `num_args` arrays of one shape along a new axis.
    Stack {
        required { num_args: usize }
        optional {
            /// The new axis. The default is 0.
            axis: isize = 0,
        }
    }
}

/// Each row of the output gets, from each input in turn, all that lies from `axis` inwards.
fn join_inputs(axis: usize, mut call: Call<'_, '_>) -> Result<()> {
    let piece = |input: usize| {
        let len = call.shape(input)[axis..].iter().product::<usize>() * call.dtype().size();
        Piece::Bytes { source: call.input(input), stride: len, len }
    };
    let pieces: Vec<_> = (0..call.inputs.len()).map(piece).collect();
    join(&pieces, call.output());
    Ok(())
}

/// The same on a GPU.
fn join_tensors(work: &mut Work, axis: usize, inputs: &[Tensor], output: &Tensor) -> Result<()> {
    let (rows, mut start) = (output.shape()[..axis].iter().product::<usize>(), 0);
    for input in inputs {
        let len = input.size() / rows;
        work.copy(
            &input.reshaped(&[rows, len]),
            &output.reshaped(&[rows, output.size() / rows]).narrowed(1, start..start + len),
        );
        start += len;
    }
    Ok(())
}

impl Operator for Concat {
    fn name(&self) -> &'static str {
        "Concat"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_input_count(self.num_args)
    }

    fn properties(&self) -> Properties {
        Properties { is_proportional: true, items: Items::Apart, ..Properties::MOVES }
    }

    fn check(&self) -> Result<()> {
        some_inputs(self.num_args)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let mut shape = inputs[0].shape().clone();
        let axis = axis_of(self.dim, &shape)?;
        for other in inputs[1..].iter().map(|input| input.shape()) {
            let fits = other.len() == shape.len() && (0..shape.len()).all(|at| at == axis || shape[at] == other[at]);
            ensure!(fits, "shapes {} and {other} may differ only in axis {axis}", inputs[0].shape());
            shape[axis] = shape[axis].saturating_add(other[axis]);
        }
        output(shape, same_dtype(inputs)?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        join_inputs(axis_of(self.dim, call.shape(0))?, call)
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        join_tensors(work, axis_of(self.dim, &inputs[0].shape())?, inputs, &outputs[0])
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (inputs, axis, mut end) = (g.inputs(), axis_of(self.dim, &g.shape(Head(0)))?, 0);
        let part = |input: &&Spec| {
            let begin = end;
            end += input.shape()[axis] as isize;
            g.apply(SliceAxis::new(self.dim, begin, Some(end)), &[Head(0)]).map(Some)
        };
        inputs.iter().map(part).collect()
    }

    fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        axis_of(self.dim, inputs[0].shape()).ok().map(Kernel::Concat)
    }
}

impl Operator for Stack {
    fn name(&self) -> &'static str {
        "stack"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_input_count(self.num_args)
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn check(&self) -> Result<()> {
        some_inputs(self.num_args)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_shape(inputs)?;
        let mut shape = inputs[0].shape().to_vec();
        shape.insert(new_axis_of(self.axis, &shape)?, self.num_args);
        output(shape, same_dtype(inputs)?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        join_inputs(new_axis_of(self.axis, call.shape(0))?, call)
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        join_tensors(work, new_axis_of(self.axis, &inputs[0].shape())?, inputs, &outputs[0])
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let axis = new_axis_of(self.axis, &g.shape(Input(0)))? as isize;
        let part = |index: isize| {
            let slice = g.apply(SliceAxis::new(axis, index, Some(index + 1)), &[Head(0)])?;
            g.reshape(slice, g.shape(Input(0))).map(Some)
        };
        (0..self.num_args as isize).map(part).collect()
    }
}
