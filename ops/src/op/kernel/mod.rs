//! How the [kernels' descriptions](crate::kernel) run.

mod attend;
mod conv;
mod conv_weights;
mod fused;
mod int8;
mod norm;
mod norm_gradient;
mod place_channels;
mod pool;
mod pool_winners;
mod scale;
mod silu;
