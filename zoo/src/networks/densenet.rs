//! DenseNet (Huang et al., 2016).

use mxrs_gluon::nn::{Activation, AvgPool2D, BatchNorm, Concatenate, Dense, Flatten, Identity, Prefixed, Sequential};

use super::{Classifier, add_stem, same_conv};

/// Each layer of the four stages adds `growth` channels.
pub fn new(growth: usize, stages: [usize; 4], classes: usize) -> Classifier {
    let mut channels = 2 * growth;
    let mut features = add_stem(Sequential::new(), channels);
    for (index, layers) in stages.into_iter().enumerate() {
        if index > 0 {
            channels /= 2;
            features.push(add_activation(Sequential::new()).add(same_conv(channels, 1)).add(AvgPool2D::new(2)));
        }
        let stage = (0..layers).fold(Sequential::new(), |stage, _| stage.add(growing_layer(growth)));
        features.push(Prefixed::new(format!("stage{}_", index + 1), stage));
        channels += layers * growth;
    }
    Classifier::new(add_activation(features).add(AvgPool2D::new(7)).add(Flatten::new()), Dense::new(classes))
}

fn growing_layer(growth: usize) -> Concatenate {
    let bottleneck = add_activation(Sequential::new()).add(same_conv(4 * growth, 1));
    Concatenate::new(1).add(Identity::new()).add(add_activation(bottleneck).add(same_conv(growth, 3)))
}

fn add_activation(layers: Sequential) -> Sequential {
    layers.add(BatchNorm::new()).add(Activation::relu())
}
