//! ResNet (He et al., 2015), and its second version, which activates before each convolution (He et al., 2016).

use mxrs_gluon::nn::{Activation, BatchNorm, Conv2D, Dense, Flatten, GlobalAvgPool2D, Prefixed, Sequential};
use mxrs_gluon::prelude::*;
use mxrs_gluon::{Children, Visitor};

use super::{Classifier, add_stem, same_conv};

#[derive(Clone, Copy)]
pub struct Depth {
    /// Whether a unit has three convolutions that are narrow inside, or two plain ones.
    bottleneck: bool,
    units: [usize; 4],
}

pub const DEPTH_18: Depth = Depth { bottleneck: false, units: [2, 2, 2, 2] };
pub const DEPTH_34: Depth = Depth { bottleneck: false, units: [3, 4, 6, 3] };
pub const DEPTH_50: Depth = Depth { bottleneck: true, units: [3, 4, 6, 3] };
pub const DEPTH_101: Depth = Depth { bottleneck: true, units: [3, 4, 23, 3] };
pub const DEPTH_152: Depth = Depth { bottleneck: true, units: [3, 8, 36, 3] };

pub(super) const STEM_CHANNELS: usize = 64;

impl Depth {
    /// The output channels of a stage, counted from 0.
    fn channels(self, stage: usize) -> usize {
        (if self.bottleneck { 256 } else { 64 }) << stage
    }

    pub(super) fn stage(self, stage: usize) -> impl Iterator<Item = UnitSize> {
        let channels = self.channels(stage);
        let (inputs, stride) = if stage == 0 { (STEM_CHANNELS, 1) } else { (channels / 2, 2) };
        let others = std::iter::repeat_n(UnitSize { inputs: channels, channels, stride: 1 }, self.units[stage] - 1);
        std::iter::once(UnitSize { inputs, channels, stride }).chain(others)
    }

    pub(super) fn output(self, classes: usize) -> Dense {
        Dense::new(classes).in_units(self.channels(3))
    }

    fn add_stages<U: Block + 'static>(self, mut features: Sequential, unit: fn(UnitSize, bool) -> U) -> Sequential {
        for stage in 0..4 {
            let units = self.stage(stage).map(|size| unit(size, self.bottleneck));
            features
                .push(Prefixed::new(format!("stage{}_", stage + 1), units.fold(Sequential::new(), Sequential::add)));
        }
        features
    }
}

#[derive(Clone, Copy)]
pub(super) struct UnitSize {
    inputs: usize,
    channels: usize,
    stride: usize,
}

impl UnitSize {
    /// What brings the unit's input to the shape of its output, where they differ.
    pub(super) fn projection(self) -> Option<Conv2D> {
        (self.inputs != self.channels)
            .then(|| same_conv(self.channels, 1).strides(self.stride).in_channels(self.inputs))
    }

    /// A bottleneck without biases that strides in its 3x3 convolution.
    pub(super) fn bottleneck(self) -> Vec<Conv2D> {
        let narrow = self.channels / 4;
        vec![same_conv(narrow, 1), conv3x3(narrow, narrow).strides(self.stride), same_conv(self.channels, 1)]
    }

    /// The first version's bottleneck strides in its first convolution, and MXNet left its 1x1 convolutions a bias.
    fn first_bottleneck(self) -> Vec<Conv2D> {
        let narrow = self.channels / 4;
        vec![Conv2D::new(narrow, 1).strides(self.stride), conv3x3(narrow, narrow), Conv2D::new(self.channels, 1)]
    }

    fn plain(self) -> Vec<Conv2D> {
        vec![conv3x3(self.inputs, self.channels).strides(self.stride), conv3x3(self.channels, self.channels)]
    }
}

fn conv3x3(inputs: usize, channels: usize) -> Conv2D {
    same_conv(channels, 3).in_channels(inputs)
}

pub fn v1(depth: Depth, classes: usize) -> Classifier {
    let features = depth.add_stages(add_stem(Sequential::new(), STEM_CHANNELS), UnitV1::new);
    Classifier::new(features.add(GlobalAvgPool2D::new()), depth.output(classes))
}

pub fn v2(depth: Depth, classes: usize) -> Classifier {
    let standardise = Sequential::new().add(BatchNorm::new().scale(false).center(false));
    let features = depth
        .add_stages(add_stem(standardise, STEM_CHANNELS), UnitV2::new)
        .add(BatchNorm::new())
        .add(Activation::relu())
        .add(GlobalAvgPool2D::new())
        .add(Flatten::new());
    Classifier::new(features, depth.output(classes))
}

struct UnitV1 {
    body: Sequential,
    downsample: Option<Sequential>,
}

impl UnitV1 {
    fn new(size: UnitSize, bottleneck: bool) -> Self {
        let mut body = Sequential::new();
        for conv in if bottleneck { size.first_bottleneck() } else { size.plain() } {
            if !body.blocks().is_empty() {
                body.push(Activation::relu());
            }
            body = body.add(conv).add(BatchNorm::new());
        }
        Self { body, downsample: size.projection().map(|conv| Sequential::new().add(conv).add(BatchNorm::new())) }
    }
}

children!(UnitV1 { body, downsample });

impl Block for UnitV1 {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        let y = self.body.forward(x)?;
        let shortcut = self.downsample.as_ref().map_or(Ok(x.clone()), |downsample| downsample.forward(x))?;
        (y + &shortcut)?.relu()
    }
}

struct UnitV2 {
    layers: Vec<(BatchNorm, Conv2D)>,
    downsample: Option<Conv2D>,
}

impl UnitV2 {
    fn new(size: UnitSize, bottleneck: bool) -> Self {
        let convs = if bottleneck { size.bottleneck() } else { size.plain() };
        Self { layers: convs.into_iter().map(|conv| (BatchNorm::new(), conv)).collect(), downsample: size.projection() }
    }
}

impl Children for UnitV2 {
    fn visit(&self, visitor: &mut Visitor) {
        for (number, (norm, conv)) in (1..).zip(&self.layers) {
            visitor.child(format!("bn{number}"), norm);
            visitor.child(format!("conv{number}"), conv);
        }
        visitor.child("downsample", &self.downsample);
    }
}

impl Block for UnitV2 {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        let (mut y, mut shortcut) = (x.clone(), x.clone());
        for (index, (norm, conv)) in self.layers.iter().enumerate() {
            let activated = norm.forward(&y)?.relu()?;
            if let (0, Some(downsample)) = (index, &self.downsample) {
                shortcut = downsample.forward(&activated)?;
            }
            y = conv.forward(&activated)?;
        }
        y + &shortcut
    }
}
