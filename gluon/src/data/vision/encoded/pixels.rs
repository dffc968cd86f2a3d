//! Turns a decoder's pixels into an upright array of 8-bit levels.

use image::ColorType;
use image::metadata::Orientation;
use mxrs_autograd::{Array, DType, NDArray, Result, Spec};
use mxrs_storage::{Buffer, HostArray};

use crate::data::host;

/// The shares of red, green and blue in brightness, by ITU-R BT.601, out of 2^15 as OpenCV has them.
const BRIGHTNESS: [u32; 3] = [9798, 19235, 3735];

/// The channels that an image is decoded to, whichever it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Color {
    /// Red, green and blue.
    #[default]
    Rgb,
    /// Brightness alone.
    Grey,
}

/// An image as its file stores it.
pub(super) struct Pixels {
    pub(super) bytes: Buffer,
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) kind: ColorType,
    pub(super) orientation: Orientation,
}

impl Pixels {
    pub(super) fn into_array(self, color: Color) -> Result<NDArray> {
        let (kind, channels) = if color == Color::Rgb { (ColorType::Rgb8, 3) } else { (ColorType::L8, 1) };
        if self.kind == kind && self.orientation == Orientation::NoTransforms {
            let spec = Spec::new([self.height, self.width, channels], DType::U8)?;
            return Ok(Array::from(HostArray::new(spec, self.bytes)?).into());
        }
        match self.kind.bytes_per_pixel() / self.kind.channel_count() {
            1 => self.levelled(color, |[level]| level),
            2 => self.levelled(color, |bytes| ((u32::from(u16::from_ne_bytes(bytes)) + 128) / 257) as u8),
            _ => self.levelled(color, |bytes| (f32::from_ne_bytes(bytes) * 255.0).round() as u8),
        }
    }

    fn levelled<const BYTES: usize>(&self, color: Color, level: impl Fn([u8; BYTES]) -> u8) -> Result<NDArray> {
        let (values, channels) = (self.bytes.as_chunks().0, usize::from(self.kind.channel_count()));
        let rgb = |pixel: usize| [0, 1, 2].map(|channel| level(values[pixel * channels + channel]));
        let grey = |pixel: usize| level(values[pixel * channels]);
        match (color, self.kind.has_color()) {
            (Color::Rgb, true) => self.upright(rgb),
            (Color::Rgb, false) => self.upright(|pixel| [grey(pixel); 3]),
            (Color::Grey, true) => self.upright(|pixel| [brightness(rgb(pixel))]),
            (Color::Grey, false) => self.upright(|pixel| [grey(pixel)]),
        }
    }

    /// `stored` gives a pixel by its place in the file.
    fn upright<const CHANNELS: usize>(&self, stored: impl Fn(usize) -> [u8; CHANNELS]) -> Result<NDArray> {
        use Orientation::*;
        let swaps_axes = matches!(self.orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
        let from_right = matches!(self.orientation, FlipHorizontal | Rotate180 | Rotate270 | Rotate270FlipH);
        let from_bottom = matches!(self.orientation, FlipVertical | Rotate180 | Rotate90 | Rotate270FlipH);
        let (height, width) = if swaps_axes { (self.width, self.height) } else { (self.height, self.width) };
        host::make([height, width, CHANNELS], |levels: &mut [u8]| {
            for (y, row) in levels.as_chunks_mut().0.chunks_mut(width).enumerate() {
                for (x, pixel) in row.iter_mut().enumerate() {
                    let (x, y) = if swaps_axes { (y, x) } else { (x, y) };
                    let x = if from_right { self.width - 1 - x } else { x };
                    let y = if from_bottom { self.height - 1 - y } else { y };
                    *pixel = stored(y * self.width + x);
                }
            }
        })
    }
}

fn brightness(rgb: [u8; 3]) -> u8 {
    let sum: u32 = rgb.into_iter().zip(BRIGHTNESS).map(|(level, share)| u32::from(level) * share).sum();
    ((sum + (1 << 14)) >> 15) as u8
}
