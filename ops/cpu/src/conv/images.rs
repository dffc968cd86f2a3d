//! Convolution along two axes, by the kernel that its method and its filter call for.

use mxrs_base::Result;
use mxrs_base::geometry::{Direction, Geometry};
use mxrs_storage::Context;

use super::geometry::Traversal;
use super::method::Method;
use super::operands::{Operands, Weights};
use super::packing::{TapOrder, pack, pack_backward};
use super::slabs::{self, takes_slabs};
use super::{dense_gradient, depthwise, depthwise_gradient, direct, few_rows, wide, winograd};
use crate::layout::{Stored, channels_last_copy, write_channels_last};
use crate::memory::Workspace;
use crate::norm::Source;
use crate::simd::Simd;

pub(super) fn convolve<S: Simd>(
    s: S,
    context: Context,
    geometry: &Geometry,
    (direction, method): (Direction, Method),
    operands: Operands<'_, S::T>,
    target: &mut [S::T],
) -> Result<()> {
    let (filter, flat) = (geometry.filter(), geometry.flattened());
    if (direction, method) == (Direction::Forward, Method::Direct) && few_rows::fits(&flat, &operands) {
        match operands.weights {
            Weights::Packed(packed) => few_rows::multiply_packed(s, &flat, packed, operands, target),
            Weights::Plain(weights) => few_rows::multiply(s, &flat, weights, operands, target),
        }
        return Ok(());
    }
    let mut workspace;
    let packed = match operands.weights {
        Weights::Packed(packed) => packed,
        Weights::Plain(_) if direct::packs_in_passing::<S>(&flat, (direction, method)) => {
            return direct::convolve(s, context, &flat, (direction, method), operands, target);
        }
        Weights::Plain(weights) if direction == Direction::Forward && takes_slabs(geometry) => {
            return slabs::convolve(s, context, (geometry, method), weights, operands, target);
        }
        Weights::Plain(weights) => {
            workspace = Workspace::new(context, method.packed_filter(&filter).packed_len::<S>(direction))?;
            match direction {
                Direction::Forward => pack(s, context, (&filter, method), (weights, None), &mut workspace)?,
                Direction::Backward => {
                    let order = TapOrder::of(geometry, method);
                    pack_backward(s, context, (&filter, method, &order), (weights, None), &mut workspace)?
                }
            }
            &workspace[..]
        }
    };
    if (direction, method) == (Direction::Forward, Method::Direct) && wide::fits(geometry, &operands) {
        wide::convolve(s, geometry, packed, operands, target);
        return Ok(());
    }
    if method.is_direct() && !filter.is_depthwise() {
        let operands = Operands { weights: Weights::Packed(packed), ..operands };
        return direct::convolve(s, context, &flat, (direction, method), operands, target);
    }
    let ((from, to), batch) = (geometry.ends(direction), geometry.batch);
    let copy =
        channels_last_copy(&s, context, (batch, from.channels), Stored::new(from.layout, operands.source.values))?;
    let operands = Operands { source: copy.as_deref().map_or(operands.source, Source::plain), ..operands };
    write_channels_last(&s, context, (batch, to.channels), Stored::new(to.layout, target), |target| {
        match method {
            Method::Winograd(tile, transform) => {
                winograd::convolve(s, context, geometry, (direction, tile, transform), packed, operands, target)?
            }
            Method::Direct | Method::Paired => depthwise::convolve(s, geometry, direction, packed, operands, target),
        }
        Ok(())
    })
}

pub(super) fn weight_gradient<S: Simd>(
    s: S,
    context: Context,
    (geometry, method): (&Geometry, Method),
    (x, dy): (Source<'_, S::T>, &[S::T]),
    dw: &mut [S::T],
) -> Result<()> {
    let flat = geometry.flattened();
    if method == Method::Direct && dense_gradient::fits::<S>(&flat) {
        return dense_gradient::compute(s, context, &flat, x, dy, dw);
    }
    let directly = |dw| super::weight_gradient::compute(s, context, (&flat, method), x, dy, dw);
    if method.is_direct() && !geometry.filter().is_depthwise() {
        return directly(dw);
    }
    let x_copy = channels_last_copy(
        &s,
        context,
        (geometry.batch, geometry.channels),
        Stored::new(geometry.input_layout, x.values),
    )?;
    let dy_copy =
        channels_last_copy(&s, context, (geometry.batch, geometry.filters), Stored::new(geometry.output_layout, dy))?;
    let (x, dy) = (x_copy.as_deref().map_or(x, Source::plain), dy_copy.as_deref().unwrap_or(dy));
    match method {
        Method::Winograd(tile, _) if winograd::weight_gradient(s, context, (geometry, tile), (x, dy), dw)? => {}
        Method::Winograd(..) => directly(dw)?,
        Method::Direct | Method::Paired => depthwise_gradient::compute(s, geometry, x, dy, dw),
    }
    Ok(())
}
