//! Layers, with Gluon's names and defaults. Cloning a layer ties its parameters, and `with_weight` ties only a weight.

mod activations;
mod attention;
mod basic;
mod batch_norm;
mod containers;
mod conv;
mod dense;
mod embedding;
mod key_value_cache;
mod norm;
mod per_channel;
mod pool;
mod resizing;
mod rms_norm;
mod sizes;
mod transformer;
mod weighted;

pub use activations::{Activation, Elu, Gelu, LeakyRelu, Prelu, Selu, Swish};
pub use attention::MultiHeadAttention;
pub use basic::{Dropout, Flatten, Identity, Lambda, ReflectionPad2D};
pub use batch_norm::BatchNorm;
pub use containers::{Concatenate, Prefixed, Sequential};
pub use conv::{Conv, Conv1D, Conv1DTranspose, Conv2D, Conv2DTranspose, Conv3D, Conv3DTranspose};
pub use dense::Dense;
pub use embedding::Embedding;
pub use key_value_cache::KeyValueCache;
pub use mxrs_autograd::op::{ActType, PoolLayout};
pub use norm::{GroupNorm, InstanceNorm, LayerNorm};
pub use pool::*;
pub use resizing::{PixelShuffle, Upsample};
pub use rms_norm::RmsNorm;
pub use sizes::Sizes;
pub use transformer::TransformerLayer;
