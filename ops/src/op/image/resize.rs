use mxrs_cpu::image::{Frame, Interpolation, resample};

use super::levels::{are_levels, in_floats, one_image};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_image_resize", "_npx__image_resize"], ImageResize::parse);
    registry.add(&["_cvimresize"], |unread| {
        let size = vec![unread.require("w")?, unread.require("h")?];
        Ok(ImageResize::new(size).interp(unread.or("interp", 1)?))
    });
}

/// OpenCV has no such method. MXNet draws one for it.
const AT_RANDOM: usize = 10;

attributes! {
    /// `_image_resize`: scales images as OpenCV does. It has no gradient; `_contrib_BilinearResize2D` has one.
    ImageResize {
        required { size: Vec<usize> }
        optional {
            /// Whether a size of one number is only that of the shorter side. Two are the width and the height.
            keep_ratio: bool = false,
            /// 0 to 4 are nearest, bilinear, bicubic, area and Lanczos. 9 is area or bicubic, and 10 is any at random.
            interp: usize = 1,
        }
    }
}

impl ImageResize {
    fn target(&self, from: Frame) -> Result<Frame> {
        let scaled = |len: usize, side: usize| len.saturating_mul(side) / from.width.min(from.height);
        match self.size[..] {
            [side] if self.keep_ratio => from.resized(scaled(from.width, side), scaled(from.height, side)),
            [side] => from.resized(side, side),
            [width, height] => from.resized(width, height),
            _ => bail!("its size must be one number, or a width and a height"),
        }
    }
}

impl Recipe for ImageResize {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        in_floats(g, self.clone())
    }
}

impl Operator for ImageResize {
    fn name(&self) -> &'static str {
        "_image_resize"
    }

    fn properties(&self) -> Properties {
        Properties { is_random: self.interp == AT_RANDOM, ..Properties::MOVES }
    }

    fn check(&self) -> Result<()> {
        if self.interp == AT_RANDOM { Ok(()) } else { Interpolation::from_code(self.interp, false).map(drop) }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(if are_levels(inputs[0]) { Scaling(self.clone()).into() } else { Definition::Recipe(self) })
    }
}

#[derive(Debug)]
struct Scaling(ImageResize);

impl Attributes for Scaling {}

impl Operator for Scaling {
    fn name(&self) -> &'static str {
        "_mxrs_scale_images"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let mut shape = inputs[0].shape().clone();
        let to = self.0.target(one_image(&shape)?)?;
        let height = shape.len() - 3;
        (shape[height], shape[height + 1]) = (to.height, to.width);
        output(shape, inputs[0].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let from = Frame::of(call.shape(0))?;
        let to = self.0.target(from)?;
        let how = call.random.nest(|| Interpolation::from_code(self.0.interp, to.values() < from.values()))?;
        resample(call.inputs[0], from.whole(), to, how, call.output())
    }
}
