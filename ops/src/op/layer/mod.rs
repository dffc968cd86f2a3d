//! The layers of feed-forward networks, their activations and their loss heads.

mod batch_norm_gradient;
mod convolution_passes;
mod convolution_weights;
mod leaky_relu_gradient;
mod normalise;
mod pooling_parts;
mod resample;
mod sliding;

pub(crate) use batch_norm_gradient::BatchNormGradient;

super::declare::family! {
    activation,
    batch_norm,
    convolution,
    crop,
    deconvolution,
    dropout,
    fully_connected,
    grid,
    l2_normalization,
    leaky_relu,
    lrn,
    make_loss,
    pad,
    pooling,
    regression_output,
    resize,
    row_norm,
    sampler,
    softmax,
    softmax_cross_entropy,
    softmax_output,
    svm_output,
    upsampling,
}
