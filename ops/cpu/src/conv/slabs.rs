//! A large dense layer on weights as users hold them, packed a slab at a time so that they are never held twice.

use mxrs_base::Result;
use mxrs_base::geometry::{Direction, Geometry};
use mxrs_storage::Context;

use super::geometry::Traversal;
use super::{BoundEpilogue, Method, Operands, Weights, direct, pack};
use crate::memory::Workspace;
use crate::simd::Simd;

/// About how many weights are packed at once. The kernels' tests have small layers.
const SLAB_WEIGHTS: usize = if cfg!(test) { 512 } else { 4 << 20 };

/// Whether the forward pass on plain weights goes by slabs.
pub fn takes_slabs(geometry: &Geometry) -> bool {
    let Geometry { height, channels, filters, .. } = *geometry;
    channels.saturating_mul(filters) > SLAB_WEIGHTS && *geometry == Geometry::dense(height.input, channels, filters)
}

pub(super) fn convolve<S: Simd>(
    s: S,
    context: Context,
    (geometry, method): (&Geometry, Method),
    weights: &[S::T],
    operands: Operands<'_, S::T>,
    target: &mut [S::T],
) -> Result<()> {
    let most = geometry.filters.div_ceil(weights.len().div_ceil(SLAB_WEIGHTS)).next_multiple_of(S::PANEL);
    let mut packed = Workspace::new(context, most * geometry.channels)?;
    for first in (0..geometry.filters).step_by(most) {
        let filters = most.min(geometry.filters - first);
        let slab = Geometry { filters, gaps: (0, geometry.filters - filters), ..*geometry };
        let packed = &mut packed[..method.packed_filter(&slab.filter()).packed_len::<S>(Direction::Forward)];
        pack(s, context, (&slab.filter(), method), (&weights[first * geometry.channels..], None), packed)?;
        let epilogue =
            BoundEpilogue { residual: operands.epilogue.residual.map(|all| &all[first..]), ..operands.epilogue };
        let (weights, bias) = (Weights::Packed(packed), operands.bias.map(|all| &all[first..]));
        let operands = Operands { weights, bias, epilogue, ..operands };
        direct::convolve(s, context, &slab, (Direction::Forward, method), operands, &mut target[first..])?;
    }
    Ok(())
}
