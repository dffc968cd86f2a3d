//! Pools regions of images into grids of bins, and takes the gradient back.

use std::ops::Range;

use mxrs_base::number::Float;
use mxrs_engine::parallel_chunks;

use crate::simd::{Simd, for_vectors};

/// The most samples along one side of a bin that a user may ask for.
pub const MOST_SAMPLES: usize = 1 << 10;

/// The pixels of one bin along one axis. A bin is the product of two of these.
pub struct Span<T> {
    pixels: Range<usize>,
    /// One for each pixel. A maximum has none.
    weights: Vec<T>,
}

impl<T: Float> Span<T> {
    /// The whole pixels that one of `bins` touches, between two pixels that belong to the region.
    pub fn covering([first, last]: [T; 2], (bin, bins): (usize, usize), len: usize) -> Self {
        let size = (last.round() - first.round() + T::one()).max(T::one()) / T::from_f64(bins as f64);
        let edge = |bin: usize| T::from_f64(bin as f64) * size;
        let pixel = |offset: T| ((first.round() + offset).as_f64() as usize).min(len);
        let start = pixel(edge(bin).floor());
        Self { pixels: start..pixel(edge(bin + 1).ceil()).max(start), weights: Vec::new() }
    }

    /// The mean of evenly spaced, interpolated samples from `start` over `size`. By default there is one for each pixel.
    pub fn sampling(start: T, size: T, samples: Option<usize>, len: usize) -> Self {
        let (start, size, last) = (start.as_f64(), size.as_f64(), len - 1);
        let count = samples.map_or(size.ceil(), |samples| samples as f64);
        let spacing = size / count;
        // A region may be far larger than the image. Its default samples are more than half a pixel apart.
        let skipped = if samples.is_some() { 0.0 } else { ((-1.0 - start) / spacing - 1.0).floor().max(0.0) };
        let indices = (0..samples.unwrap_or(2 * len + 8)).map(|index| skipped + index as f64);
        let places = indices.take_while(|&index| index < count).map(|index| start + (index + 0.5) * spacing);
        let inside =
            places.filter(|place| (-1.0..=len as f64).contains(place)).map(|place| place.clamp(0.0, last as f64));
        let taps: Vec<_> = inside
            .flat_map(|place| [(place as usize, 1.0 - place.fract()), (last.min(place as usize + 1), place.fract())])
            .collect();
        let touched = || taps.iter().map(|&(pixel, _)| pixel);
        let pixels = touched().min().unwrap_or(0)..touched().max().map_or(0, |last| last + 1);
        let mut weights = vec![T::zero(); pixels.len()];
        for &(pixel, share) in &taps {
            weights[pixel - pixels.start] = weights[pixel - pixels.start] + T::from_f64(share / count);
        }
        Self { pixels, weights }
    }

    /// The pixels with their weights, less those that lie between two samples.
    fn weighted(&self) -> impl Iterator<Item = (usize, T)> {
        let weights = self.weights.iter().copied().chain(std::iter::repeat(T::one()));
        self.pixels.clone().zip(weights).filter(|(_, weight)| !weight.is_zero())
    }
}

pub struct Region<T> {
    /// A region of no image gives zeros.
    pub image: Option<usize>,
    pub rows: Vec<Span<T>>,
    pub columns: Vec<Span<T>>,
}

impl<T> Region<T> {
    fn bins(&self) -> impl Iterator<Item = Bin<'_, T>> {
        self.rows.iter().flat_map(|rows| self.columns.iter().map(move |columns| Bin { rows, columns }))
    }
}

struct Bin<'a, T> {
    rows: &'a Span<T>,
    columns: &'a Span<T>,
}

impl<T: Float> Bin<'_, T> {
    fn is_maximum(&self) -> bool {
        self.rows.weights.is_empty()
    }

    /// Calls `visit(pixel, weight)` for each pixel that counts. Those of a maximum all have the weight one.
    fn for_pixels(&self, width: usize, mut visit: impl FnMut(usize, T)) {
        for (row, down) in self.rows.weighted() {
            self.columns.weighted().for_each(|(column, across)| visit(row * width + column, down * across));
        }
    }

    /// Calls `visit(pixel, weight)` for each pixel of `plane` that the bin's value is made of.
    fn for_sources(&self, plane: &[T], width: usize, mut visit: impl FnMut(usize, T)) {
        if !self.is_maximum() {
            return self.for_pixels(width, visit);
        }
        let mut best = None;
        self.for_pixels(width, |at, _| {
            best = best.filter(|&best: &usize| !beats(plane[at], plane[best])).or(Some(at));
        });
        best.into_iter().for_each(|at| visit(at, T::one()));
    }
}

#[inline(always)]
fn beats<T: Float>(value: T, best: T) -> bool {
    value > best || value.is_nan()
}

/// The maximum of no pixels is zero.
#[inline(always)]
fn highest<T: Float>(pixels: &[(&[T], T)], output: &mut [T]) {
    output.fill(if pixels.is_empty() { T::zero() } else { T::neg_infinity() });
    for (values, _) in pixels {
        for (best, &value) in output.iter_mut().zip(*values) {
            *best = if beats(value, *best) { value } else { *best };
        }
    }
}

#[inline(always)]
fn weighted_sum<S: Simd>(s: S, pixels: &[(&[S::T], S::T)], output: &mut [S::T]) {
    for_vectors::<S>(
        output.len(),
        #[inline(always)]
        |channel, count| {
            let mut sum = s.zero();
            for &(values, weight) in pixels {
                sum = s.mul_add(s.load(&values[channel..][..count]), s.splat(weight), sum);
            }
            s.store(sum, &mut output[channel..][..count]);
        },
    );
}

/// The regions of a batch of images.
pub struct Pooled<T> {
    pub channels: usize,
    pub height: usize,
    pub width: usize,
    pub regions: Vec<Region<T>>,
    pub bins: usize,
    /// Whether each bin of an output channel reads an input channel of its own.
    pub position_sensitive: bool,
}

impl<T: Float> Pooled<T> {
    /// The values of one region's output.
    fn per_region(&self) -> usize {
        if self.position_sensitive { self.channels } else { self.channels * self.bins }
    }

    /// Calls `visit(place in the region's output, pixel, weight)` for all that a region takes from one channel.
    fn for_sources(&self, images: &[T], region: &Region<T>, plane: usize, mut visit: impl FnMut(usize, usize, T)) {
        let (channel, pixels) = (plane % self.channels, self.height * self.width);
        let (first, skipped, count) = if self.position_sensitive {
            (channel, channel % self.bins, 1)
        } else {
            (channel * self.bins, 0, self.bins)
        };
        for (place, bin) in (first..).zip(region.bins().skip(skipped).take(count)) {
            bin.for_sources(&images[plane * pixels..], self.width, |pixel, weight| visit(place, pixel, weight));
        }
    }

    /// For channels-last images and output, where a vector holds neighbouring channels. It is not position-sensitive.
    pub(crate) fn forward_channels_last<S: Simd<T = T>>(&self, s: S, images: &[T], output: &mut [T]) {
        parallel_chunks(output, self.per_region(), |index, output| {
            let region = &self.regions[index];
            let Some(image) = region.image else { return output.fill(T::zero()) };
            let (image, mut sources) = (&images[image * self.height * self.width * self.channels..], Vec::new());
            for (bin, output) in region.bins().zip(output.chunks_mut(self.channels)) {
                sources.clear();
                bin.for_pixels(self.width, |pixel, weight| sources.push((&image[pixel * self.channels..], weight)));
                s.vectorize(
                    #[inline(always)]
                    || if bin.is_maximum() { highest(&sources, output) } else { weighted_sum(s, &sources, output) },
                );
            }
        });
    }

    /// For channels-first images and output.
    pub fn forward(&self, images: &[T], output: &mut [T]) {
        parallel_chunks(output, self.per_region(), |index, output| {
            output.fill(T::zero());
            let region = &self.regions[index];
            for plane in region.image.into_iter().flat_map(|image| image * self.channels..(image + 1) * self.channels) {
                let values = &images[plane * self.height * self.width..];
                self.for_sources(images, region, plane, |place, pixel, weight| {
                    output[place] = output[place] + weight * values[pixel]
                });
            }
        });
    }

    /// Each task has one channel of one image, and adds the regions to it in their order.
    pub fn backward(&self, images: &[T], heads: &[T], gradient: &mut [T]) {
        parallel_chunks(gradient, self.height * self.width, |plane, gradient| {
            gradient.fill(T::zero());
            let regions = self.regions.iter().zip(heads.chunks(self.per_region()));
            for (region, head) in regions.filter(|(region, _)| region.image == Some(plane / self.channels)) {
                self.for_sources(images, region, plane, |place, pixel, weight| {
                    gradient[pixel] = gradient[pixel] + weight * head[place]
                });
            }
        });
    }
}
