//! Convolution in its three passes. A dense layer is the case of a one-pixel image.

mod bands;
mod blocks;
mod dense_gradient;
mod depthwise;
mod depthwise_gradient;
mod direct;
mod few_rows;
mod filter;
mod geometry;
mod images;
mod method;
mod operands;
mod packing;
mod pairing;
mod slabs;
mod stage;
#[cfg(test)]
mod tests;
mod tile;
mod volume;
mod weight_gradient;
mod wide;
mod winograd;

use mxrs_base::Result;
use mxrs_base::geometry::{Direction, Geometry};
use mxrs_storage::Context;

pub use self::filter::Filter;
pub(crate) use self::filter::copy_flushed;
pub use self::method::Method;
pub use self::operands::{Operands, Weights};
pub use self::packing::TapOrder;
pub(crate) use self::packing::{pack, pack_backward};
pub use self::slabs::takes_slabs;
use self::volume::Volumes;
pub use super::matmul::BoundEpilogue;
use super::norm::Source;
use super::simd::Simd;

/// Computes the output from the input, or the input's gradient from the output's.
pub(crate) fn convolve<S: Simd>(
    s: S,
    context: Context,
    geometry: &Geometry,
    (direction, method): (Direction, Method),
    operands: Operands<'_, S::T>,
    target: &mut [S::T],
) -> Result<()> {
    match Volumes::of(geometry) {
        Some(volumes) => volumes.convolve(s, context, (direction, method), operands, target),
        None => images::convolve(s, context, geometry, (direction, method), operands, target),
    }
}

/// Computes the weights' gradient from the input and the output's gradient.
pub(crate) fn weight_gradient<S: Simd>(
    s: S,
    context: Context,
    (geometry, method): (&Geometry, Method),
    (x, dy): (Source<'_, S::T>, &[S::T]),
    dw: &mut [S::T],
) -> Result<()> {
    match Volumes::of(geometry) {
        Some(volumes) => volumes.weight_gradient(s, context, method, (x.values, dy), dw),
        None => images::weight_gradient(s, context, (geometry, method), (x, dy), dw),
    }
}
