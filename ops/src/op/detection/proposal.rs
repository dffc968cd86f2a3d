use std::array::from_fn;

use super::boxes::{
    BoxFormat, Rect, check_positive, check_shape, for_items, half, lengths_of, limit, ranked, survivors,
};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_MultiProposal"], |unread| Proposal::parse(unread).map(Proposal::multi));
    registry.add(&["_contrib_Proposal"], Proposal::parse);
}

attributes! {
    /// `_contrib_Proposal` and `_contrib_MultiProposal`: Faster R-CNN's regions, as an image's index and four corners.
    ///
    /// The inputs are each anchor's background and then object scores, its offsets, and each image's height, width and
    /// scale. Corners are pixels that belong to the box. If too few regions are left, they repeat.
    Proposal {
        optional {
            /// How many of the best boxes go into suppression. The default is 6,000, and -1 is all.
            rpn_pre_nms_top_n: isize = 6000,
            /// The regions for each image. The default is 300.
            rpn_post_nms_top_n: usize = 300,
            /// A box goes if its intersection over union with a better one is above this. The default is 0.7.
            threshold: f64 = 0.7,
            /// A box with a shorter side, before the image was scaled, scores -1. The default is 16.
            rpn_min_size: usize = 16,
            /// The anchors' sides, in strides. The default is 4, 8, 16 and 32.
            scales: Vec<f64> = vec![4.0, 8.0, 16.0, 32.0],
            /// The anchors' ratios of height to width. The default is 0.5, 1 and 2.
            ratios: Vec<f64> = vec![0.5, 1.0, 2.0],
            /// The image's pixels from one of the feature map's to the next. The default is 16.
            feature_stride: usize = 16,
            /// Outputs the regions' scores too.
            output_score: bool = false,
            /// Takes the offsets as what to add to the corners.
            iou_loss: bool = false,
        }
        inner { batched: bool }
    }
}

/// From a box whose last pixels are its right and bottom to one that ends after them, or back with a `step` of -1.
fn shift_ends<T: Float>(Rect([left, top, right, bottom]): Rect<T>, step: T) -> Rect<T> {
    Rect([left, top, right + step, bottom + step])
}

impl Proposal {
    /// Makes it `_contrib_MultiProposal`, which takes a batch of any size.
    pub fn multi(self) -> Self {
        Self { batched: true, ..self }
    }

    /// The anchors of the first pixel. Their sides are whole numbers before they are scaled.
    fn first_anchors<T: Float>(&self) -> Vec<Rect<T>> {
        let stride = self.feature_stride as f32;
        let anchor = |ratio: f64, scale: f64| {
            let width = (stride * stride / ratio as f32).floor().sqrt().round();
            let [width, height] = [width, (width * ratio as f32).round()].map(|side| f64::from(side) * scale - 1.0);
            let centre = f64::from(stride - 1.0) / 2.0;
            Rect::read(&[centre, centre, width, height].map(T::from_f64), BoxFormat::Center)
        };
        self.ratios.iter().flat_map(|&ratio| self.scales.iter().map(move |&scale| anchor(ratio, scale))).collect()
    }

    /// The box and the score of every anchor of one image, by pixel.
    fn predicted<T: Float>(&self, [scores, offsets, image]: [&[T]; 3], columns: usize) -> Vec<(Rect<T>, T)> {
        let (anchors, stride, one) = (self.first_anchors::<T>(), T::from_f64(self.feature_stride as f64), T::one());
        let (pixels, sides) = (offsets.len() / (4 * anchors.len()), [image[1], image[0]]);
        let least = T::from_f64(self.rpn_min_size as f64) * image[2];
        let predict = |index: usize| {
            let (pixel, kind) = (index / anchors.len(), index % anchors.len());
            let place = [pixel % columns, pixel / columns].map(|at| T::from_f64(at as f64));
            let anchor = Rect(from_fn(|at| anchors[kind].0[at] + place[at % 2] * stride));
            let offsets = from_fn(|at| offsets[(4 * kind + at) * pixels + pixel]);
            let moved = if self.iou_loss {
                Rect(from_fn(|at| anchor.0[at] + offsets[at]))
            } else {
                shift_ends(shift_ends(anchor, one).moved_by(offsets), -one)
            };
            let rect @ Rect([left, top, right, bottom]) = moved.clipped(sides.map(|side| side - one));
            if right - left + one < least || bottom - top + one < least {
                let margin = half(least);
                return (Rect([left - margin, top - margin, right + margin, bottom + margin]), -one);
            }
            let in_padding = (0..2).any(|axis| place[axis] >= (sides[axis] / stride).trunc());
            (rect, if in_padding { -one } else { scores[(anchors.len() + kind) * pixels + pixel] })
        };
        (0..pixels * anchors.len()).map(predict).collect()
    }

    fn compute<T: Float>(&self, mut call: Call<'_, '_>) {
        let (inputs, shape) = (from_fn(|input| call.input::<T>(input)), call.shape(0));
        for_items(shape[0], call.outputs(), |item, [regions, scores]: [&mut [T]; 2]| {
            let own = inputs.map(|all| &all[item * (all.len() / shape[0])..][..all.len() / shape[0]]);
            let boxes = self.predicted(own, shape[3]);
            let best = ranked(0..boxes.len(), limit(self.rpn_pre_nms_top_n), |at| boxes[at].1);
            let covering = best.into_iter().map(|at| (at, (), shift_ends(boxes[at].0, T::one())));
            let kept = survivors(covering, scores.len(), |overlap| overlap > T::from_f64(self.threshold));
            for ((region, score), &at) in regions.chunks_mut(5).zip(scores).zip(kept.iter().cycle()) {
                (region[0], *score) = (T::from_f64(item as f64), boxes[at].1);
                region[1..].copy_from_slice(&boxes[at].0.0);
            }
        });
    }
}

impl Operator for Proposal {
    fn name(&self) -> &'static str {
        if self.batched { "_contrib_MultiProposal" } else { "_contrib_Proposal" }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["cls_prob", "bbox_pred", "im_info"])
            .with_outputs(&["output", "score"][..1 + usize::from(self.output_score)])
    }

    fn check(&self) -> Result<()> {
        check_positive("scales", &self.scales)?;
        check_positive("ratios", &self.ratios)?;
        ensure!(self.feature_stride > 0, "its feature_stride must not be zero");
        Ok(())
    }

    fn weight_shapes(&self, scores: &Shape) -> Result<Vec<Shape>> {
        let [batch, _, height, width] = scores[..] else { bail!("its cls_prob must be a batch of images") };
        Ok(vec![[batch, 4 * self.scales.len() * self.ratios.len(), height, width].into(), [batch, 3].into()])
    }

    /// The scores are a hidden output if they are not wanted.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let [batch, _, height, width] = lengths_of("cls_prob", inputs[0], ["batch", "scores", "height", "width"])?;
        ensure!(batch <= 1 || self.batched, "it takes one image, not {batch}; _contrib_MultiProposal takes more");
        check_shape("cls_prob", inputs[0], [batch, 2 * self.scales.len() * self.ratios.len(), height, width])?;
        check_weights(self, inputs)?;
        let (regions, dtype) = (batch.saturating_mul(self.rpn_post_nms_top_n), same_float(inputs)?);
        Ok(smallvec![Spec::new([regions, 5], dtype)?, Spec::new([regions, 1], dtype)?])
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.compute::<T>(call));
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
