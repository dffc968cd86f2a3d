//! Layers, with Gluon's names and defaults. Cloning a layer ties its parameters.

mod basic;
mod containers;
mod conv;
mod dense;
mod norm;
mod pair;
mod pool;
mod weighted;

pub use basic::{Activation, Dropout, Flatten, Identity, Lambda};
pub use containers::{Concatenate, Prefixed, Sequential};
pub use conv::Conv2D;
pub use dense::Dense;
pub use mxrs_autograd::op::ActType;
pub use norm::BatchNorm;
pub use pair::Pair;
pub use pool::{AvgPool2D, GlobalAvgPool2D, GlobalMaxPool2D, MaxPool2D};
