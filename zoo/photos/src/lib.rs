//! The loops over pixels behind `mxrs-zoo`, which re-exports what programs use.
//!
//! They are a crate so that they are compiled for speed, while the rest of the zoo is compiled for a short build.

#![forbid(unsafe_code)]

use std::error::Error;
use std::io::Write;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x3};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder, ImageResult};

/// The shares of red, green and blue in brightness, by ITU-R BT.601, as OpenCV and Pillow have them.
const BRIGHTNESS: [f32; 3] = [0.299, 0.587, 0.114];

/// Rows of grey or RGB pixels.
#[derive(Clone, Copy, Debug)]
pub struct Photo<'a> {
    /// A byte for each channel of each pixel.
    pub levels: &'a [u8],
    /// In pixels.
    pub width: u32,
    /// In pixels.
    pub height: u32,
    /// One or three.
    pub channels: usize,
}

impl Photo<'_> {
    /// Scales the part at `[left, top, width, height]` to `size`, which is a width and a height.
    pub fn scale(
        self,
        part: [f64; 4],
        is_bicubic: bool,
        size: [u32; 2],
        target: &mut [u8],
    ) -> Result<(), Box<dyn Error>> {
        let filter = if is_bicubic { FilterType::CatmullRom } else { FilterType::Bilinear };
        let options =
            ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).crop(part[0], part[1], part[2], part[3]);
        let resize = if self.channels == 3 { Self::resize::<U8x3> } else { Self::resize::<U8> };
        resize(self, &options, size, target)
    }

    fn resize<P: PixelTrait>(
        self,
        options: &ResizeOptions,
        [width, height]: [u32; 2],
        target: &mut [u8],
    ) -> Result<(), Box<dyn Error>> {
        let source = TypedImageRef::<P>::from_buffer(self.width, self.height, self.levels)?;
        Ok(Resizer::new().resize_typed(&source, &mut TypedImage::<P>::from_buffer(width, height, target)?, options)?)
    }

    /// Appends a plane for each mean: the levels from 0 to 1, less that mean and over its deviation.
    ///
    /// One plane of an RGB photo is its brightness, and three of a grey one have the same levels.
    pub fn append_planes(self, means: &[f32], deviations: &[f32], values: &mut Vec<f32>) {
        for (channel, (mean, deviation)) in means.iter().zip(deviations).enumerate() {
            values.extend(self.levels.chunks_exact(self.channels).map(|pixel| {
                let level = match *pixel {
                    [_, _, _] if means.len() == 3 => pixel[channel].into(),
                    [red, green, blue] if [green, blue] != [red; 2] => {
                        pixel.iter().zip(BRIGHTNESS).map(|(&level, share)| f32::from(level) * share).sum()
                    }
                    _ => f32::from(pixel[0]),
                };
                (level / 255.0 - mean) / deviation
            }));
        }
    }

    /// Writes it as a JPEG of this quality, or without one as a PNG.
    pub fn encode(self, quality: Option<u8>, file: &mut dyn Write) -> ImageResult<()> {
        let Self { levels, width, height, channels } = self;
        let color = if channels == 1 { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
        match quality {
            Some(quality) => JpegEncoder::new_with_quality(file, quality).write_image(levels, width, height, color),
            None => PngEncoder::new(file).write_image(levels, width, height, color),
        }
    }
}
