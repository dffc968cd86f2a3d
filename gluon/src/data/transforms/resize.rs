//! Scaling a whole image.

use mxrs_autograd::{NDArray, Result};

use super::resample::resample;
use super::{Transform, named};
use mxrs_cpu::image::Frame;
use mxrs_cpu::image::Interpolation;

/// The size of an image: one number for a square, or `(width, height)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub(super) sides: [usize; 2],
    is_one_number: bool,
}

impl From<usize> for Size {
    fn from(side: usize) -> Self {
        Self { sides: [side; 2], is_one_number: true }
    }
}

impl From<(usize, usize)> for Size {
    fn from(sides: (usize, usize)) -> Self {
        Self { sides: sides.into(), is_one_number: false }
    }
}

/// The method that chooses a transform's interpolation.
macro_rules! interpolation {
    () => {
        /// The default is bilinear.
        pub fn interpolation(self, interpolation: Interpolation) -> Self {
            Self { interpolation, ..self }
        }
    };
}
pub(super) use interpolation;

/// Scales a uint8 or float32 image, or a batch of them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Resize {
    size: Size,
    keep_ratio: bool,
    interpolation: Interpolation,
}

impl Resize {
    /// To exactly this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into(), keep_ratio: false, interpolation: Interpolation::default() }
    }

    /// Whether a size of one number is only that of the shorter side.
    pub fn keep_ratio(self, keep_ratio: bool) -> Self {
        Self { keep_ratio, ..self }
    }

    interpolation!();
}

impl Transform for Resize {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("Resize", x, || {
            let (frame, mut sides) = (Frame::of(x.shape())?, self.size.sides);
            if self.keep_ratio && self.size.is_one_number {
                let shorter = frame.width.min(frame.height);
                sides = [frame.width, frame.height].map(|side| side.saturating_mul(sides[0]) / shorter);
            }
            resample(x, frame.whole(), sides, self.interpolation)
        })
    }
}
