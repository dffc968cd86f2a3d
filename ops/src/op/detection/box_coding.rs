//! Boxes as offsets from anchors, which is what a detector predicts.

use std::array::from_fn;

use mxrs_cpu::elementwise::for_chunks;

use super::boxes::{BoxFormat, Rect, check_shape, lengths_of};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_box_decode"], BoxDecode::parse);
    registry.add(&["_contrib_box_encode"], BoxEncode::parse);
}

attributes! {
    /// `_contrib_box_decode`: the corners of the boxes that lie at given offsets from one list of anchors.
    BoxDecode {
        optional {
            /// Multiplies the offset of the centre's x. The default is one, as for the other three.
            std0: f64 = 1.0,
            /// Multiplies the offset of the centre's y.
            std1: f64 = 1.0,
            /// Multiplies the logarithm of the width's ratio.
            std2: f64 = 1.0,
            /// Multiplies the logarithm of the height's ratio.
            std3: f64 = 1.0,
            /// If it is above zero, the most that those logarithms may be.
            clip: f64 = -1.0,
            /// The anchors' format. The default is centres.
            format: BoxFormat = BoxFormat::Center,
        }
    }
}

impl BoxDecode {
    fn compute<T: Float>(&self, mut call: Call<'_, '_>) {
        let (offsets, anchors) = (call.input::<T>(0), call.input::<T>(1));
        let scales = [self.std0, self.std1, self.std2, self.std3].map(T::from_f64);
        let most = if self.clip > 0.0 { T::from_f64(self.clip) } else { T::infinity() };
        for_chunks(call.output::<T>().as_chunks_mut().0, |start, boxes| {
            for (index, corners) in (start..).zip(boxes) {
                let [x, y, width, height] = from_fn(|at| offsets[4 * index + at] * scales[at]);
                let anchor = Rect::read(&anchors[4 * index % anchors.len()..], self.format);
                *corners = anchor.moved_by([x, y, width.at_most(most), height.at_most(most)]).0;
            }
        });
    }
}

impl Operator for BoxDecode {
    fn name(&self) -> &'static str {
        "_contrib_box_decode"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "anchors"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let [batch, anchors, _] = lengths_of("data", inputs[0], ["batch", "anchors", "offsets"])?;
        check_shape("data", inputs[0], [batch, anchors, 4])?;
        check_shape("anchors", inputs[1], [1, anchors, 4])?;
        output([batch, anchors, 4], same_float(inputs)?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.compute::<T>(call));
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}

attributes! {
    /// `_contrib_box_encode`: the normalised offsets from each anchor to the box that it is matched with, and a mask.
    ///
    /// Both are zero for an anchor whose sample is not positive. Anchors and boxes are corners.
    BoxEncode {}
}

fn encode<T: Float>(mut call: Call<'_, '_>) -> Result<()> {
    let [samples, matches, anchors, boxes, means, deviations] = from_fn(|input| call.input::<T>(input));
    let (anchor_count, box_count) = (call.shape(0)[1], call.shape(3)[1]);
    let [targets, masks] = call.outputs::<T, 2>().map(|output| output.as_chunks_mut::<4>().0);
    for (index, (target, mask)) in targets.iter_mut().zip(masks).enumerate() {
        (*target, *mask) = Default::default();
        if samples[index].as_f64() > 0.5 {
            let (item, matched) = (index / anchor_count, matches[index].as_f64());
            let exists = (0.0..box_count as f64).contains(&matched);
            ensure!(exists, "an anchor of item {item} is matched with box {matched}, but there are {box_count} boxes");
            let offsets = Rect::at(anchors, index).offsets_to(Rect::at(boxes, item * box_count + matched as usize));
            (*target, *mask) = (from_fn(|at| (offsets[at] - means[at]) / deviations[at]), [T::one(); 4]);
        }
    }
    Ok(())
}

impl Operator for BoxEncode {
    fn name(&self) -> &'static str {
        "_contrib_box_encode"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["samples", "matches", "anchors", "refs", "means", "stds"]).with_output_count(2)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let [batch, anchors] = lengths_of("samples", inputs[0], ["batch", "anchors"])?;
        let [_, boxes, _] = lengths_of("refs", inputs[3], ["batch", "boxes", "corners"])?;
        let shapes: [&[usize]; 5] = [&[batch, anchors], &[batch, anchors, 4], &[batch, boxes, 4], &[4], &[4]];
        for ((input, name), shape) in inputs.iter().zip(self.ports().inputs).skip(1).zip(shapes) {
            check_shape(name, input, shape)?;
        }
        same_float(inputs)?;
        Ok(smallvec![inputs[2].clone(); 2])
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => encode::<T>(call))
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
