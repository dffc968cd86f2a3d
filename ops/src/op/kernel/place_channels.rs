//! A part of a concatenation that a plan could not have computed in its place.

use mxrs_cpu::strided::{Piece, join};

use crate::kernel::PlaceChannels;
use crate::op::prelude::*;

impl Attributes for PlaceChannels {}

impl Operator for PlaceChannels {
    fn name(&self) -> &'static str {
        "_mxrs_place_channels"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let mut shape = inputs[0].shape().clone();
        let axis = axis_of(-1, &shape)?;
        shape[axis] = self.0.total;
        output(shape, inputs[0].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (size, shape) = (call.dtype().size(), call.shape(0));
        let len = shape[shape.len() - 1] * size;
        let pieces = [
            Piece::Kept { len: self.0.first * size },
            Piece::Bytes { source: call.input(0), stride: len, len },
            Piece::Kept { len: (self.0.total - self.0.first) * size - len },
        ];
        join(&pieces, call.output());
        Ok(())
    }
}
