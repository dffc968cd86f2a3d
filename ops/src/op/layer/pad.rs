use mxrs_base::geometry::{Border, Sampling, Stretch};

use super::resample::Resample;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Pad", "pad"], Pad::parse);
}

choice! {
    /// What a [`Pad`] puts around an image.
    PadMode {
        /// `constant_value`.
        Constant = "constant",
        /// Copies of the edge.
        Edge = "edge",
        /// The mirror image, without the edge itself.
        Reflect = "reflect",
    }
}

attributes! {
    /// `Pad`, for arrays of four or five axes.
    ///
    /// `pad_width` has what comes before and after each axis in turn, which is nothing for the batch and the channels.
    Pad {
        required { mode: PadMode, pad_width: Vec<usize> }
        optional {
            /// The default is 0.
            constant_value: f64 = 0.0,
        }
    }
}

impl Pad {
    fn resample(&self, inputs: &[&Spec]) -> Result<Resample> {
        let (data, axes) = (inputs[0].shape(), self.pad_width.len() / 2);
        ensure!(data.len() == axes, "its pad_width is for an input of {axes} axes");
        let border = match self.mode {
            PadMode::Constant => Border::Nothing,
            PadMode::Edge => Border::Edge,
            PadMode::Reflect => Border::Reflect,
        };
        let stretch = |(&input, &[before, after]): (&usize, &[usize; 2])| {
            let most = before.max(after);
            ensure!(border != Border::Reflect || most < input, "an axis of {input} is too short to reflect {most}");
            Ok(Stretch { input, output: before + input + after, rule: Sampling::From(-(before as isize), border) })
        };
        let stretches: Result<Vec<_>> = data.iter().zip(self.pad_width.as_chunks().0).skip(2).map(stretch).collect();
        Ok(Resample::new(data, stretches?)?.filling(self.constant_value))
    }
}

impl Operator for Pad {
    fn name(&self) -> &'static str {
        "Pad"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartInData, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        let (widths, shown) = (&self.pad_width, Shape::from(&self.pad_width[..]));
        ensure!(matches!(widths.len(), 8 | 10), "its pad_width {shown} must have two values for each of 4 or 5 axes");
        ensure!(widths[..4] == [0; 4], "its pad_width {shown} must leave the first two axes as they are");
        window_attribute("pad_width", widths, widths.len(), 0)
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resample(inputs)?.into())
    }
}
