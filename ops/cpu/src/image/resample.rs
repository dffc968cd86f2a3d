//! Cuts a window out of an image and scales it, with the sample positions and weights that OpenCV uses.

use std::f64::consts::PI;

use mxrs_base::Result;
use mxrs_base::number::typed_mut;
use mxrs_storage::{View, heap};

use super::frame::{Frame, Level, Window, with_level};

/// How a scaled image's pixels are computed. Only `Area` smooths an image that it shrinks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// From one pixel. MXNet's 0.
    Nearest,
    /// From 2x2 pixels. MXNet's 1.
    #[default]
    Bilinear,
    /// From 4x4 pixels. MXNet's 2.
    Bicubic,
    /// The mean of the area that a pixel covers. MXNet's 3.
    Area,
    /// From 8x8 pixels. MXNet's 4.
    Lanczos,
}

impl Interpolation {
    /// By OpenCV's number. 9 picks by whether the image shrinks, and 10 at random.
    pub fn from_code(code: usize, shrinks: bool) -> Result<Self> {
        Ok(match code {
            0..=4 => [Self::Nearest, Self::Bilinear, Self::Bicubic, Self::Area, Self::Lanczos][code],
            9 if shrinks => Self::Area,
            9 => Self::Bicubic,
            10 => return Self::from_code(mxrs_base::random::up_to(4), shrinks),
            _ => mxrs_base::bail!("{code} is no method of interpolation"),
        })
    }
}

/// For each pixel along an axis, `count` source pixels and their weights.
struct Taps {
    count: usize,
    taps: Vec<(usize, f32)>,
}

impl Taps {
    /// `shrinks` says that neither axis grows.
    fn new(from: usize, to: usize, interpolation: Interpolation, shrinks: bool) -> Result<Self> {
        let inverse = to as f64 / from as f64;
        let scale = 1.0 / inverse;
        let count = match interpolation {
            Interpolation::Nearest => 1,
            Interpolation::Area if shrinks => scale.ceil() as usize + 1,
            Interpolation::Bilinear | Interpolation::Area => 2,
            Interpolation::Bicubic => 4,
            Interpolation::Lanczos => 8,
        };
        let mut taps = heap::with_capacity(to * count)?;
        for pixel in (0..to).map(|pixel| pixel as f64) {
            let (start, centre) = (pixel * scale, (pixel + 0.5) * scale - 0.5);
            let first = match interpolation {
                Interpolation::Nearest | Interpolation::Area => start.floor(),
                _ => centre.floor() + 1.0 - (count / 2) as f64,
            };
            let weight = |source: f64| match interpolation {
                Interpolation::Nearest => 1.0,
                Interpolation::Area if shrinks => ((start + scale).min(source + 1.0) - start.max(source)).max(0.0),
                Interpolation::Area => {
                    // In float32, since OpenCV's rounding chooses the pixel where two edges coincide.
                    let overhang = f64::from(((pixel + 1.0 - (first + 1.0) * inverse) as f32).max(0.0).fract());
                    if source == first { 1.0 - overhang } else { overhang }
                }
                Interpolation::Bilinear => 1.0 - (source - centre).abs(),
                Interpolation::Bicubic => cubic((source - centre).abs()),
                Interpolation::Lanczos => sinc(source - centre) * sinc((source - centre) / 4.0),
            };
            let sources = (0..count).map(|tap| first + tap as f64);
            let total: f64 = sources.clone().map(weight).sum();
            // Beyond the edge, the edge repeats.
            taps.extend(sources.map(|source| ((source as usize).min(from - 1), (weight(source) / total) as f32)));
        }
        Ok(Self { count, taps })
    }

    fn pixels(&self) -> impl Iterator<Item = &[(usize, f32)]> {
        self.taps.chunks_exact(self.count)
    }
}

/// Keys's kernel.
fn cubic(distance: f64) -> f64 {
    const SHARPNESS: f64 = -0.75;
    match distance {
        ..=1.0 => ((SHARPNESS + 2.0) * distance - (SHARPNESS + 3.0)) * distance * distance + 1.0,
        _ => SHARPNESS * (distance - 1.0) * (distance - 2.0).powi(2),
    }
}

fn sinc(x: f64) -> f64 {
    if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) }
}

/// Fills `out` with the window, which must lie inside the images, at the size of `to`.
pub fn resample(images: View<'_>, window: Window, to: Frame, how: Interpolation, out: &mut [u8]) -> Result<()> {
    let from = Frame::of(images.shape())?;
    if [to.width, to.height] != [window.width, window.height] {
        return with_level!(images.dtype(), T => scale::<T>(images, from, window, to, how, typed_mut(out)));
    }
    let bytes = images.dtype().size();
    let images = images.bytes().chunks(from.values() * bytes);
    let rows = images.flat_map(|image| image.chunks(from.row() * bytes).skip(window.top).take(window.height));
    for (out, row) in out.chunks_mut(to.row() * bytes).zip(rows) {
        out.copy_from_slice(&row[window.left * from.channels * bytes..][..out.len()]);
    }
    Ok(())
}

fn scale<T: Level>(
    view: View<'_>,
    from: Frame,
    window: Window,
    to: Frame,
    how: Interpolation,
    out: &mut [T],
) -> Result<()> {
    let (images, channels) = (view.values::<T>()?, from.channels);
    let shrinks = to.width <= window.width && to.height <= window.height;
    let across = Taps::new(window.width, to.width, how, shrinks)?;
    let down = Taps::new(window.height, to.height, how, shrinks)?;
    let mut blend = heap::filled(0f32, window.width * channels)?;
    for (out, image) in out.chunks_mut(to.values()).zip(images.chunks(from.values())) {
        for (out, rows) in out.chunks_mut(to.row()).zip(down.pixels()) {
            blend.fill(0.0);
            for &(row, weight) in rows.iter().filter(|(_, weight)| *weight != 0.0) {
                let row = &image[(window.top + row) * from.row() + window.left * channels..];
                blend.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value.level());
            }
            for (pixel, columns) in out.chunks_exact_mut(channels).zip(across.pixels()) {
                for (channel, out) in pixel.iter_mut().enumerate() {
                    let shares = columns.iter().map(|(column, weight)| weight * blend[column * channels + channel]);
                    *out = T::rounded(shares.sum());
                }
            }
        }
    }
    Ok(())
}
