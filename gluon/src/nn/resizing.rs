//! Layers that enlarge NCHW images.

use mxrs_autograd::{Chained, NDArray, Result, op};
use mxrs_base::ensure;

use super::basic::stateless;
use crate::block::Block;
use crate::children;

/// Enlarges images by a whole factor.
#[derive(Clone, Copy, Debug)]
pub struct Upsample {
    factor: usize,
    is_bilinear: bool,
}

impl Upsample {
    /// Repeats each pixel.
    pub fn nearest(factor: usize) -> Self {
        Self { factor, is_bilinear: false }
    }

    /// Interpolates, with the images' outer edges aligned, as PyTorch does by default.
    pub fn bilinear(factor: usize) -> Self {
        Self { factor, is_bilinear: true }
    }

    fn enlarge(self, x: &NDArray) -> Result<NDArray> {
        if !self.is_bilinear {
            return x.apply(op::UpSampling::new(self.factor, op::SampleType::Nearest, 1), &[]);
        }
        let scale = Some(self.factor as f64);
        x.apply(op::BilinearResize2D::new().scale_height(scale).scale_width(scale).align_corners(false), &[])
    }
}

/// Makes a square of pixels from each run of neighbouring channels, in the order of Gluon and PyTorch.
#[derive(Clone, Copy, Debug)]
pub struct PixelShuffle(usize);

impl PixelShuffle {
    /// With squares of this side.
    pub fn new(factor: usize) -> Self {
        Self(factor)
    }

    fn shuffle(self, x: &NDArray) -> Result<NDArray> {
        let (shape, Self(side)) = (x.spec_for_checks().shape(), self);
        let fits = matches!(shape[..], [_, channels, _, _] if side > 0 && channels % side.saturating_mul(side) == 0);
        ensure!(fits, "PixelShuffle needs NCHW images whose channels fill squares of side {side}, not shape {shape}");
        let side = side as isize;
        let squares = x.reshape([0, -4, -1, side * side, 0, 0]).reshape([0, 0, -4, side, side, 0, 0]);
        squares.transpose([0, 1, 4, 2, 5, 3]).reshape([0, 0, -3, -3])
    }
}

stateless! {
    Upsample: |layer, x| layer.enlarge(x);
    PixelShuffle: |layer, x| layer.shuffle(x);
}
