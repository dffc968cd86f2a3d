use std::array::from_fn;

use super::boxes::{BoxFormat, Rect, check_count, check_shape, for_items, lengths_of, match_greedily, ranked};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_MultiBoxTarget"], MultiBoxTarget::parse);
}

/// An object does not claim an anchor that it overlaps by less.
const LEAST_OVERLAP: f64 = 1e-6;

attributes! {
    /// `_contrib_MultiBoxTarget`: what an SSD should predict at each anchor: offsets, their mask, and a class.
    ///
    /// A label is a class and four corners, and an image's labels end at the first whose class is -1. Each object
    /// claims the free anchor that it overlaps most. Class 0 of the output is the background. Every anchor of an image
    /// without objects is ignored.
    MultiBoxTarget {
        optional {
            /// If it is above zero, any other anchor that overlaps an object by more is positive too. The default is 0.5.
            overlap_threshold: f64 = 0.5,
            /// The class of an anchor that is neither positive nor negative. The default is -1.
            ignore_label: f64 = -1.0,
            /// If it is above zero, only this many anchors are negative for each positive one: those least taken for
            /// the background. By default all the others are.
            negative_mining_ratio: f64 = -1.0,
            /// Mining takes only anchors that overlap every object by less. The default is 0.5.
            negative_mining_thresh: f64 = 0.5,
            /// Mining takes at least this many, if there are as many.
            minimum_negative_samples: usize = 0,
            /// What the four offsets are divided by. The default is 0.1, 0.1, 0.2 and 0.2.
            variances: Vec<f64> = vec![0.1, 0.1, 0.2, 0.2],
        }
    }
}

/// An anchor's object, and how much they overlap.
#[derive(Clone, Copy)]
struct Match<T> {
    object: usize,
    overlap: T,
    positive: bool,
}

/// The softmax of an anchor's scores, at the background.
fn background_share<T: Float>(scores: &[T], anchors: usize, anchor: usize) -> T {
    let own = || scores[anchor..].iter().step_by(anchors).copied();
    let highest = own().fold(T::neg_infinity(), T::max);
    (scores[anchor] - highest).exp() / own().fold(T::zero(), |total, score| total + (score - highest).exp())
}

impl MultiBoxTarget {
    fn matches<T: Float>(&self, anchors: &[T], objects: &[Rect<T>]) -> Vec<Match<T>> {
        let (count, threshold) = (anchors.len() / 4, T::from_f64(self.overlap_threshold));
        let overlap = |cell: usize| Rect::at(anchors, cell / objects.len()).iou(objects[cell % objects.len()]);
        let mut matches = vec![Match { object: 0, overlap: T::zero(), positive: false }; count];
        // The others cannot take all of an object's best anchors if it has as many of those as there are objects.
        let mut claims = Vec::new();
        for (object, &rect) in objects.iter().enumerate() {
            let overlaps: Vec<_> = (0..count).map(|anchor| Rect::at(anchors, anchor).iou(rect)).collect();
            for (best, &overlap) in matches.iter_mut().zip(&overlaps).filter(|(best, overlap)| **overlap > best.overlap)
            {
                *best = Match { object, overlap, positive: threshold > T::zero() && overlap > threshold };
            }
            let touched = (0..count).filter(|&anchor| overlaps[anchor].as_f64() > LEAST_OVERLAP);
            let best = ranked(touched, objects.len(), |anchor| overlaps[anchor]).into_iter();
            claims.extend(best.map(|anchor| anchor * objects.len() + object));
        }
        claims.sort_unstable();
        for (anchor, object) in match_greedily(ranked(claims.into_iter(), usize::MAX, overlap), count, objects.len()) {
            matches[anchor] = Match { object, positive: true, ..matches[anchor] };
        }
        matches
    }

    fn negatives<T: Float>(&self, matches: &[Match<T>], scores: &[T]) -> Vec<usize> {
        let others = (0..matches.len()).filter(|&anchor| !matches[anchor].positive);
        if self.negative_mining_ratio <= 0.0 {
            return others.collect();
        }
        let positives = matches.iter().filter(|it| it.positive).count();
        let wanted = (positives as f32 * self.negative_mining_ratio as f32) as usize;
        let far = others.filter(|&anchor| matches[anchor].overlap < T::from_f64(self.negative_mining_thresh));
        let mut hardest = ranked(far, usize::MAX, |anchor| -background_share(scores, matches.len(), anchor));
        hardest.truncate(wanted.max(self.minimum_negative_samples));
        hardest
    }

    fn compute<T: Float>(&self, mut call: Call<'_, '_>) {
        let [anchors, labels, scores] = from_fn(|input| call.input::<T>(input));
        let (batch, width) = (call.shape(1)[0], call.shape(1)[2]);
        for_items(batch, call.outputs(), |item, [offsets, masks, classes]: [&mut [T]; 3]| {
            offsets.fill(T::zero());
            masks.fill(T::zero());
            classes.fill(T::from_f64(self.ignore_label));
            let [labels, scores] = [labels, scores].map(|all| &all[item * (all.len() / batch)..][..all.len() / batch]);
            let given = labels.chunks(width).take_while(|label| label[0] != -T::one());
            let objects: Vec<_> = given.map(|label| Rect::read(&label[1..], BoxFormat::Corner)).collect();
            if objects.is_empty() {
                return;
            }
            let matches = self.matches(anchors, &objects);
            self.negatives(&matches, scores).into_iter().for_each(|anchor| classes[anchor] = T::zero());
            for (anchor, &Match { object, .. }) in matches.iter().enumerate().filter(|(_, it)| it.positive) {
                classes[anchor] = labels[object * width] + T::one();
                for (at, offset) in Rect::at(anchors, anchor).offsets_to(objects[object]).into_iter().enumerate() {
                    (offsets[4 * anchor + at], masks[4 * anchor + at]) =
                        (offset / T::from_f64(self.variances[at]), T::one());
                }
            }
        });
    }
}

impl Operator for MultiBoxTarget {
    fn name(&self) -> &'static str {
        "_contrib_MultiBoxTarget"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["anchor", "label", "cls_pred"]).with_outputs(&["loc_target", "loc_mask", "cls_target"])
    }

    fn check(&self) -> Result<()> {
        check_count("variances", &self.variances, 4)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let [batch, _, width] = lengths_of("label", inputs[1], ["batch", "objects", "a class and four corners"])?;
        ensure!(width >= 5, "each label must have a class and four corners, not {width} numbers");
        let [_, classes, anchors] = lengths_of("cls_pred", inputs[2], ["batch", "classes", "anchors"])?;
        check_shape("cls_pred", inputs[2], [batch, classes, anchors])?;
        check_shape("anchor", inputs[0], [1, anchors, 4])?;
        let dtype = same_float(inputs)?;
        Ok([4, 4, 1].into_iter().map(|each| Spec::new([batch, each * anchors], dtype)).collect::<Result<_, _>>()?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.compute::<T>(call));
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
