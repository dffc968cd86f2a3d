//! Changes of colour, for images with values up to 255.

use mxrs_base::number::typed_mut;
use mxrs_base::{Result, ensure};
use mxrs_storage::View;

use super::frame::{Frame, Level, with_level};

/// The shares of red, green and blue in brightness, by ITU-R BT.601.
const BRIGHTNESS: [f32; 3] = [0.299, 0.587, 0.114];
/// The principal components of ImageNet's colours, each with its eigenvalue, as AlexNet used them.
const COMPONENTS: [(f32, [f32; 3]); 3] =
    [(55.46, [-0.5675, -0.5808, -0.5836]), (4.794, [0.7192, -0.0045, -0.6948]), (1.148, [0.4009, -0.8140, 0.4203])];

/// A change of colour by a given amount. The random changes draw one of these.
#[derive(Clone, Copy, Debug, PartialEq)]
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

/// Fills `out` with the image after each of the changes in turn. It has one or three channels.
pub fn recolor(image: View<'_>, changes: &[ColorChange], out: &mut [u8]) -> Result<()> {
    let channels = Frame::of(image.shape())?.channels;
    ensure!(matches!(channels, 1 | 3), "the last axis must be 1 or 3 channels; put it before ToTensor");
    out.copy_from_slice(image.bytes());
    with_level!(image.dtype(), T => changes.iter().for_each(|change| change.make::<T>(typed_mut(out), channels)));
    Ok(())
}
