//! MobileNet (Howard et al., 2017) and MobileNetV2 (Sandler et al., 2018), at a percentage of their full width.

use mxrs_gluon::nn::{Activation, BatchNorm, Conv2D, Dense, Flatten, GlobalAvgPool2D, Lambda, Prefixed, Sequential};
use mxrs_gluon::prelude::*;

use super::{Classifier, same_conv};

/// A stage's output channels at full width, its number of units, and the stride of its first unit.
type Stage = (usize, usize, usize);

const V1_STAGES: [Stage; 5] = [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)];
const V2_STAGES: [Stage; 7] = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)];

/// The output channels and the stride of each unit.
fn units(stages: &[Stage], percent: usize) -> impl Iterator<Item = (usize, usize)> {
    stages.iter().flat_map(move |&(channels, count, stride)| {
        (0..count).map(move |unit| (channels * percent / 100, if unit == 0 { stride } else { 1 }))
    })
}

pub fn v1(percent: usize, classes: usize) -> Classifier {
    let add_conv = |layers: Sequential, conv| layers.add(conv).add(BatchNorm::new()).add(Activation::relu());
    let mut inputs = 32 * percent / 100;
    let mut features = add_conv(Sequential::new(), same_conv(inputs, 3).strides(2));
    for (channels, stride) in units(&V1_STAGES, percent) {
        features = add_conv(add_conv(features, depthwise(inputs, stride)), same_conv(channels, 1));
        inputs = channels;
    }
    Classifier::new(features.add(GlobalAvgPool2D::new()).add(Flatten::new()), Dense::new(classes))
}

pub fn v2(percent: usize, classes: usize) -> Classifier {
    let mut inputs = 32 * percent / 100;
    let mut features = add_clipped(Sequential::new(), same_conv(inputs, 3).strides(2));
    for (index, (channels, stride)) in units(&V2_STAGES, percent).enumerate() {
        let expanded = if index == 0 { inputs } else { 6 * inputs };
        let out = add_clipped(add_clipped(Sequential::new(), same_conv(expanded, 1)), depthwise(expanded, stride));
        let out = out.add(same_conv(channels, 1)).add(BatchNorm::new());
        let unit = InvertedResidual { out, has_shortcut: stride == 1 && inputs == channels };
        features.push(Prefixed::new(format!("linearbottleneck{index}_"), unit));
        inputs = channels;
    }
    let features = add_clipped(features, same_conv(1280, 1)).add(GlobalAvgPool2D::new());
    let output = Sequential::new().add(Prefixed::new("pred_", same_conv(classes, 1))).add(Flatten::new());
    Classifier::new(Prefixed::new("features_", features), Prefixed::new("output_", output))
}

fn depthwise(channels: usize, stride: usize) -> Conv2D {
    same_conv(channels, 3).strides(stride).groups(channels)
}

fn add_clipped(layers: Sequential, conv: Conv2D) -> Sequential {
    layers.add(conv).add(BatchNorm::new()).add(Lambda::new(|x| x.clip(0.0, 6.0)))
}

struct InvertedResidual {
    out: Sequential,
    has_shortcut: bool,
}

children!(InvertedResidual { out });

impl Block for InvertedResidual {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        let y = self.out.forward(x)?;
        if self.has_shortcut { y + x } else { Ok(y) }
    }
}
