//! Chooses between direct and Winograd convolution, from an estimate of the cycles that each would take.

use std::sync::LazyLock;

use mxrs_storage::{DType, Element};

use super::filter::Filter;
use super::geometry::Geometry;
use super::winograd::{BLOCK_TILES, Tile};
use crate::cpu::simd::Simd;

/// Weights past this size do not stay in a core's own cache from one block of tiles to the next.
const CACHED_BYTES: f64 = (512 << 10) as f64;
/// What one core streams from the shared cache or from memory.
const BYTES_PER_CYCLE: f64 = 4.0;
/// To move one vector of a tile through a transform.
const TRANSFORM_CYCLES: f64 = 5.0;
/// Winograd rounds more and its weights are larger, so it has to win clearly.
const MARGIN: f64 = 1.15;

static WINOGRAD_ALLOWED: LazyLock<bool> =
    LazyLock::new(|| std::env::var("MXRS_WINOGRAD").map_or(true, |text| text.trim() != "0"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    Direct,
    Winograd(Tile),
}

impl Method {
    /// `prepacked` says that the weights are transformed once, and not in every pass.
    ///
    /// The thread count plays no part, so it cannot change the results' rounding.
    pub(crate) fn choose<S: Simd>(_: S, geometry: &Geometry, prepacked: bool) -> Self {
        let Geometry { batch, channels, filters, groups, height, width, .. } = *geometry;
        let fits = [height, width].iter().all(|axis| (axis.kernel, axis.stride, axis.dilate) == (3, 1, 1));
        if !(fits && groups == 1 && channels.min(filters) >= 16 && S::T::DTYPE == DType::F32 && *WINOGRAD_ALLOWED) {
            return Self::Direct;
        }
        let (pairs, lanes) = (channels as f64 * filters as f64, S::LANES as f64);
        let cycles = |side: usize, points: usize| {
            let tiles = batch * height.output.div_ceil(side) * width.output.div_ceil(side);
            let (uses, bytes) = ((tiles * points) as f64, points as f64 * pairs * 4.0);
            let streamed = if bytes > CACHED_BYTES {
                tiles.div_ceil(BLOCK_TILES * 16 / (side * side)) as f64 * bytes
            } else {
                0.0
            };
            let products = (uses * pairs / (1.6 * lanes)).max(streamed / BYTES_PER_CYCLE);
            let images = if side > 1 { uses * (channels + filters) as f64 / lanes * TRANSFORM_CYCLES } else { 0.0 };
            products + images + if prepacked || side == 1 { 0.0 } else { 1.5 * bytes / BYTES_PER_CYCLE }
        };
        let winograd =
            [Tile::Two, Tile::Four].map(|tile| (MARGIN * cycles(tile.side(), tile.points()), Self::Winograd(tile)));
        winograd
            .into_iter()
            .fold((cycles(1, 9), Self::Direct), |best, other| if other.0 < best.0 { other } else { best })
            .1
    }

    /// The filter whose packed form has the same layout as this method's weights.
    pub(crate) fn packed_filter(self, filter: &Filter) -> Filter {
        match self {
            Self::Direct => *filter,
            Self::Winograd(tile) => Filter { kernel: (tile.points(), 1), ..*filter },
        }
    }
}
