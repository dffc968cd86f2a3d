//! Winograd's convolution at stride one, with channels last.
//!
//! A tile of the output comes from a patch of the input that is a little larger. Once patch and filter are transformed,
//! each point of the patch is one product of its own, which the micro-kernel computes. With a 3x3 filter, tiles of 4x4
//! need 36 multiplications where the direct way needs 144.

mod boxes;
mod filter;
mod forward;
mod outliers;
mod patches;
mod redo;
mod transforms;
mod weight_gradient;

pub(super) use filter::transform_filter;
pub(super) use forward::convolve;
pub(super) use weight_gradient::weight_gradient;
