//! The layers of feed-forward networks, their activations and their loss heads.

mod activation;
mod batch_norm;
mod channels_last;
mod columns;
mod convolution;
mod crop;
mod deconvolution;
mod dropout;
mod fully_connected;
mod grid;
mod l2_normalization;
mod leaky_relu;
mod leaky_relu_attributes;
mod leaky_relu_gradient;
mod lrn;
mod make_loss;
mod pad;
mod pooling;
mod regression_output;
mod resample;
mod resize;
mod row_norm;
mod sampler;
mod sliding;
mod softmax;
mod softmax_cross_entropy;
mod softmax_output;
mod svm_output;
mod upsampling;

// The exports and the `register` of the files above, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/layer.rs"));
