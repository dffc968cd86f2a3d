//! Any affine map of an image with its channels last.

use mxrs_autograd::{NDArray, Result};
use mxrs_base::ensure;
use mxrs_storage::View;

use super::{Transform, named};
use crate::data::host;
use mxrs_cpu::image::{Frame, Level, with_level};

/// Turns, shears, scales and moves a uint8 or float32 image with its channels last, and interpolates linearly.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct WarpAffine {
    matrix: [[f64; 3]; 2],
    size: (usize, usize),
    fill_value: f32,
}

impl WarpAffine {
    /// The pixel at `(x, y)` goes to `matrix` times `(x, y, 1)`, in an image of `(width, height)`.
    pub fn new(matrix: [[f64; 3]; 2], size: (usize, usize)) -> Self {
        Self { matrix, size, fill_value: 0.0 }
    }

    /// What lies round the image, by default zero.
    pub fn fill_value(self, fill_value: f32) -> Self {
        Self { fill_value, ..self }
    }

    fn inverse(&self) -> Result<[[f64; 3]; 2]> {
        let [[a, b, across], [c, d, down]] = self.matrix;
        let inverse = [[d, -b], [-c, a]].map(|row| row.map(|factor| factor / (a * d - b * c)));
        let inverse = inverse.map(|[of_x, of_y]| [of_x, of_y, -of_x * across - of_y * down]);
        ensure!(inverse.as_flattened().iter().all(|it| it.is_finite()), "its matrix {:?} has no inverse", self.matrix);
        Ok(inverse)
    }

    fn warp<T: Level>(&self, view: View<'_>, from: Frame) -> Result<NDArray> {
        let (image, to, inverse) = (view.values::<T>()?, from.resized(self.size.0, self.size.1)?, self.inverse()?);
        host::make(to.shape(), |out: &mut [T]| {
            let mut sums = vec![0.0; to.channels];
            for (at, pixel) in out.chunks_mut(to.channels).enumerate() {
                let [x, y] = inverse.map(|[a, b, c]| a * (at % to.width) as f64 + b * (at / to.width) as f64 + c);
                sums.fill(self.fill_value);
                for (row, row_weight) in neighbours(y, from.height) {
                    for (column, column_weight) in neighbours(x, from.width) {
                        for (sum, value) in sums.iter_mut().zip(&image[row * from.row() + column * from.channels..]) {
                            *sum += row_weight * column_weight * (value.level() - self.fill_value);
                        }
                    }
                }
                pixel.iter_mut().zip(&sums).for_each(|(value, &sum)| *value = T::rounded(sum));
            }
        })
    }
}

impl Transform for WarpAffine {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("WarpAffine", x, || {
            let frame = Frame::of_one(x.shape())?;
            host::read(x, |view| with_level!(view.dtype(), T => self.warp::<T>(view, frame)))
        })
    }
}

/// Those of the two pixels round a position that are inside the image, with their weights.
pub(super) fn neighbours(position: f64, side: usize) -> impl Iterator<Item = (usize, f32)> {
    let inside =
        [position.floor(), position.floor() + 1.0].into_iter().filter(move |at| (0.0..side as f64).contains(at));
    inside.map(move |at| (at as usize, 1.0 - (at - position).abs() as f32))
}
