//! Random changes of colour. They take a uint8 or float32 image with values up to 255, and one or three channels.

use mxrs_autograd::{NDArray, Result, random};
use mxrs_base::ensure;
use mxrs_cpu::image::{ColorChange, Frame, recolor};

use super::{Transform, named};
use crate::data::host;

impl Transform for ColorChange {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("ColorChange", x, || changed(x, &[*self]))
    }
}

fn changed(x: &NDArray, changes: &[ColorChange]) -> Result<NDArray> {
    Frame::of_one(x.shape())?;
    host::read(x, |view| host::make_raw(view.spec().clone(), |mut out| recolor(view, changes, out.bytes())))
}

fn checked(amount: f64) -> Result<f64> {
    ensure!(amount >= 0.0 && amount.is_finite(), "an amount must be a number from zero up, not {amount}");
    Ok(amount)
}

fn factor(amount: f64) -> Result<f32> {
    Ok(random::uniform((1.0 - checked(amount)?).max(0.0), 1.0 + amount) as f32)
}

fn turns(amount: f64) -> Result<f32> {
    Ok(random::uniform(-checked(amount)?, amount) as f32)
}

fn lighting(deviation: f64) -> Result<[f32; 3]> {
    checked(deviation).map(|deviation| std::array::from_fn(|_| random::normal(0.0, deviation) as f32))
}

macro_rules! single_changes {
    ($($(#[$doc:meta])* $name:ident: $change:ident by $draw:ident;)+) => {$(
        $(#[$doc])*
        ///
        /// It takes a uint8 or float32 image with its channels last and values up to 255.
        #[derive(Clone, Copy, Debug)]
        pub struct $name(f64);

        impl $name {
            /// With this amount, which is not negative.
            pub fn new(amount: f64) -> Self {
                Self(amount)
            }
        }

        impl Transform for $name {
            fn apply(&self, x: &NDArray) -> Result<NDArray> {
                named(stringify!($name), x, || changed(x, &[ColorChange::$change($draw(self.0)?)]))
            }
        }
    )+};
}

single_changes! {
    /// Multiplies an image by a factor from `max(0, 1 - amount)` to `1 + amount`.
    RandomBrightness: Brightness by factor;
    /// Multiplies the distance from the image's mean grey by a factor from `max(0, 1 - amount)` to `1 + amount`.
    RandomContrast: Contrast by factor;
    /// Multiplies each pixel's distance from its own grey by a factor from `max(0, 1 - amount)` to `1 + amount`.
    RandomSaturation: Saturation by factor;
    /// Turns the hue by up to `amount` of a whole turn, either way.
    RandomHue: Hue by turns;
    /// Adds AlexNet's noise along the principal components of colour, with a deviation of `amount`.
    RandomLighting: Lighting by lighting;
}

/// Changes brightness, contrast, saturation and hue in a random order. Each amount is zero unless it is set.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct RandomColorJitter {
    brightness: f64,
    contrast: f64,
    saturation: f64,
    hue: f64,
}

impl RandomColorJitter {
    /// Changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// As for [`RandomBrightness`].
    pub fn brightness(self, brightness: f64) -> Self {
        Self { brightness, ..self }
    }

    /// As for [`RandomContrast`].
    pub fn contrast(self, contrast: f64) -> Self {
        Self { contrast, ..self }
    }

    /// As for [`RandomSaturation`].
    pub fn saturation(self, saturation: f64) -> Self {
        Self { saturation, ..self }
    }

    /// As for [`RandomHue`].
    pub fn hue(self, hue: f64) -> Self {
        Self { hue, ..self }
    }
}

impl Transform for RandomColorJitter {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("RandomColorJitter", x, || {
            let all = [
                (self.brightness, ColorChange::Brightness(factor(self.brightness)?)),
                (self.contrast, ColorChange::Contrast(factor(self.contrast)?)),
                (self.saturation, ColorChange::Saturation(factor(self.saturation)?)),
                (self.hue, ColorChange::Hue(turns(self.hue)?)),
            ];
            let mut changes: Vec<_> =
                all.iter().filter(|(amount, _)| *amount > 0.0).map(|(_, change)| *change).collect();
            random::shuffle(&mut changes);
            changed(x, &changes)
        })
    }
}

#[test]
fn each_change_gives_what_mxnet_gives() -> Result<()> {
    let answers = mxrs_autograd::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/data/answers.params"))?;
    let answer = |name: &str| &answers.iter().find(|(found, _)| found == name).unwrap().1;
    let levels = |array: &NDArray| host::cast(array, mxrs_autograd::DType::F32)?.to_vec::<f32>();
    let changes = [
        ("brightness", ColorChange::Brightness(1.3)),
        ("contrast", ColorChange::Contrast(1.4)),
        ("hue", ColorChange::Hue(0.15)),
        ("hue_back", ColorChange::Hue(-0.4)),
        ("lighting", ColorChange::Lighting([0.3, -2.0, 5.0])),
    ];
    // A byte is cut towards zero, so the last bit of a float can change it by one.
    for (input, tolerance) in [("bytes", 1.0), ("floats", 1e-3)] {
        for (name, change) in changes {
            let (ours, theirs) = (changed(answer(input), &[change])?, answer(&format!("{name}:{input}")));
            assert_eq!(ours.spec(), theirs.spec());
            assert!(levels(&ours)?.iter().zip(levels(theirs)?).all(|(a, b)| (a - b).abs() <= tolerance), "{name}");
        }
    }
    // MXNet takes only the blue share for a pixel's grey, and gives 5 here.
    let orange = NDArray::from_slice(&[200u8, 100, 50], [1, 1, 3], Default::default())?;
    assert_eq!(changed(&orange, &[ColorChange::Saturation(0.0)])?.to_vec::<u8>()?, [124; 3]);
    Ok(())
}
