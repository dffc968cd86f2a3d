//! Turns image files into arrays.

use std::fmt::Display;
use std::io::Cursor;
use std::panic::catch_unwind;
use std::path::Path;

use image::metadata::Orientation;
use image::{ImageDecoder, ImageFormat, ImageReader, ImageResult};
use mxrs_autograd::{Context, Error, NDArray, Result};
use mxrs_base::bail;
use mxrs_storage::file::Content;
use mxrs_storage::{Buffer, heap};

use super::jpeg::Outline;
use super::pixels::{Color, Pixels};
use crate::data::files;

/// For a file, and for the pixels that it decodes to.
const BYTE_LIMIT: u64 = 512 << 20;
const FORMATS: &str = "a JPEG, PNG, WebP, BMP, GIF, TIFF or PNM image";

/// Reads an image file, as [`imdecode`] decodes it.
pub fn imread(path: impl AsRef<Path>, color: Color) -> Result<NDArray> {
    let path = path.as_ref();
    let pixels = decode(&read_image_file(path)?, |reason| files::fault(path, reason))?;
    pixels.into_array(color)
}

/// Decodes a JPEG, PNG, WebP, BMP, GIF, TIFF or PNM image to a uint8 array of height, width and channels.
///
/// The content tells the format. The image is turned as its EXIF says, alpha is dropped, and an animation gives its
/// first frame. An image that is cut off is refused, and so is one whose pixels would take more than 512 MiB.
pub fn imdecode(bytes: &[u8], color: Color) -> Result<NDArray> {
    decode(bytes, Error::Invalid)?.into_array(color)
}

/// The bytes of a regular file of at most 512 MiB.
#[doc(hidden)]
pub fn read_image_file(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    files::append(path, BYTE_LIMIT, &mut bytes)?;
    Ok(bytes)
}

/// `blame` makes the error if the bytes are at fault, and not a lack of memory.
pub(super) fn decode(bytes: &[u8], blame: impl FnOnce(String) -> Error) -> Result<Pixels> {
    let decoded = catch_unwind(|| decode_any(bytes)).unwrap_or_else(|_| Err(undecodable("its decoder panicked")));
    decoded.map_err(|error| if let Error::Invalid(reason) = error { blame(reason) } else { error })
}

fn undecodable(reason: impl Display) -> Error {
    Error::Invalid(format!("the image cannot be decoded: {}", reason.to_string().trim()))
}

fn decode_any(bytes: &[u8]) -> Result<Pixels> {
    let Some(format) = image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled) else {
        match Content::of(bytes) {
            Some(content) => bail!("{content} (it is not {FORMATS})"),
            None => bail!("this is not {FORMATS}"),
        }
    };
    // JPEG's decoder copies the file. The others copy parts of it, such as a colour profile.
    let opening = heap::promise(if format == ImageFormat::Jpeg { bytes.len() } else { bytes.len().min(8 << 20) })?;
    let mut decoder = decoder(bytes, format).map_err(undecodable)?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    drop(opening);
    let ((width, height), kind) = (decoder.dimensions(), decoder.color_type());
    let count = u64::from(width) * u64::from(height);
    if count == 0 {
        return Err(undecodable(format!("it has {width}x{height} pixels")));
    }
    if decoder.total_bytes().max(count.saturating_mul(3)) > BYTE_LIMIT {
        return Err(undecodable(format!("its {width}x{height} pixels pass the limit of {} MiB", BYTE_LIMIT >> 20)));
    }
    let scratch = usize::try_from(scratch_bytes(format, bytes, &decoder)?).unwrap_or(usize::MAX);
    let mut pixels = Buffer::new(Context::default(), decoder.total_bytes() as usize)?;
    let _scratch = heap::promise(scratch)?;
    // A decoder may pass over pixels that the file leaves open.
    pixels.fill(0);
    decoder.read_image(&mut pixels).map_err(undecodable)?;
    Ok(Pixels { bytes: pixels, width: width as usize, height: height as usize, kind, orientation })
}

/// The one place where the decoders are compiled, which is long work.
#[doc(hidden)]
pub fn decoder(bytes: &[u8], format: ImageFormat) -> ImageResult<Box<dyn ImageDecoder + '_>> {
    Ok(Box::new(ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?))
}

/// A bound on what a decoder allocates beside the pixels. It aborts the process if that is refused.
fn scratch_bytes(format: ImageFormat, file: &[u8], decoder: &impl ImageDecoder) -> Result<u64> {
    let (width, height) = decoder.dimensions();
    let (width, height, len) = (u64::from(width), u64::from(height), file.len() as u64);
    let (pixels, row) = (width * height, decoder.total_bytes() / height);
    let whole_image = match format {
        ImageFormat::Jpeg => {
            let outline = Outline::of(file, pixels).ok_or_else(|| undecodable("it is cut off"))?;
            outline.coefficient_bytes(width, height)
        }
        // A frame, as indices and as colours.
        ImageFormat::Gif => 5 * pixels,
        // The image as it is stored, and a strip, which may be all of it.
        ImageFormat::Tiff => 2 * pixels * u64::from(decoder.original_color_type().bits_per_pixel().div_ceil(8)),
        // The extended format adds a plane of alpha, and an animation's frame and canvas.
        ImageFormat::WebP if file.get(12..16) == Some(b"VP8X") => 14 * pixels + len,
        ImageFormat::WebP => 5 * pixels + len,
        _ => 0,
    };
    Ok(whole_image + row * (16 * height).min(256))
}
