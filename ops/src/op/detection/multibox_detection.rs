use std::array::from_fn;

use mxrs_engine::parallel_chunks;

use super::boxes::{Rect, check_count, check_shape, lengths_of, limit, ranked, survivors};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_MultiBoxDetection"], MultiBoxDetection::parse);
    registry.order(
        "_contrib_MultiBoxDetection",
        "clip threshold background_id nms_threshold force_suppress variances nms_topk",
    );
}

attributes! {
    /// `_contrib_MultiBoxDetection`: an SSD's detections, as rows of a class, a score and four corners, best first.
    ///
    /// Class 0 of the input is the background, and the others are counted from 0. A row whose class is -1 is none.
    MultiBoxDetection {
        optional {
            /// Cuts the boxes off at the image's edges. The default is true.
            clip: bool = true,
            /// The least score of a detection. The default is 0.01.
            threshold: f64 = 0.01,
            /// A box goes if its intersection over union with a better one reaches this. The default is 0.5. Unless it
            /// is above 0 and at most 1, the rows are neither suppressed nor sorted.
            nms_threshold: f64 = 0.5,
            /// Lets a box suppress those of other classes too.
            force_suppress: bool = false,
            /// What the four offsets are multiplied by. The default is 0.1, 0.1, 0.2 and 0.2.
            variances: Vec<f64> = vec![0.1, 0.1, 0.2, 0.2],
            /// Only this many of the best boxes count. The default, -1, is all.
            nms_topk: isize = -1,
        }
        ignored { "background_id" }
    }
}

#[derive(Clone, Copy)]
struct Detection<T> {
    class: Option<usize>,
    score: T,
    rect: Rect<T>,
}

impl MultiBoxDetection {
    /// Each anchor's best class and box, where that scores enough.
    fn candidates<T: Float>(&self, scores: &[T], offsets: &[T], anchors: &[T]) -> Vec<Detection<T>> {
        let count = anchors.len() / 4;
        let mut best = vec![(None, -T::one()); count];
        for (class, scores) in scores.chunks(count).skip(1).enumerate() {
            for (best, &score) in best.iter_mut().zip(scores).filter(|(best, score)| **score > best.1) {
                *best = (Some(class), score);
            }
        }
        let counts =
            |(_, (class, score)): &(_, (Option<_>, T))| class.is_some() && *score >= T::from_f64(self.threshold);
        let detection = |(anchor, (class, score))| {
            let offsets = from_fn(|at| offsets[4 * anchor + at] * T::from_f64(self.variances[at]));
            let rect = Rect::at(anchors, anchor).moved_by(offsets);
            Detection { class, score, rect: if self.clip { rect.clipped([T::one(); 2]) } else { rect } }
        };
        best.into_iter().enumerate().filter(counts).map(detection).collect()
    }

    /// Moves the best to the front, and takes the class from every row that does not stay.
    fn suppress<T: Float>(&self, rows: &mut [Detection<T>]) {
        let order = ranked(0..rows.len(), limit(self.nms_topk), |row| rows[row].score);
        let best: Vec<_> = order.into_iter().map(|row| rows[row]).collect();
        rows[..best.len()].copy_from_slice(&best);
        rows.iter_mut().for_each(|row| row.class = None);
        let boxes = best.iter().enumerate().map(|(row, it)| (row, it.class.filter(|_| !self.force_suppress), it.rect));
        let kept = survivors(boxes, usize::MAX, |overlap| overlap >= T::from_f64(self.nms_threshold));
        kept.into_iter().for_each(|row| rows[row] = best[row]);
    }

    fn compute<T: Float>(&self, mut call: Call<'_, '_>) {
        let ([scores, offsets, anchors], shape) = (from_fn(|input| call.input::<T>(input)), call.shape(0));
        let per_item = shape[1] * shape[2];
        parallel_chunks(call.output(), 6 * shape[2], |item, output: &mut [T]| {
            let (scores, offsets) = (&scores[item * per_item..][..per_item], &offsets[item * anchors.len()..]);
            let mut rows = self.candidates(scores, offsets, anchors);
            if self.nms_threshold > 0.0 && self.nms_threshold <= 1.0 {
                self.suppress(&mut rows);
            }
            output.fill(-T::one());
            for (to, Detection { class, score, rect }) in output.chunks_mut(6).zip(rows) {
                (to[0], to[1]) = (T::from_f64(class.map_or(-1.0, |class| class as f64)), score);
                to[2..].copy_from_slice(&rect.0);
            }
        });
    }
}

impl Operator for MultiBoxDetection {
    fn name(&self) -> &'static str {
        "_contrib_MultiBoxDetection"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["cls_prob", "loc_pred", "anchor"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        check_count("variances", &self.variances, 4)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let [batch, _, anchors] = lengths_of("cls_prob", inputs[0], ["batch", "classes", "anchors"])?;
        check_shape("anchor", inputs[2], [1, anchors, 4])?;
        check_shape("loc_pred", inputs[1], [batch, 4 * anchors])?;
        output([batch, anchors, 6], same_float(inputs)?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.compute::<T>(call));
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
