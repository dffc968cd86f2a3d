//! The operators that give NCHW images any other size.

use mxrs_base::geometry::Sampling;

use super::resample::{Resample, image_size};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_AdaptiveAvgPooling2D"], AdaptiveAvgPooling2D::parse);
    registry.add(&["_contrib_BilinearResize2D"], BilinearResize2D::parse);
}

attributes! {
    /// `_contrib_AdaptiveAvgPooling2D`: averages over windows that are chosen to give a size.
    AdaptiveAvgPooling2D {
        optional {
            /// The height and the width, or one number for both. The default is 1.
            output_size: Vec<usize> = Vec::new(),
        }
    }
}

impl AdaptiveAvgPooling2D {
    fn resample(&self, inputs: &[&Spec]) -> Result<Resample> {
        let size = [self.output_size.first(), self.output_size.last()].map(|len| len.copied().unwrap_or(1));
        Resample::resizing(inputs[0].shape(), size, Sampling::Average)
    }
}

impl Operator for AdaptiveAvgPooling2D {
    fn name(&self) -> &'static str {
        "_contrib_AdaptiveAvgPooling2D"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartInData, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        ensure!(self.output_size.len() <= 2, "its output_size must have at most two values");
        window_attribute("output_size", &self.output_size, self.output_size.len(), 1)
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resample(inputs)?.into())
    }
}

choice! {
    /// How a [`BilinearResize2D`] finds its output's size.
    ResizeMode {
        /// From the scales if they are given, and otherwise it is `height` by `width`.
        Size = "size",
        /// From the scales. An odd length becomes `(length - 1) * scale + 1`.
        OddScale = "odd_scale",
        /// It is that of a second input.
        Like = "like",
        /// An odd length shrinks by one.
        ToEvenDown = "to_even_down",
        /// An odd length grows by one.
        ToEvenUp = "to_even_up",
        /// An even length shrinks by one.
        ToOddDown = "to_odd_down",
        /// An even length grows by one.
        ToOddUp = "to_odd_up",
    }
}

attributes! {
    /// `_contrib_BilinearResize2D`: resizes by interpolating between the four nearest pixels.
    BilinearResize2D {
        optional {
            /// The default is 1.
            height: usize = 1,
            /// The default is 1.
            width: usize = 1,
            /// Multiplies the height, which is then rounded down. The two scales are given together.
            scale_height: Option<f64> = None,
            /// Multiplies the width.
            scale_width: Option<f64> = None,
            /// The default is size.
            mode: ResizeMode = ResizeMode::Size,
            /// Whether the corner pixels' centres coincide, as by default, or the images' outer edges.
            align_corners: bool = true,
        }
    }
}

impl BilinearResize2D {
    fn resample(&self, inputs: &[&Spec]) -> Result<Resample> {
        let image = image_size(inputs[0].shape())?;
        let given = inputs.get(1).map_or(Ok([self.height, self.width]), |like| image_size(like.shape()))?;
        let length = |axis: usize| {
            let (len, scale) = (image[axis], [self.scale_height, self.scale_width][axis]);
            // In f32, as MXNet does: 10 times 0.7 is then 7.
            let scaled = |len: usize| scale.map(|scale| (scale as f32 * len as f32) as usize);
            let odd = len % 2;
            match self.mode {
                ResizeMode::Size => scaled(len).unwrap_or(given[axis]),
                ResizeMode::OddScale => scaled(len - odd).unwrap_or(0).saturating_add(odd),
                ResizeMode::Like => given[axis],
                ResizeMode::ToEvenDown => len - odd,
                ResizeMode::ToEvenUp => len + odd,
                ResizeMode::ToOddDown => len + odd - 1,
                ResizeMode::ToOddUp => len + 1 - odd,
            }
        };
        Resample::resizing(
            inputs[0].shape(),
            [0, 1].map(length),
            Sampling::Linear { align_corners: self.align_corners },
        )
    }
}

impl Operator for BilinearResize2D {
    fn name(&self) -> &'static str {
        "_contrib_BilinearResize2D"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartInData, ..Properties::NONE }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.mode == ResizeMode::Like { &["data", "like"] } else { &["data"] })
    }

    fn check(&self) -> Result<()> {
        let scales: Vec<_> = self.scale_height.into_iter().chain(self.scale_width).collect();
        let complete = scales.len() == 2 || (scales.is_empty() && self.mode != ResizeMode::OddScale);
        ensure!(complete, "it needs both scale_height and scale_width");
        ensure!(scales.iter().all(|scale| scale.is_finite() && *scale > 0.0), "its scales must be positive numbers");
        window_attribute("height and width", &[self.height, self.width], 2, 1)
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resample(inputs)?.into())
    }
}
