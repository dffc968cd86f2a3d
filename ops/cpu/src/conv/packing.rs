//! Turns a filter's weights into what a pass multiplies by.

use mxrs_base::Result;
use mxrs_base::geometry::{Axis, Direction, Geometry};
use mxrs_storage::Context;

use super::filter::{Adjacent, Filter};
use super::geometry::{Slide, with_longest_stride};
use super::method::Method;
use super::tile::Transform;
use super::winograd;
use crate::memory::Workspace;
use crate::simd::Simd;

/// Packs weights for a forward pass by `method`, multiplying each filter by its `scale`.
pub(crate) fn pack<S: Simd>(
    s: S,
    context: Context,
    (filter, method): (&Filter, Method),
    (weights, scale): (&[S::T], Option<&[S::T]>),
    packed: &mut [S::T],
) -> Result<()> {
    if method.is_paired::<S>() {
        return method.packed_filter(filter).pack_pairs(s, context, (weights, scale), packed);
    }
    pack_taps(s, context, (filter, method, Direction::Forward), packed, &|order, taps| {
        filter.pack(s, order, weights, scale, taps)
    })
}

/// The order in which a backward-data pass reads the taps. Packed weights serve every pass that has the same.
///
/// It holds only what decides the order, so that planning takes no memory for the taps of weights that may not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct TapOrder([Axis; 2]);

impl TapOrder {
    pub fn of(geometry: &Geometry, method: Method) -> Self {
        Self([geometry.height, geometry.width].map(|axis| {
            let axis = if method.is_direct() { with_longest_stride(axis) } else { axis };
            Axis { input: axis.input.min(axis.stride), output: 0, ..axis }
        }))
    }

    fn taps(&self) -> Vec<usize> {
        let ([rows, columns], mut order) = (self.0.map(|axis| Slide::new(&axis, Direction::Backward)), Vec::new());
        for (down, across) in
            rows.phases.iter().flat_map(|down| columns.phases.iter().map(move |across| (down, across)))
        {
            order.extend(down.iter().flat_map(|row| across.iter().map(|tap| row.index * self.0[1].kernel + tap.index)));
        }
        order
    }
}

/// Packs weights for a backward-data pass by `method`, multiplying those of each channel by its `scale`.
pub(crate) fn pack_backward<S: Simd>(
    s: S,
    context: Context,
    (filter, method, order): (&Filter, Method, &TapOrder),
    (weights, scale): (&[S::T], Option<&[S::T]>),
    packed: &mut [S::T],
) -> Result<()> {
    if filter.is_depthwise() {
        return pack(s, context, (filter, method), (weights, scale), packed);
    }
    let scaled = scale.map(|scale| filter.with_scaled_channels(context, weights, scale)).transpose()?;
    let (order, weights) = (order.taps(), scaled.as_deref().unwrap_or(weights));
    if method.is_paired::<S>() {
        return method.packed_filter(filter).pack_transposed_pairs(s, context, (&order, weights), packed);
    }
    pack_taps(s, context, (filter, method, Direction::Backward), packed, &|adjacent, taps| {
        filter.pack_transposed(s, (adjacent, &order), weights, taps)
    })
}

/// Has `fill` pack the filter's own taps, and turns those into what `method` multiplies by.
fn pack_taps<S: Simd>(
    s: S,
    context: Context,
    (filter, method, direction): (&Filter, Method, Direction),
    packed: &mut [S::T],
    fill: &dyn Fn(Adjacent, &mut [S::T]),
) -> Result<()> {
    match method {
        Method::Direct | Method::Paired => fill(Adjacent::Channels, packed),
        Method::Winograd(_, Transform::InPassing) => fill(Adjacent::Taps, packed),
        Method::Winograd(tile, Transform::Beforehand) => {
            let mut taps = Workspace::new(context, filter.packed_len::<S>(direction))?;
            fill(Adjacent::Taps, &mut taps);
            winograd::transform_filter(s, tile, (filter, direction), &taps, packed);
        }
    }
    Ok(())
}
