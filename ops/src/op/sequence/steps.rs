//! The operators that mask, pick or reorder the steps of sequences of different lengths.

use mxrs_cpu::tensor::gather::gather;

use super::lengths::{check_lengths, lengths};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["SequenceLast"], SequenceLast::parse);
    registry.add(&["SequenceMask"], SequenceMask::parse);
    registry.add(&["SequenceReverse"], SequenceReverse::parse);
}

attributes! {
    /// `SequenceMask`: overwrites the steps past the end of each sequence.
    SequenceMask {
        optional {
            /// Takes each sequence's length as an input. Otherwise nothing is masked.
            use_sequence_length: bool = false,
            /// What those steps hold. The default is zero.
            value: f64 = 0.0,
            /// The axis of time, 0 or 1. The other of the two is the batch.
            axis: usize = 0,
        }
    }
}

attributes! {
    /// `SequenceLast`: the last step of each sequence, or zeros for one that is empty.
    SequenceLast {
        optional {
            /// Takes each sequence's length as an input. Otherwise all are whole.
            use_sequence_length: bool = false,
            /// The axis of time, 0 or 1. The other of the two is the batch.
            axis: usize = 0,
        }
    }
}

attributes! {
    /// `SequenceReverse`: reverses each sequence, and leaves the steps past its end where they are.
    SequenceReverse {
        optional {
            /// Takes each sequence's length as an input. Otherwise all are whole.
            use_sequence_length: bool = false,
            /// The axis of time, which must be 0.
            axis: usize = 0,
        }
    }
}

/// An array whose first two axes are time and the batch, in either order, as rows of features.
#[derive(Clone, Copy)]
struct Sequences {
    steps: usize,
    batch: usize,
    width: usize,
    axis: usize,
}

impl Sequences {
    fn new(shape: &Shape, axis: usize) -> Result<Self> {
        ensure!(axis < 2, "its axis must be 0 or 1, not {axis}");
        ensure!(shape.len() >= 2, "its data must have axes for time and for the batch");
        Ok(Self { steps: shape[axis], batch: shape[1 - axis], width: shape[2..].iter().product(), axis })
    }

    fn row(self, step: usize, item: usize) -> usize {
        if self.axis == 0 { step * self.batch + item } else { item * self.steps + step }
    }

    fn step_and_item(self, row: usize) -> (usize, usize) {
        if self.axis == 0 { (row / self.batch, row % self.batch) } else { (row % self.steps, row / self.steps) }
    }

    /// The second input, or else whole sequences.
    fn lengths(self, call: &Call<'_, '_>, most: usize) -> Result<Vec<usize>> {
        if call.inputs.len() > 1 { lengths("sequence_length", call, 1, most) } else { Ok(vec![self.steps; self.batch]) }
    }

    /// An array of whole sequences by step, item and feature.
    fn by_step(self, array: &Tensor) -> Tensor {
        match self.axis {
            0 => array.reshaped(&[self.steps, self.batch, self.width]),
            _ => array.reshaped(&[self.batch, self.steps, self.width]).permuted(&[1, 0, 2]),
        }
    }

    /// A map that writes `y`, which is by step, item and feature, and has each one's `step` and `length`.
    fn map(self, work: &mut Work, y: &Tensor, lengths: Option<&Tensor>, most: usize) -> Map {
        let map = Map::over(y).write("y", y).position("step", &[y.shape()[0], 1, 1]);
        lengths.inspect(|lengths| check_lengths(work, "sequence_length", lengths, most));
        match lengths {
            Some(lengths) => map.read("length", &lengths.per_channel()),
            None => map.whole("length", self.steps),
        }
    }

    /// Lets a map read any step of its own item and feature of `x`, at [`ELEMENT`].
    fn with_steps(self, map: Map, x: &Tensor) -> Map {
        let (of_step, of_item) = (self.row(1, 0) * self.width, self.row(0, 1) * self.width);
        let map = map.table("x", x).whole("stride", of_step).whole("item_stride", of_item);
        map.position("item", &[self.batch, 1]).position("feature", &[self.width])
    }

    /// Fills each row of the output from the first input's row that `source` names, or else with `otherwise`.
    fn gather(self, mut call: Call<'_, '_>, otherwise: f64, source: impl Fn(usize) -> Option<usize> + Sync) {
        let otherwise = if call.dtype() == DType::Bool { f64::from(otherwise != 0.0) } else { otherwise };
        with_stored!(call.dtype(), T => {
            gather((call.input(0), call.output()), self.width, T::from_f64(otherwise), &source as &(dyn Fn(_) -> _ + Sync));
        });
    }
}

/// The element of `x` at the step `source`.
const ELEMENT: &str = "widen(x[source * stride + item * item_stride + feature])";

fn names(use_sequence_length: bool) -> &'static [&'static str] {
    &["data", "sequence_length"][..1 + usize::from(use_sequence_length)]
}

/// The gradient of a rule that is one operator on the head and the lengths.
fn backward(op: impl Operator, g: &mut Rule<'_>) -> Result<Slots> {
    let count = op.ports().input_count;
    Ok(vec![Some(g.apply(op, &[Head(0), Input(1)][..count])?)])
}

impl Operator for SequenceMask {
    fn name(&self) -> &'static str {
        "SequenceMask"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(names(self.use_sequence_length))
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::NONE }
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[Sequences::new(data, self.axis)?.batch].into()])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let all = Sequences::new(call.shape(0), self.axis)?;
        let lengths = all.lengths(&call, usize::MAX)?;
        all.gather(call, self.value, |row| {
            let (step, item) = all.step_and_item(row);
            (step < lengths[item]).then_some(row)
        });
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let all = Sequences::new(&inputs[0].shape(), self.axis)?;
        let value = if inputs[0].dtype() == DType::Bool { f64::from(self.value != 0.0) } else { self.value };
        let map = all.map(work, &all.by_step(&outputs[0]), inputs.get(1), usize::MAX);
        map.read("x", &all.by_step(&inputs[0]))
            .number("value", value)
            .run(work, "y = step < whole(length) ? x : value;");
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        backward(self.clone().value(0.0), g)
    }
}

impl Operator for SequenceReverse {
    fn name(&self) -> &'static str {
        "SequenceReverse"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(names(self.use_sequence_length))
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::NONE }
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[Sequences::new(data, self.axis)?.batch].into()])
    }

    fn check(&self) -> Result<()> {
        ensure!(self.axis == 0, "its axis must be 0, not {}", self.axis);
        Ok(())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let all = Sequences::new(call.shape(0), self.axis)?;
        let lengths = all.lengths(&call, all.steps)?;
        all.gather(call, 0.0, |row| {
            let (step, item) = all.step_and_item(row);
            Some(lengths[item].checked_sub(step + 1).map_or(row, |mirrored| all.row(mirrored, item)))
        });
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let all = Sequences::new(&inputs[0].shape(), self.axis)?;
        let map = all.map(work, &all.by_step(&outputs[0]), inputs.get(1), all.steps).whole("steps", all.steps);
        let source = "const Whole end = at_most(whole(length), steps), source = step < end ? end - 1 - step : step;";
        all.with_steps(map, &inputs[0]).run(work, &format!("{source} y = {ELEMENT};"));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        backward(self.clone(), g)
    }
}

impl Operator for SequenceLast {
    fn name(&self) -> &'static str {
        "SequenceLast"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(names(self.use_sequence_length))
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::NONE }
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[Sequences::new(data, self.axis)?.batch].into()])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        let mut shape = inputs[0].shape().to_vec();
        shape.remove(self.axis);
        output(shape, inputs[0].dtype())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let all = Sequences::new(call.shape(0), self.axis)?;
        let lengths = all.lengths(&call, all.steps)?;
        all.gather(call, 0.0, |item| Some(all.row(lengths[item].checked_sub(1)?, item)));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let all = Sequences::new(&inputs[0].shape(), self.axis)?;
        let y = outputs[0].reshaped(&[1, all.batch, all.width]);
        let map = all.map(work, &y, inputs.get(1), all.steps).whole("steps", all.steps);
        let source = "const Whole source = within(whole(length), 0LL, steps) - 1;";
        all.with_steps(map, &inputs[0]).run(work, &format!("{source} y = source < 0 ? T(0) : {ELEMENT};"));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        backward(SequenceLastGradient { last: self.clone(), shape: g.shape(Input(0)) }, g)
    }
}

/// Puts each sequence's last step back in its place among zeros.
#[derive(Debug)]
struct SequenceLastGradient {
    last: SequenceLast,
    shape: Shape,
}

impl Attributes for SequenceLastGradient {}

impl Operator for SequenceLastGradient {
    fn name(&self) -> &'static str {
        "_mxrs_sequence_last_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(self.last.ports().inputs)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.shape, inputs[0].dtype())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let all = Sequences::new(&self.shape, self.last.axis)?;
        let lengths = all.lengths(&call, all.steps)?;
        all.gather(call, 0.0, |row| {
            let (step, item) = all.step_and_item(row);
            (step + 1 == lengths[item]).then_some(item)
        });
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let all = Sequences::new(&self.shape, self.last.axis)?;
        let map = all.map(work, &all.by_step(&outputs[0]), inputs.get(1), all.steps);
        map.read("head", &inputs[0].reshaped(&[all.batch, all.width]))
            .run(work, "y = step + 1 == whole(length) ? head : T(0);");
        Ok(())
    }
}
