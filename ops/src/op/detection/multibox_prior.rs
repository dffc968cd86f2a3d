use super::boxes::{BoxFormat, Rect, check_count, check_positive, lengths_of};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_MultiBoxPrior"], MultiBoxPrior::parse);
}

attributes! {
    /// `_contrib_MultiBoxPrior`: the corners of the anchors around each pixel of a feature map, as shares of its sides.
    ///
    /// A pixel has every size at the first ratio, and then the first size at every other ratio.
    MultiBoxPrior {
        optional {
            /// As shares of the image's height. The default is one.
            sizes: Vec<f64> = vec![1.0],
            /// Of width to height. The default is one.
            ratios: Vec<f64> = vec![1.0],
            /// Cuts the anchors off at the image's edges.
            clip: bool = false,
            /// From one centre to the next, down and across. The default, -1 for both, is one pixel of the map.
            steps: Vec<f64> = vec![-1.0; 2],
            /// Where the first centre is, in steps, down and across. The default is a half.
            offsets: Vec<f64> = vec![0.5; 2],
        }
    }
}

impl MultiBoxPrior {
    /// Each anchor's size and ratio.
    fn kinds(&self) -> impl Iterator<Item = (f64, f64)> {
        let by_size = self.sizes.iter().map(|&size| (size, self.ratios[0]));
        by_size.chain(self.ratios[1..].iter().map(|&ratio| (self.sizes[0], ratio)))
    }
}

impl Operator for MultiBoxPrior {
    fn name(&self) -> &'static str {
        "_contrib_MultiBoxPrior"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_role(0, Role::Shape)
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        check_positive("sizes", &self.sizes)?;
        check_positive("ratios", &self.ratios)?;
        check_count("offsets", &self.offsets, 2)?;
        check_count("steps", &self.steps, 2)?;
        ensure!((self.steps[0] > 0.0) == (self.steps[1] > 0.0), "its steps must both be above zero, or both be -1");
        Ok(())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let [_, _, height, width] = lengths_of("data", inputs[0], ["batch", "channels", "height", "width"])?;
        output([1, (height * width).saturating_mul(self.kinds().count()), 4], same_float(inputs)?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let sides = [call.shape(0)[2], call.shape(0)[3]];
        let centre = |axis: usize, pixel: usize| {
            let step = if self.steps[axis] > 0.0 { self.steps[axis] } else { 1.0 / sides[axis] as f64 };
            (pixel as f64 + self.offsets[axis]) * step
        };
        let aspect = sides[0] as f64 / sides[1] as f64;
        let shapes: Vec<_> =
            self.kinds().map(|(size, ratio)| (size * aspect * ratio.sqrt(), size / ratio.sqrt())).collect();
        with_stored!(call.dtype(), T => {
            for (pixel, anchors) in call.output::<T>().chunks_mut(4 * shapes.len()).enumerate() {
                let (x, y) = (centre(1, pixel % sides[1]), centre(0, pixel / sides[1]));
                for (corners, &(width, height)) in anchors.chunks_mut(4).zip(&shapes) {
                    let anchor = Rect::read(&[x, y, width, height], BoxFormat::Center);
                    narrow(&if self.clip { anchor.clipped([1.0; 2]) } else { anchor }.0, corners);
                }
            }
        });
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
