//! Brings images of any data type, alone or in a batch, to what the kernels take.

use mxrs_cpu::image::Frame;

use crate::op::prelude::*;

pub(super) fn are_levels(images: &Spec) -> bool {
    matches!(images.dtype(), DType::U8 | DType::F32)
}

/// `op` in float32, with the result in the input's data type.
pub(super) fn in_floats(g: &mut Rule<'_>, op: impl Into<Op>) -> Result<Slot> {
    let y = g.as_type(Input(0), DType::F32).and_then(|x| g.apply(op, &[x]))?;
    g.as_type(y, g.dtype(Input(0)))
}

/// The frame of an image, or of one of a batch, which may be empty.
pub(super) fn one_image(shape: &Shape) -> Result<Frame> {
    Frame::of(&shape[usize::from(shape.len() == 4)..].into())
}
