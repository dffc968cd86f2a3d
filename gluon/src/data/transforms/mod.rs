//! Gluon's image transforms, for [`transform_first`](super::Dataset::transform_first).
//!
//! Images have the axes height, width and channel until [`ToTensor`], and channel, height and width after it. Sizes are
//! one number or `(width, height)`. The transforms compute on the calling thread, give arrays on `cpu(0)`, and are not
//! recorded or hybridized. The random ones draw from [`random`], as one's own should. Settings that make no sense are
//! errors when a transform is applied.

mod color;
mod convert;
mod crop;
mod mirror;
mod resample;
mod resize;
mod rotate;
mod warp;

use std::sync::Arc;

pub use color::{RandomBrightness, RandomColorJitter, RandomContrast, RandomHue, RandomLighting, RandomSaturation};
pub use convert::{Cast, Normalize, ToTensor};
pub use crop::{CenterCrop, CropResize, RandomCrop, RandomResizedCrop};
pub use mirror::{RandomFlipLeftRight, RandomFlipTopBottom};
use mxrs_autograd::{NDArray, Result, random};
use mxrs_base::ensure;
pub use mxrs_cpu::image::{ColorChange, Interpolation};
pub use resize::{Resize, Size};
pub use rotate::{RandomRotation, Rotate};
pub use warp::WarpAffine;

/// Makes one array from another. A closure is one too, if it states its argument's type: `|x: &NDArray| x / 255.0`.
pub trait Transform: Send + Sync + 'static {
    /// The transformed array. `x` stays as it is.
    fn apply(&self, x: &NDArray) -> Result<NDArray>;
}

impl<F: Fn(&NDArray) -> Result<NDArray> + Send + Sync + 'static> Transform for F {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        self(x)
    }
}

/// Transforms, one after another.
#[derive(Clone, Default)]
#[must_use]
pub struct Compose(Vec<Arc<dyn Transform>>);

impl Compose {
    /// With none yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a transform at the end.
    #[expect(clippy::should_implement_trait, reason = "it reads as `Sequential::add` does")]
    pub fn add(mut self, transform: impl Transform) -> Self {
        self.0.push(Arc::new(transform));
        self
    }
}

impl Transform for Compose {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        self.0.iter().try_fold(x.clone(), |x, transform| transform.apply(&x))
    }
}

/// Applies a transform to some samples, and leaves the others as they are.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomApply<T> {
    transform: T,
    p: f64,
}

impl<T: Transform> RandomApply<T> {
    /// To half of them.
    pub fn new(transform: T) -> Self {
        Self { transform, p: 0.5 }
    }

    /// The probability that it is applied.
    pub fn p(self, p: f64) -> Self {
        Self { p, ..self }
    }
}

impl<T: Transform> Transform for RandomApply<T> {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        if happens(self.p)? { self.transform.apply(x) } else { Ok(x.clone()) }
    }
}

fn happens(probability: f64) -> Result<bool> {
    ensure!((0.0..=1.0).contains(&probability), "a transform's probability must be from 0 to 1, not {probability}");
    Ok(random::uniform(0.0, 1.0) < probability)
}

/// Runs a transform, and puts its name and its input in its errors.
fn named(name: &str, x: &NDArray, body: impl FnOnce() -> Result<NDArray>) -> Result<NDArray> {
    body().map_err(|error| error.in_operator(name, &[x.spec()]))
}
