//! Applies a [`Preprocessing`] to photos.

use std::path::Path;

use mxrs_gluon::autograd::Array;
use mxrs_gluon::data::transforms::Transform;
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::heap;
use mxrs_photos::Photo;

use crate::preprocessing::Preprocessing;

/// What the resizer takes for each pixel along an edge: a few weights, in two precisions.
const WEIGHT_BYTES: usize = 96;

/// Turns a data set's uint8 image, grey or RGB with its channels last, into the network's input.
impl Transform for Preprocessing {
    fn apply(&self, image: &NDArray) -> Result<NDArray> {
        NDArray::from_slice(&self.planes_of(image)?, self.shape(), Context::default())
    }
}

impl Preprocessing {
    /// Reads an image file, as [`data::imread`] does, into a batch of one.
    pub fn load(&self, path: impl AsRef<Path>, context: Context) -> Result<NDArray> {
        let planes = self.planes_of(&data::imread(path, data::Color::Rgb)?)?;
        NDArray::from_slice(&planes, [&[1], &self.shape()[..]].concat(), context)
    }

    /// Makes a batch of one from rows of red, green and blue bytes.
    pub fn apply_to_rgb(&self, rgb: &[u8], width: u32, height: u32, context: Context) -> Result<NDArray> {
        let planes = self.planes(Photo { levels: rgb, width, height, channels: 3 })?;
        NDArray::from_slice(&planes, [&[1], &self.shape()[..]].concat(), context)
    }

    fn planes_of(&self, image: &NDArray) -> Result<Vec<f32>> {
        let (&[height, width, channels @ (1 | 3)], DType::U8) = (&image.shape()[..], image.dtype()) else {
            return Err(Error::Invalid(format!(
                "an image must be uint8 (height, width, 1 or 3), not {}",
                image.spec()
            )));
        };
        let [width, height] = [width, height].map(|length| u32::try_from(length).unwrap_or(u32::MAX));
        Array::read_all(&[image.array()?], |views| {
            self.planes(Photo { levels: views[0].bytes(), width, height, channels })
        })
    }

    fn planes(&self, photo: Photo<'_>) -> Result<Vec<f32>> {
        self.check()?;
        let Photo { levels, width, height, channels: own_channels } = photo;
        if levels.is_empty() || levels.len() as u128 != own_channels as u128 * u128::from(width) * u128::from(height) {
            return Err(Error::Invalid(format!("{} bytes are no RGB image of {width}x{height}", levels.len())));
        }
        let [channels, rows, columns] = self.shape();
        let fits = [height as usize, width as usize, self.shorter_side()] == [rows, columns, rows.min(columns)];
        let centre = (!fits).then(|| self.centre(photo)).transpose()?;
        let levels = centre.as_deref().unwrap_or(levels);
        let mut values = heap::with_capacity(channels * rows * columns)?;
        let kept = Photo { levels, width: columns as u32, height: rows as u32, ..photo };
        kept.append_planes(&self.mean()[..channels], &self.std()[..channels], &mut values);
        Ok(values)
    }

    /// Scales only the part that is kept, so that a long, thin photo takes no more memory than any other.
    fn centre(&self, photo: Photo<'_>) -> Result<Vec<u8>> {
        let Photo { width, height, channels, .. } = photo;
        let [_, rows, columns] = self.shape();
        let axes = [(f64::from(width), columns as f64), (f64::from(height), rows as f64)];
        // The axis on which the photo is tightest decides the scale.
        let (tight, tight_kept) = if axes[0].0 * axes[1].1 <= axes[1].0 * axes[0].1 { axes[0] } else { axes[1] };
        let tight_scaled = tight_kept * self.shorter_side() as f64 / rows.min(columns) as f64;
        let [(left, kept_width), (top, kept_height)] = axes.map(|(length, kept)| {
            let scaled = (tight_scaled * length / tight).floor().max(kept);
            let start = ((scaled - kept) / 2.0).round_ties_even() * length / scaled;
            // Rounding must not push the end past the edge.
            (start, (kept * length / scaled).min((length - start) * (1.0 - f64::EPSILON)))
        });
        let mut centre = heap::filled(0, rows * columns * channels)?;
        // The resizer goes along one axis and then along the other, with an image between.
        let (across, down) = (kept_width as usize + columns, kept_height as usize + rows);
        let _scratch = heap::promise((across * rows).max(down * columns) * channels + (across + down) * WEIGHT_BYTES)?;
        let part = [left, top, kept_width, kept_height];
        let resized = photo.scale(part, self.is_bicubic(), [columns as u32, rows as u32], &mut centre);
        resized.map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(centre)
    }
}
