use std::ops::Range;

use mxrs_base::geometry::Selection;
use mxrs_cpu::strided::{Piece, join};

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["slice_axis"], SliceAxis::parse);
}

attributes! {
    /// `slice_axis`: a copy of a range along one axis. Negative positions count from the end.
    SliceAxis { required { axis: isize, begin: isize, end: Option<isize> } }
}

impl SliceAxis {
    /// The elements that it takes from an array of this shape.
    #[doc(hidden)]
    pub fn selection(&self, shape: &Shape) -> Result<Selection> {
        let ((axis, range), mut selection) = (self.resolve(shape)?, Selection::whole(shape));
        selection.narrow(axis, range.start, range.len(), 1);
        Ok(selection)
    }

    fn resolve(&self, shape: &Shape) -> Result<(usize, Range<usize>)> {
        let axis = axis_of(self.axis, shape)?;
        let len = shape[axis];
        let (begin, end) = (self.begin, self.end.unwrap_or(len as isize));
        let Some(range) = range_of(begin, self.end, len) else {
            bail!("axis {axis} has length {len}, and no range from {begin} to {end}")
        };
        Ok((axis, range))
    }

    /// The bytes of each outer row that lie before the range, in it and after it.
    fn row_parts(&self, shape: &Shape, dtype: DType) -> Result<[usize; 3]> {
        let (axis, range) = self.resolve(shape)?;
        let unit = shape[axis + 1..].iter().product::<usize>() * dtype.size();
        Ok([range.start, range.len(), shape[axis] - range.end].map(|len| len * unit))
    }
}

impl Operator for SliceAxis {
    fn name(&self) -> &'static str {
        "slice_axis"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let mut shape = inputs[0].shape().clone();
        let (axis, range) = self.resolve(&shape)?;
        shape[axis] = range.len();
        output(shape, inputs[0].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let [before, len, after] = self.row_parts(call.shape(0), call.dtype())?;
        join(&[Piece::Bytes { source: &call.input(0)[before..], stride: before + len + after, len }], call.output());
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (axis, range) = self.resolve(&inputs[0].shape())?;
        work.copy(&inputs[0].narrowed(axis, range), &outputs[0]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let back = Unslice { slice: self.clone(), shape: g.shape(Input(0)) };
        Ok(vec![Some(g.apply(back, &[Head(0)])?)])
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::images(Self { axis: channels_last_axis(self.axis)?, ..*self }, 1))
    }
}

/// Puts a slice back in its place among zeros.
#[derive(Debug)]
struct Unslice {
    slice: SliceAxis,
    shape: Shape,
}

impl Attributes for Unslice {}

impl Operator for Unslice {
    fn name(&self) -> &'static str {
        "_mxrs_unslice"
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.shape, inputs[0].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let [before, len, after] = self.slice.row_parts(&self.shape, call.dtype())?;
        let slice = Piece::Bytes { source: call.input(0), stride: len, len };
        join(&[Piece::Zeros { len: before }, slice, Piece::Zeros { len: after }], call.output());
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (axis, range) = self.slice.resolve(&self.shape)?;
        work.fill(&outputs[0], 0.0);
        work.copy(&inputs[0], &outputs[0].narrowed(axis, range));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(self.slice.clone(), &[Head(0)])?)])
    }
}
