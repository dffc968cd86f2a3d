//! The architectures, a file for each family.
//!
//! A layer's position and its enclosing [`nn::Prefixed`] blocks make its parameters' names, which must stay MXNet's.

pub mod alexnet;
pub mod densenet;
pub mod inception;
pub mod mobilenet;
pub mod resnet;
pub mod resnet_v1b;
pub mod squeezenet;
pub mod vgg;

use mxrs_gluon::prelude::*;

/// The two parts that each of MXNet's networks has.
pub struct Classifier {
    features: Box<dyn Block>,
    output: Box<dyn Block>,
}

impl Classifier {
    fn new(features: impl Block + 'static, output: impl Block + 'static) -> Self {
        Self { features: Box::new(features), output: Box::new(output) }
    }
}

children!(Classifier { features, output });

impl Block for Classifier {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        self.output.forward(&self.features.forward(x)?)
    }
}

/// A convolution without a bias, padded to keep the size of the image.
fn same_conv(channels: usize, kernel: usize) -> nn::Conv2D {
    nn::Conv2D::new(channels, kernel).padding(kernel / 2).use_bias(false)
}

/// The opening of ResNet and DenseNet, which leaves a quarter of the height and width.
fn add_stem(layers: nn::Sequential, channels: usize) -> nn::Sequential {
    layers.add(same_conv(channels, 7).strides(2)).add(nn::BatchNorm::new()).add(nn::Activation::relu()).add(stem_pool())
}

fn stem_pool() -> nn::MaxPool2D {
    nn::MaxPool2D::new(3).strides(2).padding(1)
}
