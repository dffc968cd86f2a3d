//! Chooses between direct convolution, in f32 or bfloat16, and Winograd's, by the cycles that each would take.

use mxrs_base::Precision;
use mxrs_base::geometry::{Axis, Geometry};
use mxrs_engine::fork::Lazy;
use mxrs_storage::{DType, Element};

use super::filter::Filter;
use super::geometry::Traversal;
use super::tile::{Tile, Transform, tiles_along};
use super::wide;
use crate::machine::{cache_bytes, multiplies_bf16};
use crate::simd::Simd;

/// What one core streams from the shared cache or from memory.
const BYTES_PER_CYCLE: f64 = 4.0;
/// For one multiply-add of vectors.
const PRODUCT_CYCLES: f64 = 0.6;
/// To move one vector of a tile through a transform.
const IMAGE_CYCLES: f64 = 4.0;
/// To compute one vector of transformed weights.
const WEIGHT_CYCLES: f64 = 3.5;
/// Winograd rounds more, so it has to win clearly.
const MARGIN: f64 = 1.1;
/// Past this, a tenth more speed is not worth holding a filter at four times its size.
const MOST_TRANSFORMED_BYTES: usize = 5 << 20;
/// A filter that reads fewer channels, as a depthwise one does, would spend more on rounding than it saves.
const FEWEST_PAIRED_CHANNELS: usize = 8;
/// Unless it has so many taps, as many first layers have.
const MANY_TAPS: usize = 25;
/// Where bfloat16 saves no time, its purpose is to save memory. So only filters this small may stay in f32.
const MOST_UNPAIRED_WEIGHTS: usize = 128 * 128 * 9;

static WINOGRAD_ALLOWED: Lazy<bool> =
    Lazy::new(|| std::env::var("MXRS_WINOGRAD").map_or(true, |text| text.trim() != "0"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Direct,
    /// Direct, on pairs of bfloat16.
    Paired,
    Winograd(Tile, Transform),
}

impl Method {
    /// `prepacked` says that the weights are packed once, and not in every pass.
    ///
    /// The thread count plays no part, so it cannot change the results' rounding.
    pub(crate) fn choose<S: Simd>(_: S, geometry: &Geometry, precision: Precision, prepacked: bool) -> Self {
        let Geometry { channels, filters, groups, height, width, .. } = *geometry;
        let is_f32 = S::T::DTYPE == DType::F32;
        let has_many_taps = channels / groups > 2 && geometry.filter().taps() >= MANY_TAPS;
        let pairs =
            precision == Precision::BF16 && is_f32 && (channels / groups >= FEWEST_PAIRED_CHANNELS || has_many_taps);
        let direct = if pairs { Self::Paired } else { Self::Direct };
        let is_large = filters.saturating_mul(geometry.filter().depth()) > MOST_UNPAIRED_WEIGHTS;
        if pairs && prepacked && is_large && !multiplies_bf16() {
            return direct;
        }
        let fits = [height, width].iter().all(|axis| axis.stride == 1 && axis.dilate <= axis.input.min(axis.output));
        if !(fits && groups == 1 && channels.min(filters) >= 16 && is_f32 && *WINOGRAD_ALLOWED) {
            return direct;
        }
        let tiles =
            Tile::ALL.into_iter().filter(|tile| (tile.down.taps, tile.across.taps) == (height.kernel, width.kernel));
        let winograd =
            tiles.flat_map(|tile| [Transform::Beforehand, Transform::InPassing].map(|when| Self::Winograd(tile, when)));
        let transformed_bytes =
            |method: &Self| method.packed_filter(&geometry.filter()).taps() * channels * filters * 4;
        let winograd = winograd.filter(|method| {
            !matches!(method, Self::Winograd(_, Transform::Beforehand))
                || transformed_bytes(method) <= MOST_TRANSFORMED_BYTES
        });
        let cycles = |method: &Self| method.cycles(geometry, S::LANES, prepacked);
        winograd.chain([direct]).min_by(|a, b| cycles(a).total_cmp(&cycles(b))).unwrap_or(direct)
    }

    /// Whether it is not Winograd's.
    pub fn is_direct(self) -> bool {
        matches!(self, Self::Direct | Self::Paired)
    }

    /// Only f32 is ever paired, and the test keeps f64's copies out of the build.
    #[inline(always)]
    pub(super) fn is_paired<S: Simd>(self) -> bool {
        size_of::<S::T>() == 4 && self == Self::Paired
    }

    fn cycles(self, geometry: &Geometry, lanes: usize, prepacked: bool) -> f64 {
        let Geometry { batch, channels, filters, height, width, .. } = *geometry;
        let ((rows, columns), points, block) = match self {
            Self::Direct | Self::Paired => ((1, 1), geometry.filter().taps(), 256),
            Self::Winograd(tile, _) => ((tile.down.pixels, tile.across.pixels), tile.points(), tile.most_in_block()),
        };
        let along = |axis: Axis, pixels: usize| match self {
            Self::Winograd(..) => tiles_along(axis.output, axis.dilate, pixels),
            Self::Direct | Self::Paired => axis.output,
        };
        let tiles = batch * along(height, rows) * along(width, columns);
        let (blocks, vectors) = (tiles.div_ceil(block) as f64, channels as f64 * filters as f64 / lanes as f64);
        let bytes = (self.packed_filter(&geometry.filter()).taps() * lanes * 4) as f64 * vectors;
        let streamed = if bytes > 0.6 * cache_bytes() as f64 { blocks * bytes / BYTES_PER_CYCLE } else { 0.0 };
        let products = (tiles * points) as f64 * vectors * PRODUCT_CYCLES;
        let images = (tiles * points) as f64 * (channels + filters) as f64 / lanes as f64 * IMAGE_CYCLES;
        let weights = points as f64 * vectors * WEIGHT_CYCLES;
        match self {
            Self::Direct => products.max(streamed) * wide::share(geometry).unwrap_or(1.0),
            Self::Paired => products.max(streamed) / 2.0,
            Self::Winograd(_, Transform::InPassing) => MARGIN * (products.max(streamed) + blocks * weights + images),
            Self::Winograd(_, Transform::Beforehand) => {
                let packing = if prepacked { 0.0 } else { weights + 1.5 * bytes / BYTES_PER_CYCLE };
                MARGIN * (products.max(streamed) + packing + images)
            }
        }
    }

    /// One name for all the methods that pack alike, so that plans for different image sizes share their weights.
    pub fn packing(self) -> Self {
        let Self::Winograd(tile, Transform::InPassing) = self else { return self };
        let alike = Tile::ALL
            .into_iter()
            .find(|other| (other.down.taps, other.across.taps) == (tile.down.taps, tile.across.taps));
        Self::Winograd(alike.unwrap_or(tile), Transform::InPassing)
    }

    /// The filter whose packed form is as large as this method's weights, and has the same panels.
    pub(crate) fn packed_filter(self, filter: &Filter) -> Filter {
        match self {
            Self::Winograd(tile, Transform::Beforehand) => Filter { kernel: (tile.points(), 1), ..*filter },
            Self::Paired => Filter { is_paired: true, ..*filter },
            _ => *filter,
        }
    }
}
