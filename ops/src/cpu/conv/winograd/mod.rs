//! Winograd's convolution for 3x3 filters at stride one, with channels last.
//!
//! A square tile of the output comes from a patch of the input that is two pixels larger. Once patch and filter are
//! transformed, each point of the patch is one product of its own, which the micro-kernel computes. Tiles of 4x4 need
//! 36 multiplications where the direct way needs 144, and tiles of 2x2 need 16 for 36.

mod forward;
mod tiles;
mod transforms;
mod weights;

pub(super) use forward::convolve;
pub(super) use weights::{transform_filter, weight_gradient};

/// Tiles that are multiplied at once: enough to use each weight many times, and few enough to stay in the cache.
pub(super) const BLOCK_TILES: usize = 54;

/// The side of an output tile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tile {
    Two,
    Four,
}

impl Tile {
    pub(super) const fn side(self) -> usize {
        match self {
            Self::Two => 2,
            Self::Four => 4,
        }
    }

    /// The elements of a patch.
    pub(super) const fn points(self) -> usize {
        (self.side() + 2) * (self.side() + 2)
    }
}

/// Evaluates `$body` with `$side` as a constant.
macro_rules! with_side {
    ($tile:expr, $side:ident => $body:expr) => {
        match $tile {
            // Only f32 is ever chosen, and the test keeps f64's copies out of the build.
            _ if const { size_of::<S::T>() != 4 && !cfg!(test) } => unreachable!("Winograd is for f32"),
            super::Tile::Two => {
                const $side: usize = 2;
                $body
            }
            super::Tile::Four => {
                const $side: usize = 4;
                $body
            }
        }
    };
}

use with_side;
