//! Operators that cut an array into parts along an axis.

use mxrs_cpu::strided::{Piece, join};

use super::Concat;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["SliceChannel", "split"], SliceChannel::parse);
    registry.add(&["_split_v2"], SplitV2::parse);
    for (name, axis) in [("_npi_hsplit", 1), ("_npi_dsplit", 2)] {
        registry.add(&[name], move |unread| Ok(SplitAlong { name, split: SplitV2::parse(unread)?.axis(axis) }));
    }
}

attributes! {
    /// `SliceChannel`, which is `split`: copies of `num_outputs` equal parts along an axis.
    SliceChannel {
        required { num_outputs: usize }
        optional {
            /// The default is 1.
            axis: isize = 1,
            /// Removes the axis from the parts, where it must have length one.
            squeeze_axis: bool = false,
        }
    }
}

attributes! {
    /// `_split_v2`: copies of the parts along an axis that begin at `indices`. The last runs to the end.
    SplitV2 {
        required { indices: Vec<usize> }
        optional {
            /// The default is 1.
            axis: isize = 1,
            /// Removes the axis from the parts, where it must have length one.
            squeeze_axis: bool = false,
            /// Cuts into so many parts in place of those of `indices`. If they cannot be equal, the first are longer.
            sections: usize = 0,
        }
    }
}

impl SliceChannel {
    fn count(&self) -> usize {
        self.num_outputs
    }

    fn bounds(&self, len: usize) -> Result<Vec<usize>> {
        ensure!(
            len.is_multiple_of(self.num_outputs),
            "an axis of length {len} has no {} equal parts",
            self.num_outputs
        );
        Ok(sections(len, self.num_outputs))
    }
}

impl SplitV2 {
    fn count(&self) -> usize {
        if self.sections > 0 { self.sections } else { self.indices.len() }
    }

    fn bounds(&self, len: usize) -> Result<Vec<usize>> {
        let cuts = self.indices.iter().map(|&index| if len == 0 { 0 } else { index }).chain([len]);
        let bounds = if self.sections > 0 { sections(len, self.sections) } else { cuts.collect() };
        ensure!(bounds[0] == 0 && bounds.is_sorted(), "its indices must ascend from 0, and not pass the length {len}");
        Ok(bounds)
    }
}

fn sections(len: usize, count: usize) -> Vec<usize> {
    (0..=count).map(|part| part * (len / count) + part.min(len % count)).collect()
}

/// An array's shape, the axis that is cut, and where each part begins and the last ends.
#[derive(Debug)]
struct Cuts {
    shape: Shape,
    axis: usize,
    bounds: Vec<usize>,
    squeezed: bool,
}

impl Cuts {
    /// `bounds` gets the axis's length.
    fn define<'a>(
        shape: &Shape,
        axis: isize,
        squeezed: bool,
        bounds: &dyn Fn(usize) -> Result<Vec<usize>>,
    ) -> Result<Definition<'a>> {
        let axis = axis_of(axis, shape)?;
        Ok(Self { shape: shape.clone(), axis, bounds: bounds(shape[axis])?, squeezed }.into())
    }

    fn shapes(&self) -> impl Iterator<Item = Shape> {
        self.bounds.windows(2).map(|part| {
            let mut shape = self.shape.clone();
            shape[self.axis] = part[1] - part[0];
            shape
        })
    }
}

impl Attributes for Cuts {}

impl Operator for Cuts {
    fn name(&self) -> &'static str {
        "_mxrs_split"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (squeezed, dtype) = (self.squeezed, inputs[0].dtype());
        let spec = |shape: Shape| {
            let len = shape[self.axis];
            ensure!(!squeezed || len == 1, "squeeze_axis needs parts of length 1, not {len}");
            Ok(Spec::new(without_axes(&shape, |axis| squeezed && axis == self.axis), dtype)?)
        };
        self.shapes().map(spec).collect()
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let (x, unit) =
            (call.input::<u8>(0), self.shape[self.axis + 1..].iter().product::<usize>() * call.dtype().size());
        for (output, part) in call.outputs.iter_mut().zip(self.bounds.windows(2)) {
            let (stride, len) = (self.shape[self.axis] * unit, (part[1] - part[0]) * unit);
            join(&[Piece::Bytes { source: &x[part[0] * unit..], stride, len }], output.bytes());
        }
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        for (output, part) in outputs.iter().zip(self.bounds.windows(2)) {
            let part = inputs[0].narrowed(self.axis, part[0]..part[1]);
            work.copy(&part, &output.reshaped(&part.shape()));
        }
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let heads = self.shapes().enumerate().map(|(part, shape)| g.reshape(Head(part), shape));
        let heads: Vec<_> = heads.collect::<Result<_>>()?;
        Ok(vec![Some(g.apply(Concat::new(heads.len()).dim(self.axis as isize), &heads)?)])
    }
}

impl Operator for SliceChannel {
    fn name(&self) -> &'static str {
        "SliceChannel"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_output_count(self.count())
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn check(&self) -> Result<()> {
        some_outputs(self.count())
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Cuts::define(inputs[0].shape(), self.axis, self.squeeze_axis, &|len| self.bounds(len))
    }
}

impl Operator for SplitV2 {
    fn name(&self) -> &'static str {
        "_split_v2"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_output_count(self.count())
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn check(&self) -> Result<()> {
        some_outputs(self.count())
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Cuts::define(inputs[0].shape(), self.axis, self.squeeze_axis, &|len| self.bounds(len))
    }
}

/// `hsplit` and `dsplit`, whose axis goes without saying. The first cuts a vector along its only one.
#[derive(Debug)]
struct SplitAlong {
    name: &'static str,
    split: SplitV2,
}

impl Attributes for SplitAlong {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        self.split.attributes()
    }
}

impl Operator for SplitAlong {
    fn name(&self) -> &'static str {
        self.name
    }

    fn ports(&self) -> Ports<'_> {
        self.split.ports()
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn check(&self) -> Result<()> {
        self.split.check()
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        let is_vector = inputs[0].shape().len() == 1 && self.split.axis == 1;
        Ok(if is_vector { self.split.clone().axis(0) } else { self.split.clone() }.into())
    }
}
