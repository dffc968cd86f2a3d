//! Rotations. As in Gluon they come after `ToTensor`: they take float32 with the channels first.

use mxrs_autograd::{DType, NDArray, Result, random};
use mxrs_base::{bail, ensure};

use super::warp::neighbours;
use super::{Transform, happens, named};
use crate::data::host;

#[derive(Clone, Copy, Debug, Default)]
struct Zoom {
    inwards: bool,
    outwards: bool,
}

impl Zoom {
    /// How far apart neighbouring pixels are in the source.
    fn step(self, width: f64, height: f64, sin: f64, cos: f64) -> f64 {
        let (sin, cos) = (sin.abs(), cos.abs());
        let growth = (cos + sin * height / width).max(cos + sin * width / height);
        match self {
            Self { outwards: true, .. } => growth,
            Self { inwards: true, .. } => 1.0 / growth,
            _ => 1.0,
        }
    }
}

macro_rules! zoom {
    () => {
        /// Whether it enlarges the image so that no corner is left empty.
        pub fn zoom_in(self, inwards: bool) -> Self {
            Self { zoom: Zoom { inwards, ..self.zoom }, ..self }
        }

        /// Whether it shrinks the image so that none of it is lost.
        pub fn zoom_out(self, outwards: bool) -> Self {
            Self { zoom: Zoom { outwards, ..self.zoom }, ..self }
        }
    };
}

/// Turns a float32 image with its channels first, or a batch of them, anticlockwise. Empty corners are zero.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Rotate {
    degrees: f64,
    zoom: Zoom,
}

impl Rotate {
    /// By this many degrees.
    pub fn new(degrees: f64) -> Self {
        Self { degrees, zoom: Zoom::default() }
    }

    zoom!();
}

impl Transform for Rotate {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("Rotate", x, || {
            ensure!(self.degrees.is_finite(), "it cannot turn by {} degrees", self.degrees);
            rotated(x, self.zoom, || self.degrees)
        })
    }
}

/// Turns each image as [`Rotate`] does, by a random angle.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RandomRotation {
    limits: (f64, f64),
    zoom: Zoom,
    probability: f64,
}

impl RandomRotation {
    /// Between these angles, in degrees.
    pub fn new(least: f64, most: f64) -> Self {
        Self { limits: (least, most), zoom: Zoom::default(), probability: 1.0 }
    }

    zoom!();

    /// The probability that it turns at all, by default 1.
    pub fn rotate_with_proba(self, probability: f64) -> Self {
        Self { probability, ..self }
    }
}

impl Transform for RandomRotation {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("RandomRotation", x, || {
            let (least, most) = self.limits;
            ensure!(least <= most && (most - least).is_finite(), "the angles from {least} to {most} are no range");
            if happens(self.probability)? {
                rotated(x, self.zoom, || random::uniform(least, most))
            } else {
                Ok(x.clone())
            }
        })
    }
}

fn rotated(x: &NDArray, zoom: Zoom, degrees: impl Fn() -> f64) -> Result<NDArray> {
    ensure!(!(zoom.inwards && zoom.outwards), "it cannot zoom both in and out");
    let (DType::F32, &([channels, height, width] | [_, channels, height, width])) = (x.dtype(), &x.shape()[..]) else {
        bail!("it takes float32 with the axes channel, height and width; put ToTensor before it");
    };
    host::read(x, |view| {
        let (images, size) = (view.values::<f32>()?, channels * height * width);
        host::make(view.shape(), |out: &mut [f32]| {
            for (out, image) in out.chunks_mut(size).zip(images.chunks(size)) {
                let (sin, cos) = degrees().to_radians().sin_cos();
                let step = zoom.step(width as f64, height as f64, sin, cos);
                turn(out, image, [width, height], step * sin, step * cos);
            }
        })
    })
}

fn turn(out: &mut [f32], image: &[f32], [width, height]: [usize; 2], sin: f64, cos: f64) {
    let (plane, [middle_x, middle_y]) = (width * height, [width, height].map(|side| (side - 1) as f64 / 2.0));
    out.fill(0.0);
    for pixel in 0..plane {
        let (x, y) = ((pixel % width) as f64 - middle_x, (pixel / width) as f64 - middle_y);
        for (row, row_weight) in neighbours(x * sin + y * cos + middle_y, height) {
            for (column, column_weight) in neighbours(x * cos - y * sin + middle_x, width) {
                for start in (0..image.len()).step_by(plane) {
                    out[start + pixel] += row_weight * column_weight * image[start + row * width + column];
                }
            }
        }
    }
}
