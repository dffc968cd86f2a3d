//! Makes a record of each image, such that MXNet and mxrs decode the same picture from it.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use image::metadata::Orientation;
use image::{ImageDecoder, ImageFormat, ImageResult};
use mxrs_gluon::autograd::Array;
use mxrs_gluon::data::transforms::{Interpolation, Resize, Transform};
use mxrs_gluon::data::{Color, imdecode, imread, read_image_file};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::{self, heap};
use mxrs_photos::Photo;

use super::listing::Listing;

/// libjpeg's limit.
const LONGEST_JPEG_SIDE: usize = 65_500;

pub struct Encoding {
    pub shorter_side: Option<usize>,
    pub quality: u8,
}

/// What an image file's header says.
struct Stored {
    is_jpeg: bool,
    color: Color,
    /// MXNet ignores EXIF, reads no GIF, WebP or PNM, and reads some kinds of BMP and TIFF otherwise.
    suits_mxnet: bool,
}

impl Stored {
    fn of(file: &[u8]) -> ImageResult<Self> {
        let format = image::guess_format(file)?;
        let mut decoder = data::decoder(file, format)?;
        let is_upright = matches!(decoder.orientation(), Ok(Orientation::NoTransforms) | Err(_));
        let is_plain = match format {
            ImageFormat::Jpeg | ImageFormat::Png => true,
            // The usual header, 8 or 24 bits a pixel, and no compression.
            ImageFormat::Bmp => {
                matches!((file.get(14), file.get(28..34)), (Some(40), Some([8 | 24, 0, 0, 0, 0, 0])))
            }
            _ => false,
        };
        let color = if decoder.color_type().has_color() { Color::Rgb } else { Color::Grey };
        Ok(Self { is_jpeg: format == ImageFormat::Jpeg, color, suits_mxnet: is_plain && is_upright })
    }
}

/// Whether a file starts with the table of quantisation that a JPEG of this quality gets here.
fn has_quality(file: &[u8], quality: u8) -> bool {
    const TABLE_MARKER: [u8; 2] = [0xFF, 0xDB];
    const TABLE_BYTES: usize = 69;
    let mut sample = Vec::new();
    let written = Photo { levels: &[0], width: 1, height: 1, channels: 1 }.encode(Some(quality), &mut sample);
    let table = sample.windows(TABLE_BYTES).find(|bytes| written.is_ok() && bytes.starts_with(&TABLE_MARKER));
    table.is_some_and(|table| file.windows(TABLE_BYTES).take(sample.len()).any(|bytes| bytes == table))
}

impl Encoding {
    /// Whether `packed` is what this image file becomes at some size and quality.
    pub fn could_make(&self, packed: &[u8], image: &Path) -> bool {
        let Ok(file) = read_image_file(image) else { return false };
        let by_encoding = || {
            let stored = Stored::of(&file).ok()?;
            let (pixels, earlier) = (imdecode(&file, stored.color).ok()?, imdecode(packed, stored.color).ok()?);
            let shorter_side = Some(earlier.shape()[0].min(earlier.shape()[1]));
            let makes_it = |quality| {
                Self { shorter_side, quality }.again(&pixels, &stored).is_ok_and(|it| it.as_deref() == Some(packed))
            };
            Some(makes_it(self.quality) || (1..=100).filter(|&quality| has_quality(packed, quality)).any(makes_it))
        };
        file == packed || by_encoding() == Some(true)
    }

    /// The image in a new file, unless its own will do. One that was lossless and keeps its size stays lossless.
    fn again(&self, image: &NDArray, stored: &Stored) -> Result<Option<Vec<u8>>> {
        let shorter = image.shape()[0].min(image.shape()[1]);
        let Some(side) = self.shorter_side.filter(|&side| side != shorter) else {
            return (!stored.suits_mxnet).then(|| self.encode(image, stored.is_jpeg)).transpose();
        };
        let interpolation = if side < shorter { Interpolation::Area } else { Interpolation::Bilinear };
        self.encode(&Resize::new(side).keep_ratio(true).interpolation(interpolation).apply(image)?, true).map(Some)
    }

    fn encode(&self, image: &NDArray, as_jpeg: bool) -> Result<Vec<u8>> {
        let shape = image.shape();
        let (width, height) = (shape[1] as u32, shape[0] as u32);
        let mut file = GrowingFile::default();
        let written = Array::read_all(&[image.array()?], |views| {
            let photo = Photo { levels: views[0].bytes(), width, height, channels: shape[2] };
            if as_jpeg && shape[0].max(shape[1]) <= LONGEST_JPEG_SIDE {
                return Ok(photo.encode(Some(self.quality), &mut file));
            }
            // PNG's encoder compresses into a vector that doubles, and into a second one if that was no gain.
            let _scratch = heap::promise(photo.levels.len().saturating_mul(4))?;
            Ok(photo.encode(None, &mut file))
        })?;
        if let Some(refusal) = file.refusal {
            return Err(refusal.into());
        }
        written.map(|()| file.bytes).map_err(|error| Error::Invalid(format!("the image cannot be encoded: {error}")))
    }
}

/// A file in memory, for which a lack of that is an error.
#[derive(Default)]
struct GrowingFile {
    bytes: Vec<u8>,
    refusal: Option<storage::Error>,
}

impl Write for GrowingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.capacity() - self.bytes.len() < bytes.len() {
            let more = bytes.len().max(self.bytes.len()).max(4096);
            if let Err(refusal) = heap::reserve(&mut self.bytes, more) {
                self.refusal = Some(refusal);
                return Err(io::ErrorKind::OutOfMemory.into());
            }
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Record {
    /// The image's number in the listing.
    pub index: usize,
    pub bytes: Vec<u8>,
    pub is_encoded_again: bool,
}

/// The records as a data set, so that a loader makes them on its threads.
pub struct Records {
    pub listing: Arc<Listing>,
    pub encoding: Encoding,
}

impl Dataset for Records {
    type Sample = Record;

    fn len(&self) -> usize {
        self.listing.images.len()
    }

    fn get(&self, index: usize) -> Result<Record> {
        let image = &self.listing.images[index];
        let file = read_image_file(&image.path)?;
        let damaged = |error: &dyn ToString| storage::Error::file(&image.path, error.to_string());
        // Even a file that passes through is decoded, so that its damage shows now and not in training.
        let stored = heap::promise(file.len()).map(|_copy| Stored::of(&file))?;
        let pixels = match imdecode(&file, stored.as_ref().map_or(Color::Rgb, |stored| stored.color)) {
            Err(Error::Invalid(reason)) => Err(damaged(&reason).into()),
            other => other,
        }?;
        let again = self.encoding.again(&pixels, &stored.map_err(|error| damaged(&error))?)?;
        drop(pixels);
        let bytes = image.header.pack(again.as_ref().unwrap_or(&file))?;
        Ok(Record { index, bytes, is_encoded_again: again.is_some() })
    }

    fn sample_name(&self, index: usize) -> String {
        self.listing.images[index].path.display().to_string()
    }

    fn is_damaged(&self, index: usize) -> bool {
        let decoded = imread(&self.listing.images[index].path, Color::Rgb);
        matches!(decoded, Err(Error::Storage(storage::Error::File { .. })))
    }
}
