//! Random changes of colour. They take a uint8 or float32 image with values up to 255, and one or three channels.

use mxrs_autograd::{NDArray, Result, random};
use mxrs_base::ensure;
use mxrs_storage::View;

use super::image::{Frame, Level, with_level};
use super::{Transform, named};
use crate::data::host;

/// The shares of red, green and blue in brightness, by ITU-R BT.601.
const BRIGHTNESS: [f32; 3] = [0.299, 0.587, 0.114];
/// The principal components of ImageNet's colours, each with its eigenvalue, as AlexNet used them.
const COMPONENTS: [(f32, [f32; 3]); 3] =
    [(55.46, [-0.5675, -0.5808, -0.5836]), (4.794, [0.7192, -0.0045, -0.6948]), (1.148, [0.4009, -0.8140, 0.4203])];

/// A change of colour by a given amount. The random changes draw one of these.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum ColorChange {
    /// By this factor.
    Brightness(f32),
    /// By this factor.
    Contrast(f32),
    /// By this factor.
    Saturation(f32),
    /// In whole turns.
    Hue(f32),
    /// Adds to the lightness and to the saturation of the HLS model, which here both go up to 255.
    Hls {
        /// What the lightness gains.
        lightness: f32,
        /// What the saturation gains.
        saturation: f32,
    },
    /// Along each principal component of ImageNet's colours.
    Lighting([f32; 3]),
}

impl Transform for ColorChange {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("ColorChange", x, || changed(x, &[*self]))
    }
}

impl ColorChange {
    fn make<T: Level>(self, image: &mut [T], channels: usize) {
        match self {
            Self::Brightness(factor) => image.iter_mut().for_each(|value| *value = T::cut(value.level() * factor)),
            Self::Contrast(factor) => {
                let total: f64 = match channels {
                    1 => image.iter().map(|value| value.as_f64()).sum(),
                    _ => image.as_chunks().0.iter().map(|pixel| f64::from(grey(pixel.map(T::level)))).sum(),
                };
                let base = (1.0 - factor) * (total / (image.len() / channels) as f64) as f32;
                image.iter_mut().for_each(|value| *value = T::cut(value.level() * factor + base));
            }
            Self::Hls { lightness, .. } if channels == 1 => {
                image.iter_mut().for_each(|value| *value = T::cut((value.level() + lightness).clamp(0.0, 255.0)));
            }
            _ if channels == 1 => {}
            Self::Hls { lightness, saturation } => each_pixel(image, |rgb| with_hls_added(rgb, lightness, saturation)),
            Self::Saturation(factor) => each_pixel(image, |rgb| {
                let base = (1.0 - factor) * grey(rgb);
                rgb.map(|level| level * factor + base)
            }),
            Self::Hue(turns) => each_pixel(image, |rgb| with_hue_turned(rgb, turns)),
            Self::Lighting(amounts) => {
                let along =
                    |channel: usize| COMPONENTS.iter().zip(amounts).map(move |((size, v), a)| size * v[channel] * a);
                let shift: [f32; 3] = std::array::from_fn(|channel| along(channel).sum());
                each_pixel(image, |rgb| std::array::from_fn(|channel| rgb[channel] + shift[channel]));
            }
        }
    }
}

fn each_pixel<T: Level>(image: &mut [T], change: impl Fn([f32; 3]) -> [f32; 3]) {
    image.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = change(pixel.map(T::level)).map(T::cut));
}

fn grey(rgb: [f32; 3]) -> f32 {
    rgb.iter().zip(BRIGHTNESS).map(|(level, share)| level * share).sum()
}

/// Lightness and saturation depend only on the highest and the lowest channel, so those two levels stay.
fn with_hue_turned(rgb @ [red, green, blue]: [f32; 3], turns: f32) -> [f32; 3] {
    let high = red.max(green).max(blue);
    let spread = high - red.min(green).min(blue);
    if spread == 0.0 {
        return rgb;
    }
    let sixths = match high {
        _ if high == red => (green - blue) / spread,
        _ if high == green => 2.0 + (blue - red) / spread,
        _ => 4.0 + (red - green) / spread,
    };
    [5.0, 3.0, 1.0].map(|offset| {
        let phase = (offset + sixths + 6.0 * turns).rem_euclid(6.0);
        high - spread * phase.min(4.0 - phase).clamp(0.0, 1.0)
    })
}

/// The hue stays if each channel keeps its place between the highest and the lowest. A grey's hue is red.
fn with_hls_added(rgb @ [red, green, blue]: [f32; 3], lightness: f32, saturation: f32) -> [f32; 3] {
    let (high, low) = (red.max(green).max(blue), red.min(green).min(blue));
    let (middle, spread) = ((high + low) / 2.0, high - low);
    let widest = |middle: f32| 2.0 * middle.min(255.0 - middle);
    let (places, share) = match spread > 0.0 {
        true => (rgb.map(|level| (level - middle) / spread), spread / widest(middle)),
        false => ([0.5, -0.5, -0.5], 0.0),
    };
    let middle = (middle + lightness).clamp(0.0, 255.0);
    let spread = (share + saturation / 255.0).clamp(0.0, 1.0) * widest(middle);
    places.map(|place| middle + place * spread)
}

fn changed(x: &NDArray, changes: &[ColorChange]) -> Result<NDArray> {
    fn copy_and_change<T: Level>(view: View<'_>, channels: usize, changes: &[ColorChange]) -> Result<NDArray> {
        let values = view.values::<T>()?;
        host::make(view.shape(), |image: &mut [T]| {
            image.copy_from_slice(values);
            changes.iter().for_each(|change| change.make(image, channels));
        })
    }
    let channels = Frame::of_one(x)?.channels;
    ensure!(matches!(channels, 1 | 3), "the last axis must be 1 or 3 channels; put it before ToTensor");
    host::read(x, |view| with_level!(view.dtype(), T => copy_and_change::<T>(view, channels, changes)))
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
