//! A model's output as a picture.

use std::path::Path;

use anyhow::{Context as _, Result, bail};
use mxrs_gluon::prelude::*;
use mxrs_zoo::Preprocessing;

use super::photos::Photos;
use crate::pixels::Pixels;

/// Writes one image, whose pixels are scaled as `pixels` says, or else as those of the photos were.
pub fn write(path: &Path, output: NDArray, pixels: Option<Pixels>, photos: Option<&Photos>) -> Result<()> {
    let image = match output.shape()[..] {
        [height, width] => output.reshape([height, width, 1])?,
        [1, channels @ (1 | 3), height, width] | [channels @ (1 | 3), height, width] => {
            output.reshape([channels, height, width])?.transpose([1, 2, 0])?
        }
        [1, height, width, channels @ (1 | 3)] | [height, width, channels @ (1 | 3)] => {
            output.reshape([height, width, channels])?
        }
        _ => bail!("{}: the model gives {}, and not one image; write arrays to .npz", path.display(), output.shape()),
    };
    if image.shape()[..2].contains(&1) {
        bail!("{}: the model gives {}, which is no picture; write arrays to .npz", path.display(), output.shape());
    }
    let image = if photos.is_some_and(Photos::is_bgr) { image.reverse(2)? } else { image };
    if image.dtype() == DType::U8 && pixels.is_none() {
        return Ok(data::imwrite(path, &image)?);
    }
    let scaling = pixels.map(|pixels| pixels.scale(Preprocessing::new(1))).or(photos.map(Photos::preprocessing));
    let scaling =
        scaling.context("without photos, nothing says how the picture's pixels are scaled; give --output-pixels")?;
    let (mean, std, channels) = (scaling.mean(), scaling.std(), image.shape()[2]);
    let level = |(at, value): (usize, f32)| ((value * std[at % channels] + mean[at % channels]) * 255.0).round() as u8;
    let levels = Vec::from_iter(image.astype(DType::F32)?.to_vec()?.into_iter().enumerate().map(level));
    Ok(data::imwrite(path, &NDArray::from_slice(&levels, image.shape(), Context::default())?)?)
}
