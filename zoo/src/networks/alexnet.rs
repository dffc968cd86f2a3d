//! AlexNet, in the one-tower form of Krizhevsky (2014).

use mxrs_gluon::nn::{ActType, Conv2D, Dense, Dropout, Flatten, MaxPool2D, Sequential};

use super::Classifier;

pub fn new(classes: usize) -> Classifier {
    let conv =
        |channels, kernel: usize, pad: usize| Conv2D::new(channels, kernel).padding(pad).activation(ActType::Relu);
    let pool = || MaxPool2D::new(3).strides(2);
    let hidden = || Dense::new(4096).activation(ActType::Relu);
    let features = Sequential::new()
        .add(conv(64, 11, 2).strides(4))
        .add(pool())
        .add(conv(192, 5, 2))
        .add(pool())
        .add(conv(384, 3, 1))
        .add(conv(256, 3, 1))
        .add(conv(256, 3, 1))
        .add(pool())
        .add(Flatten::new())
        .add(hidden())
        .add(Dropout::new(0.5))
        .add(hidden())
        .add(Dropout::new(0.5));
    Classifier::new(features, Dense::new(classes))
}
