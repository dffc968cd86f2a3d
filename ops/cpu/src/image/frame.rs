//! An image's axes and values.

use mxrs_base::number::Number;
use mxrs_base::{Result, bail, ensure};
use mxrs_storage::Shape;

/// The most values that are made of one image. Keeping the ratio of a thin image could ask for any number.
const MOST_VALUES: usize = 1 << 29;

/// The axes of an image with its channels last, or of a batch of them.
#[derive(Clone, Copy)]
pub struct Frame {
    pub batch: Option<usize>,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub left: usize,
    pub top: usize,
    pub width: usize,
    pub height: usize,
}

impl Frame {
    /// Of an image or a batch.
    pub fn of(shape: &Shape) -> Result<Self> {
        let (batch, height, width, channels) = match shape[..] {
            [height, width, channels] => (None, height, width, channels),
            [batch, height, width, channels] => (Some(batch), height, width, channels),
            _ => bail!("an image must have the axes height, width and channel"),
        };
        ensure!(shape.size() > 0, "the image is empty");
        Ok(Self { batch, height, width, channels })
    }

    /// Of one image, for the transforms that draw anew for each.
    pub fn of_one(shape: &Shape) -> Result<Self> {
        ensure!(shape.len() == 3, "it takes one image, with the axes height, width and channel");
        Self::of(shape)
    }

    pub fn resized(self, width: usize, height: usize) -> Result<Self> {
        let values = width.saturating_mul(height).saturating_mul(self.channels);
        ensure!(
            (1..=MOST_VALUES).contains(&values),
            "an image must have from 1 to {MOST_VALUES} values, so it cannot be {width}x{height}"
        );
        Ok(Self { width, height, ..self })
    }

    pub fn whole(self) -> Window {
        Window { left: 0, top: 0, width: self.width, height: self.height }
    }

    /// The values in one row.
    pub fn row(self) -> usize {
        self.width * self.channels
    }

    /// The values in one image.
    pub fn values(self) -> usize {
        self.height * self.row()
    }

    pub fn shape(self) -> Shape {
        self.batch.into_iter().chain([self.height, self.width, self.channels]).collect()
    }
}

/// An element that images are computed on.
pub trait Level: Number {
    fn level(self) -> f32;
    /// A byte is clamped and cut towards zero, as MXNet's colour operators do it.
    fn cut(level: f32) -> Self;
    /// A byte is clamped and rounded.
    fn rounded(level: f32) -> Self {
        Self::cut(level)
    }
}

impl Level for u8 {
    #[inline]
    fn level(self) -> f32 {
        self.into()
    }

    #[inline]
    fn cut(level: f32) -> Self {
        level as Self
    }

    #[inline]
    fn rounded(level: f32) -> Self {
        (level + 0.5) as Self
    }
}

impl Level for f32 {
    #[inline]
    fn level(self) -> f32 {
        self
    }

    #[inline]
    fn cut(level: f32) -> Self {
        level
    }
}

/// Evaluates `$body`, a `Result`, with `$T` as the [`Level`] of a data type.
#[macro_export]
macro_rules! with_level {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            dtype @ (mxrs_storage::DType::U8 | mxrs_storage::DType::F32) => {
                mxrs_base::with_type!(dtype, $T => $body, [U8 => u8, F32 => f32], F16 | BF16 | F64 | I8 | I32 | I64 | Bool)
            }
            other => mxrs_base::bail!("{other} is not supported here; cast it to float32"),
        }
    };
}
pub use with_level;
