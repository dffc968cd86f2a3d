//! Transforms of an image's data type, axes and range.

use mxrs_autograd::{DType, NDArray, Result, Shape};
use mxrs_base::number::{Number, typed, with_stored};
use mxrs_base::{bail, ensure};
use mxrs_storage::View;

use super::{Transform, named};
use crate::data::host;
use mxrs_cpu::image::Frame;

/// Converts to another data type, by default float32.
#[derive(Clone, Copy, Debug)]
pub struct Cast(DType);

impl Cast {
    /// A float is cut towards zero to become an integer.
    pub fn new(dtype: DType) -> Self {
        Self(dtype)
    }
}

impl Default for Cast {
    fn default() -> Self {
        Self(DType::F32)
    }
}

impl Transform for Cast {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("Cast", x, || host::cast(x, self.0))
    }
}

/// Moves the channels of an image, or of a batch, before its height and width, and divides by 255 into float32.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToTensor;

impl Transform for ToTensor {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("ToTensor", x, || {
            let frame = Frame::of(x.shape())?;
            host::read(x, |view| with_stored!(view.dtype(), T => to_tensor::<T>(view, frame)))
        })
    }
}

fn to_tensor<T: Number>(view: View<'_>, frame: Frame) -> Result<NDArray> {
    let shape: Shape = frame.batch.into_iter().chain([frame.channels, frame.height, frame.width]).collect();
    let (images, scaled) = (typed::<T>(view.bytes()), |value: T| value.as_f64() as f32 / 255.0);
    host::make(shape, |tensors: &mut [f32]| {
        // Without a stride the loop is vectorised.
        if frame.channels == 1 {
            return tensors.iter_mut().zip(images).for_each(|(out, &value)| *out = scaled(value));
        }
        for (tensor, image) in tensors.chunks_mut(frame.values()).zip(images.chunks(frame.values())) {
            for (channel, plane) in tensor.chunks_mut(frame.height * frame.width).enumerate() {
                let pixels = image.chunks_exact(frame.channels);
                plane.iter_mut().zip(pixels).for_each(|(out, pixel)| *out = scaled(pixel[channel]));
            }
        }
    })
}

/// Subtracts a mean from each channel and divides by a deviation. It takes floats, with the channels first.
#[derive(Clone, Debug)]
pub struct Normalize {
    mean: Vec<f32>,
    std: Vec<f32>,
}

impl Normalize {
    /// Each has one value for all channels, or one for each.
    pub fn new(mean: impl Into<Vec<f32>>, std: impl Into<Vec<f32>>) -> Self {
        Self { mean: mean.into(), std: std.into() }
    }

    fn normalized<T: Number>(&self, view: View<'_>, channels: usize, plane: usize) -> Result<NDArray> {
        let values = view.values::<T>()?;
        host::make(view.shape(), |out: &mut [T]| {
            for (number, (out, values)) in out.chunks_mut(plane).zip(values.chunks(plane)).enumerate() {
                let [mean, std] = [&self.mean, &self.std].map(|each| each[number % channels % each.len()]);
                let normalized = |value: T| match T::DTYPE {
                    DType::F64 => T::from_f64((value.as_f64() - f64::from(mean)) / f64::from(std)),
                    _ => ((value.convert::<f32>() - mean) / std).convert(),
                };
                out.iter_mut().zip(values).for_each(|(out, &value)| *out = normalized(value));
            }
        })
    }
}

impl Default for Normalize {
    fn default() -> Self {
        Self::new([0.0], [1.0])
    }
}

impl Transform for Normalize {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("Normalize", x, || {
            let ([channels, height, width] | [_, channels, height, width]) = x.shape()[..] else {
                bail!("an image must have the axes channel, height and width");
            };
            ensure!(x.dtype().is_float(), "it takes floats with the channels first; put ToTensor before it");
            for (name, each) in [("mean", &self.mean), ("std", &self.std)] {
                ensure!([1, channels].contains(&each.len()), "{name} {each:?} does not fit {channels} channels");
                ensure!(each.iter().all(|value| value.is_finite()), "{name} {each:?} must be finite");
            }
            ensure!(!self.std.contains(&0.0), "std {:?} must not be zero", self.std);
            host::read(x, |view| {
                ensure!(view.dtype().is_float(), "{} is not supported here; cast it to float32", view.dtype());
                mxrs_base::with_stored_float!(view.dtype(), T => self.normalized::<T>(view, channels, height * width))
            })
        })
    }
}
