//! Convolution in its three passes. A dense layer is the case of a one-pixel image.

mod bands;
mod depthwise;
mod direct;
mod filter;
mod geometry;
mod stage;
#[cfg(test)]
mod tests;
mod weight_gradient;

use mxrs_storage::Context;

pub(crate) use self::filter::Filter;
pub(crate) use self::geometry::{Direction, Geometry};
use super::layout::through_channels_last;
pub(crate) use super::matmul::Finish;
use super::memory::Workspace;
use super::simd::Simd;
use crate::error::Result;

/// A filter's weights, as the user holds them or as [`Filter::pack`] left them.
#[derive(Clone, Copy)]
pub(crate) enum Weights<'a, T> {
    Plain(&'a [T]),
    Packed(&'a [T]),
}

/// What a forward or backward-data pass reads.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a, T> {
    pub(crate) source: &'a [T],
    pub(crate) weights: Weights<'a, T>,
    pub(crate) bias: Option<&'a [T]>,
    /// A residual needs a channels-last target.
    pub(crate) finish: Finish<'a, T>,
}

/// Computes the output from the input, or the input's gradient from the output's.
pub(crate) fn convolve<S: Simd>(
    s: S,
    context: Context,
    geometry: &Geometry,
    direction: Direction,
    operands: Operands<'_, S::T>,
    target: &mut [S::T],
) -> Result<()> {
    let filter = geometry.filter();
    let mut workspace;
    let packed = match operands.weights {
        Weights::Packed(packed) => packed,
        Weights::Plain(weights) => {
            workspace = Workspace::new(context, filter.packed_len::<S>(direction))?;
            match direction {
                Direction::Backward if !filter.is_depthwise() => {
                    filter.pack_transposed(s, &geometry.tap_order(direction), weights, &mut workspace);
                }
                _ => filter.pack(s, weights, None, &mut workspace),
            }
            &workspace[..]
        }
    };
    if !filter.is_depthwise() {
        return direct::convolve(s, context, &geometry.flattened(), direction, packed, operands, target);
    }
    let (from, to) = geometry.ends(direction);
    let (source, target) = (from.layout.of(operands.source), to.layout.of(target));
    through_channels_last(s, context, (geometry.batch, geometry.channels), [source], target, |[source], target| {
        depthwise::convolve(s, geometry, direction, packed, Operands { source, ..operands }, target);
    })
}

/// Computes the weights' gradient from the input and the output's gradient.
pub(crate) fn weight_gradient<S: Simd>(
    s: S,
    context: Context,
    geometry: &Geometry,
    [x, dy]: [&[S::T]; 2],
    dw: &mut [S::T],
) -> Result<()> {
    if !geometry.filter().is_depthwise() {
        return weight_gradient::compute(s, context, &geometry.flattened(), x, dy, dw);
    }
    let sources = [geometry.input_layout.of(x), geometry.output_layout.of(dy)];
    let as_it_is = super::layout::Layout::ChannelsLast.of(dw);
    through_channels_last(s, context, (geometry.batch, geometry.channels), sources, as_it_is, |[x, dy], dw| {
        depthwise::weight_gradient(s, geometry, x, dy, dw);
    })
}
