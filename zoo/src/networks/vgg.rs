//! VGG (Simonyan and Zisserman, 2014).

use mxrs_gluon::init::{FactorType, Normal, Xavier};
use mxrs_gluon::nn::{ActType, Activation, BatchNorm, Conv2D, Dense, Dropout, MaxPool2D, Sequential};

use super::Classifier;

/// The number of convolutions before each pooling.
type Depth = [usize; 5];

pub const DEPTH_11: Depth = [1, 1, 2, 2, 2];
pub const DEPTH_13: Depth = [2, 2, 2, 2, 2];
pub const DEPTH_16: Depth = [2, 2, 3, 3, 3];
pub const DEPTH_19: Depth = [2, 2, 4, 4, 4];

pub fn plain(depth: Depth, classes: usize) -> Classifier {
    vgg(depth, false, classes)
}

pub fn with_batch_norm(depth: Depth, classes: usize) -> Classifier {
    vgg(depth, true, classes)
}

fn vgg(depth: Depth, batch_norm: bool, classes: usize) -> Classifier {
    let by_outputs = Xavier::default().gaussian(true).factor_type(FactorType::Out).magnitude(2.0);
    let dense = |units| Dense::new(units).weight_initializer(Normal::new(0.01));
    let mut features = Sequential::new();
    for (convolutions, channels) in depth.into_iter().zip([64, 128, 256, 512, 512]) {
        for _ in 0..convolutions {
            features.push(Conv2D::new(channels, 3).padding(1).weight_initializer(by_outputs));
            if batch_norm {
                features.push(BatchNorm::new());
            }
            features.push(Activation::relu());
        }
        features.push(MaxPool2D::new(2));
    }
    for _ in 0..2 {
        features.push(dense(4096).activation(ActType::Relu));
        features.push(Dropout::new(0.5));
    }
    Classifier::new(features, dense(classes))
}
