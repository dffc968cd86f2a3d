//! SqueezeNet (Iandola et al., 2016).

use mxrs_gluon::nn::{Activation, AvgPool2D, Concatenate, Conv2D, Dropout, Flatten, MaxPool2D, Sequential};

use super::Classifier;

pub fn v1_0(classes: usize) -> Classifier {
    squeezenet(Conv2D::new(96, 7), [&[16, 16, 32], &[32, 48, 48, 64], &[64]], classes)
}

pub fn v1_1(classes: usize) -> Classifier {
    squeezenet(Conv2D::new(64, 3), [&[16, 16], &[32, 32], &[48, 48, 64, 64]], classes)
}

/// `stages` has the squeezed width of each fire module after each pooling.
fn squeezenet(first: Conv2D, stages: [&[usize]; 3], classes: usize) -> Classifier {
    let mut features = with_relu(first.strides(2));
    for widths in stages {
        features.push(MaxPool2D::new(3).strides(2).ceil_mode(true));
        widths.iter().for_each(|&squeezed| features.push(fire(squeezed)));
    }
    let output = with_relu(Conv2D::new(classes, 1)).add(AvgPool2D::new(13)).add(Flatten::new());
    Classifier::new(features.add(Dropout::new(0.5)), output)
}

fn fire(squeezed: usize) -> Sequential {
    let expand = |kernel: usize| with_relu(Conv2D::new(4 * squeezed, kernel).padding(kernel / 2));
    Sequential::new().add(with_relu(Conv2D::new(squeezed, 1))).add(Concatenate::new(1).add(expand(1)).add(expand(3)))
}

fn with_relu(conv: Conv2D) -> Sequential {
    Sequential::new().add(conv).add(Activation::relu())
}
