use std::io::{Cursor, Write};
use std::path::Path;

use image::{ExtendedColorType, ImageFormat};
use mxrs_autograd::{DType, Error, NDArray, Result};
use mxrs_base::bail;
use mxrs_storage::Error as FileError;
use mxrs_storage::file::Staged;

/// Writes a uint8 image of shape (height, width, channels), as [`imread`](super::imread) gives them.
///
/// It has one channel, three or four. The path's ending picks the format, such as `.png` or `.jpg`. A failure leaves an
/// older file whole.
pub fn imwrite(path: impl AsRef<Path>, image: &NDArray) -> Result<()> {
    let path = path.as_ref();
    let (&[height @ (1..), width @ (1..), channels @ (1 | 3 | 4)], DType::U8) = (&image.shape()[..], image.dtype())
    else {
        bail!("an image must be uint8 (height, width, 1, 3 or 4), not {}", image.spec());
    };
    let color = [ExtendedColorType::L8, ExtendedColorType::Rgb8, ExtendedColorType::Rgba8][channels.saturating_sub(2)];
    let failed = |error: image::ImageError| FileError::file(path, error);
    let (format, mut file) = (ImageFormat::from_path(path).map_err(failed)?, Cursor::new(Vec::new()));
    let [width, height] = [width, height].map(|len| u32::try_from(len).map_err(Error::other));
    image::write_buffer_with_format(&mut file, &image.to_vec::<u8>()?, width?, height?, color, format)
        .map_err(failed)?;
    let mut staged = Staged::create(path)?;
    staged.write_all(file.get_ref()).map_err(|error| FileError::file(path, error))?;
    Ok(staged.commit()?)
}
