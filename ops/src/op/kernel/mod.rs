//! How the [kernels' descriptions](crate::kernel) run.

mod conv;
mod conv_weights;
mod fused;
mod norm;
mod norm_gradient;
mod place_channels;
mod pool;
mod scale;
