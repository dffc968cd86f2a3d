//! Transforms that keep a part of an image. They take any data type, but scale only uint8 and float32.

use mxrs_autograd::{DType, NDArray, Result, random};
use mxrs_base::ensure;
use mxrs_base::number::{Number, typed, with_stored};

use super::resample::resample;
use super::resize::{Size, interpolation};
use super::{Transform, named};
use crate::data::host;
use mxrs_cpu::image::Interpolation;
use mxrs_cpu::image::{Frame, Window};

/// How often [`RandomResizedCrop`] draws a window before it takes the centre.
const ATTEMPTS: usize = 10;

/// The wanted size, or the largest of its shape that fits the image.
fn fitted(frame: Frame, size: Size) -> [usize; 2] {
    let [mut width, mut height] = size.sides.map(|side| side as f64);
    let (most_width, most_height) = (frame.width as f64, frame.height as f64);
    if most_height < height {
        (width, height) = (width * most_height / height, most_height);
    }
    if most_width < width {
        (width, height) = (most_width, height * most_width / width);
    }
    [width, height].map(|side| (side as usize).max(1))
}

/// A window of this size. `margin` chooses what lies before it, out of the pixels that an axis has to spare.
fn placed(frame: Frame, [width, height]: [usize; 2], margin: fn(usize) -> usize) -> Window {
    Window { left: margin(frame.width - width), top: margin(frame.height - height), width, height }
}

fn centred(frame: Frame, size: Size) -> Window {
    placed(frame, fitted(frame, size), |spare| spare / 2)
}

/// Keeps the centre. An image that is too small is cut to the right shape and then enlarged.
#[derive(Clone, Debug)]
#[must_use]
pub struct CenterCrop {
    size: Size,
    interpolation: Interpolation,
}

impl CenterCrop {
    /// Of this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into(), interpolation: Interpolation::default() }
    }

    interpolation!();
}

impl Transform for CenterCrop {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("CenterCrop", x, || {
            resample(x, centred(Frame::of(x.shape())?, self.size), self.size.sides, self.interpolation)
        })
    }
}

/// Keeps a fixed window of an image or a batch, and may scale it.
#[derive(Clone, Debug)]
#[must_use]
pub struct CropResize {
    window: Window,
    size: Size,
    interpolation: Interpolation,
}

impl CropResize {
    /// `x` and `y` are the window's left and top.
    pub fn new(x: usize, y: usize, width: usize, height: usize) -> Self {
        let window = Window { left: x, top: y, width, height };
        Self { window, size: (width, height).into(), interpolation: Interpolation::default() }
    }

    /// Scales the window to this size.
    pub fn size(self, size: impl Into<Size>) -> Self {
        Self { size: size.into(), ..self }
    }

    interpolation!();
}

impl Transform for CropResize {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("CropResize", x, || {
            let (frame, Window { left, top, width, height }) = (Frame::of(x.shape())?, self.window);
            let fits = |start: usize, len: usize, side: usize| len > 0 && start.saturating_add(len) <= side;
            ensure!(
                fits(left, width, frame.width) && fits(top, height, frame.height),
                "the image has no window of {width}x{height} at x {left} and y {top}"
            );
            resample(x, self.window, self.size.sides, self.interpolation)
        })
    }
}

/// Keeps a window of a random area, shape and place, and scales it.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomResizedCrop {
    size: Size,
    scale: (f64, f64),
    ratio: (f64, f64),
    interpolation: Interpolation,
}

impl RandomResizedCrop {
    /// To this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self {
            size: size.into(),
            scale: (0.08, 1.0),
            ratio: (0.75, 4.0 / 3.0),
            interpolation: Interpolation::default(),
        }
    }

    /// The window's share of the image's area. The default is from 0.08 to 1.
    pub fn scale(self, least: f64, most: f64) -> Self {
        Self { scale: (least, most), ..self }
    }

    /// The window's width over its height. The default is from 3/4 to 4/3.
    pub fn ratio(self, least: f64, most: f64) -> Self {
        Self { ratio: (least, most), ..self }
    }

    interpolation!();

    fn attempt(&self, frame: Frame) -> Option<Window> {
        let area = random::uniform(self.scale.0, self.scale.1) * (frame.width * frame.height) as f64;
        let ratio = random::uniform(self.ratio.0.ln(), self.ratio.1.ln()).exp();
        let [width, height] = [area * ratio, area / ratio].map(|square| square.sqrt().round_ties_even() as usize);
        let fits = (1..=frame.width).contains(&width) && (1..=frame.height).contains(&height);
        fits.then(|| placed(frame, [width, height], random::up_to))
    }
}

impl Transform for RandomResizedCrop {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("RandomResizedCrop", x, || {
            for (name, (least, most)) in [("scale", self.scale), ("ratio", self.ratio)] {
                let is_range = 0.0 < least && least <= most && most.is_finite();
                ensure!(is_range, "the {name} must be a range of positive numbers, not from {least} to {most}");
            }
            let frame = Frame::of_one(x.shape())?;
            let window = (0..ATTEMPTS).find_map(|_| self.attempt(frame)).unwrap_or_else(|| centred(frame, self.size));
            resample(x, window, self.size.sides, self.interpolation)
        })
    }
}

/// Pads an image, and keeps a window at a random place. Where the image is too small, a smaller one is enlarged.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomCrop {
    size: Size,
    pad: usize,
    pad_value: f64,
    interpolation: Interpolation,
}

impl RandomCrop {
    /// Of this size, with no padding.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into(), pad: 0, pad_value: 0.0, interpolation: Interpolation::default() }
    }

    /// The pixels that are first added on each side.
    pub fn pad(self, pad: usize) -> Self {
        Self { pad, ..self }
    }

    /// Their value, by default zero.
    pub fn pad_value(self, pad_value: f64) -> Self {
        Self { pad_value, ..self }
    }

    interpolation!();

    fn padded<T: Number>(&self, (image, dtype): (&[T], DType), from: Frame) -> Result<NDArray> {
        let both = self.pad.saturating_mul(2);
        let to = from.resized(from.width.saturating_add(both), from.height.saturating_add(both))?;
        host::make_stored(to.shape(), dtype, |out: &mut [T]| {
            out.fill(if dtype == DType::Bool {
                T::from_bool(self.pad_value.is_true())
            } else {
                self.pad_value.convert()
            });
            for (out, row) in out.chunks_mut(to.row()).skip(self.pad).zip(image.chunks(from.row())) {
                out[self.pad * from.channels..][..row.len()].copy_from_slice(row);
            }
        })
    }
}

impl Transform for RandomCrop {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("RandomCrop", x, || {
            let frame = Frame::of_one(x.shape())?;
            let padded = match self.pad {
                0 => x.clone(),
                _ => host::read(
                    x,
                    |view| with_stored!(view.dtype(), T => self.padded::<T>((typed(view.bytes()), view.dtype()), frame)),
                )?,
            };
            let frame = Frame::of(padded.shape())?;
            let window = placed(frame, fitted(frame, self.size), random::up_to);
            resample(&padded, window, self.size.sides, self.interpolation)
        })
    }
}
