//! ResNet-50 as torchvision and GluonCV have it: the stride is on the 3x3 convolution, and no convolution has a bias.

use mxrs_gluon::nn::{BatchNorm, Conv2D, Dense, GlobalAvgPool2D, Prefixed, Sequential};
use mxrs_gluon::prelude::*;
use mxrs_gluon::{Children, Visitor};

use super::resnet::{DEPTH_50, STEM_CHANNELS};
use super::{same_conv, stem_pool};

pub struct ResNet50 {
    conv1: Conv2D,
    bn1: BatchNorm,
    stages: [Stage; 4],
    fc: Dense,
}

struct Stage {
    units: Prefixed<Sequential>,
    /// The first unit's. It is listed from here, as GluonCV names it outside the scope of the units.
    downsample: Prefixed<Sequential>,
}

impl Stage {
    fn new(index: usize) -> Self {
        let (mut units, mut downsample) = (Sequential::new(), Sequential::new());
        for size in DEPTH_50.stage(index) {
            let shortcut = size.projection().map(|conv| Sequential::new().add(conv).add(BatchNorm::new()));
            downsample = shortcut.clone().unwrap_or(downsample);
            let layers = size.bottleneck().into_iter().map(|conv| (conv, BatchNorm::new())).collect();
            units.push(Unit { layers, shortcut });
        }
        Self {
            units: Prefixed::new(format!("layers{}_", index + 1), units),
            downsample: Prefixed::new(format!("down{}_", index + 1), downsample),
        }
    }
}

impl ResNet50 {
    pub fn new(classes: usize) -> Self {
        Self {
            conv1: same_conv(STEM_CHANNELS, 7).strides(2),
            bn1: BatchNorm::new(),
            stages: std::array::from_fn(Stage::new),
            fc: DEPTH_50.output(classes),
        }
    }
}

impl Children for ResNet50 {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.child("conv1", &self.conv1);
        visitor.child("bn1", &self.bn1);
        for (number, stage) in (1..).zip(&self.stages) {
            visitor.child(format!("layer{number}"), &stage.units);
            visitor.child(format!("layer{number}.0.downsample"), &stage.downsample);
        }
        visitor.child("fc", &self.fc);
    }
}

impl Block for ResNet50 {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        let stem = stem_pool().forward(&self.bn1.forward(&self.conv1.forward(x)?)?.relu()?)?;
        let features = self.stages.iter().try_fold(stem, |x, stage| stage.units.forward(&x))?;
        self.fc.forward(&GlobalAvgPool2D::new().forward(&features)?.flatten()?)
    }
}

struct Unit {
    layers: Vec<(Conv2D, BatchNorm)>,
    shortcut: Option<Sequential>,
}

impl Children for Unit {
    fn visit(&self, visitor: &mut Visitor) {
        for (number, (conv, norm)) in (1..).zip(&self.layers) {
            visitor.child(format!("conv{number}"), conv);
            visitor.child(format!("bn{number}"), norm);
        }
    }
}

impl Block for Unit {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        let mut y = x.clone();
        for (index, (conv, norm)) in self.layers.iter().enumerate() {
            y = norm.forward(&conv.forward(&if index == 0 { y } else { y.relu()? })?)?;
        }
        let shortcut = self.shortcut.as_ref().map_or(Ok(x.clone()), |shortcut| shortcut.forward(x))?;
        (y + &shortcut)?.relu()
    }
}
