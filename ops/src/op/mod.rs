//! The operators, with MXNet's attributes and defaults. Each converts into an [`Op`](crate::Op).

mod activation;
mod batch_norm;
mod batch_norm_gradient;
mod binary;
mod broadcast_to;
mod cast;
mod checks;
mod clip;
mod concat;
mod convolution;
mod convolution_passes;
mod dropout;
mod full;
mod fully_connected;
mod identity;
mod l2_normalization;
mod leaky_relu;
mod normalise;
mod optimizer;
mod pick;
mod pooling;
mod random;
mod reduce;
mod reshape;
mod scalar;
mod slice_axis;
mod softmax;
mod softmax_output;
mod transpose;
mod unary;

pub use activation::{ActType, Activation};
pub use batch_norm::BatchNorm;
#[doc(hidden)]
pub use binary::Accumulate;
pub use binary::{Arithmetic, Binary};
pub use broadcast_to::BroadcastTo;
pub use cast::Cast;
pub use clip::Clip;
pub use concat::Concat;
#[doc(hidden)]
pub use concat::PlaceChannels;
pub use convolution::{ConvLayout, Convolution};
pub use dropout::{Dropout, DropoutMode};
pub use full::Full;
pub use fully_connected::FullyConnected;
pub use identity::{BlockGrad, Identity};
pub use l2_normalization::{L2Mode, L2Normalization};
pub use leaky_relu::{LeakyRelu, LeakyType};
pub use optimizer::{AdamUpdate, SgdUpdate};
pub use pick::{Pick, PickMode};
pub use pooling::{PoolConvention, PoolLayout, PoolType, Pooling};
pub use random::{RandomNormal, RandomUniform};
pub use reduce::Reduce;
#[doc(hidden)]
pub use reshape::WithShape;
pub use reshape::{Flatten, Reshape};
pub use scalar::{Scalar, ScalarKind};
pub use slice_axis::SliceAxis;
pub use softmax::{Softmax, SoftmaxActivation, SoftmaxMode};
pub use softmax_output::{Normalization, SoftmaxOutput};
pub use transpose::Transpose;
pub use unary::Unary;

/// What every operator's file uses.
mod prelude {
    pub(crate) use mxrs_storage::{DType, Shape, Spec};
    pub(crate) use smallvec::smallvec;

    pub(crate) use super::checks::*;
    pub(crate) use crate::attributes::{Attributes, attributes, choice};
    pub(crate) use crate::call::Call;
    pub(crate) use crate::cpu::number::{Float, Number, narrow, with_float, with_number, with_size, with_stored};
    pub(crate) use crate::cpu::simd::{Simd, with_simd};
    pub(crate) use crate::error::Result;
    pub(crate) use crate::gradient::Slot::{self, Head, Input, Output};
    pub(crate) use crate::gradient::{Rule, Slots};
    pub(crate) use crate::operator::{Op, Operator, Specs};
    pub(crate) use crate::rewrite::{Among, Banded, ChannelsLast, Epilogue, Prepacked, Prologue, Stage, Thinned};
    pub(crate) use crate::{bail, ensure};
}
