use mxrs_base::geometry::{Border, Sampling, Stretch};

use super::resample::{Resample, image_size};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Crop"], Crop::parse);
}

attributes! {
    /// `Crop`: cuts NCHW images to the size `h_w`, or if `num_args` is 2 to that of a second input.
    Crop {
        required { num_args: usize }
        optional {
            /// The first row and column. The default is the corner.
            offset: Vec<usize> = vec![0, 0],
            /// The height and the width.
            h_w: Vec<usize> = vec![0, 0],
            /// Takes the middle, whatever the offset.
            center_crop: bool = false,
        }
    }
}

impl Crop {
    fn resample(&self, inputs: &[&Spec]) -> Result<Resample> {
        let image = image_size(inputs[0].shape())?;
        let size = inputs.get(1).map_or(Ok([self.h_w[0], self.h_w[1]]), |like| image_size(like.shape()))?;
        let stretch = |axis: usize| {
            let (input, output) = (image[axis], size[axis]);
            let start = if self.center_crop { input.saturating_sub(output) / 2 } else { self.offset[axis] };
            ensure!(start + output <= input, "an axis of {input} does not have {output} places from {start} on");
            Ok(Stretch { input, output, rule: Sampling::From(start as isize, Border::Nothing) })
        };
        Resample::new(inputs[0].shape(), [stretch(0)?, stretch(1)?])
    }
}

impl Operator for Crop {
    fn name(&self) -> &'static str {
        "Crop"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.num_args == 2 { &["data", "crop_like"] } else { &["data"] })
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        ensure!((1..=2).contains(&self.num_args), "its num_args must be 1 or 2, not {}", self.num_args);
        ensure!(self.offset.len() == 2 && self.h_w.len() == 2, "its offset and its h_w must have two values each");
        window_attribute("offset", &self.offset, 2, 0)?;
        window_attribute("h_w", &self.h_w, 2, usize::from(self.num_args == 1))
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resample(inputs)?.into())
    }
}
