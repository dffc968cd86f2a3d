//! Inception V3 (Szegedy et al., 2015), without the auxiliary classifier.

use mxrs_gluon::nn::{
    Activation, AvgPool2D, BatchNorm, Concatenate, Conv2D, Dense, Dropout, MaxPool2D, Prefixed, Sequential,
};

use super::{Classifier, same_conv};

pub fn v3(classes: usize) -> Classifier {
    let mut features = chain([halving(32), unpadded(32), same_conv(64, 3)])
        .add(halving_pool())
        .add(unit(same_conv(80, 1)))
        .add(unit(unpadded(192)))
        .add(halving_pool());
    let modules = [
        ("A1_", module_a(32)),
        ("A2_", module_a(64)),
        ("A3_", module_a(64)),
        ("B_", module_b()),
        ("C1_", module_c(128)),
        ("C2_", module_c(160)),
        ("C3_", module_c(160)),
        ("C4_", module_c(192)),
        ("D_", module_d()),
        ("E1_", module_e()),
        ("E2_", module_e()),
    ];
    modules.into_iter().for_each(|(prefix, module)| features.push(Prefixed::new(prefix, module)));
    Classifier::new(features.add(AvgPool2D::new(8)).add(Dropout::new(0.5)), Dense::new(classes))
}

fn module_a(pooled_channels: usize) -> Concatenate {
    Concatenate::new(1)
        .add(chain([same_conv(64, 1)]))
        .add(chain([same_conv(48, 1), same_conv(64, 5)]))
        .add(chain([same_conv(64, 1), same_conv(96, 3), same_conv(96, 3)]))
        .add(averaging(pooled_channels))
}

fn module_b() -> Concatenate {
    Concatenate::new(1)
        .add(chain([halving(384)]))
        .add(chain([same_conv(64, 1), same_conv(96, 3), halving(96)]))
        .add(halving_pool())
}

fn module_c(inner: usize) -> Concatenate {
    Concatenate::new(1)
        .add(chain([same_conv(192, 1)]))
        .add(chain([same_conv(inner, 1), row(inner, 7), column(192, 7)]))
        .add(chain([same_conv(inner, 1), column(inner, 7), row(inner, 7), column(inner, 7), row(192, 7)]))
        .add(averaging(192))
}

fn module_d() -> Concatenate {
    Concatenate::new(1)
        .add(chain([same_conv(192, 1), halving(320)]))
        .add(chain([same_conv(192, 1), row(192, 7), column(192, 7), halving(192)]))
        .add(halving_pool())
}

fn module_e() -> Concatenate {
    let forked = |trunk: Sequential| {
        Sequential::new().add(trunk).add(Concatenate::new(1).add(chain([row(384, 3)])).add(chain([column(384, 3)])))
    };
    Concatenate::new(1)
        .add(chain([same_conv(320, 1)]))
        .add(forked(chain([same_conv(384, 1)])))
        .add(forked(chain([same_conv(448, 1), same_conv(384, 3)])))
        .add(averaging(192))
}

fn unit(conv: Conv2D) -> Sequential {
    Sequential::new().add(conv).add(BatchNorm::new().epsilon(1e-3)).add(Activation::relu())
}

fn chain(convs: impl IntoIterator<Item = Conv2D>) -> Sequential {
    convs.into_iter().map(unit).fold(Sequential::new(), Sequential::add)
}

fn averaging(channels: usize) -> Sequential {
    Sequential::new().add(AvgPool2D::new(3).strides(1).padding(1)).add(unit(same_conv(channels, 1)))
}

fn halving_pool() -> MaxPool2D {
    MaxPool2D::new(3).strides(2)
}

fn unpadded(channels: usize) -> Conv2D {
    Conv2D::new(channels, 3).use_bias(false)
}

fn halving(channels: usize) -> Conv2D {
    unpadded(channels).strides(2)
}

fn row(channels: usize, taps: usize) -> Conv2D {
    Conv2D::new(channels, (1, taps)).padding((0, taps / 2)).use_bias(false)
}

fn column(channels: usize, taps: usize) -> Conv2D {
    Conv2D::new(channels, (taps, 1)).padding((taps / 2, 0)).use_bias(false)
}
