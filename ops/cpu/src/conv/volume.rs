//! Convolution along three axes, as one along two.
//!
//! Each depth of the output is an image, whose channels are the planes that its taps along the depth read. The weights
//! already are in that order, so all the work is one convolution, by whichever method is best for it.

use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::geometry::{Axis, Direction, Geometry};
use mxrs_base::number::Float;
use mxrs_storage::Context;
use num_traits::Zero;

use super::{Method, Operands, images as flat};
use crate::elementwise::accumulate;
use crate::memory::Workspace;
use crate::norm::Source;
use crate::rows::{add_scaled, for_rows};
use crate::simd::Simd;
use crate::window::Reach;

/// Images are copied out of the volumes this many elements at a time.
const MOST_ELEMENTS: usize = if cfg!(test) { 256 } else { 8 << 20 };

/// Channels-first volumes, seen as the images of a geometry.
pub(super) struct Volumes {
    flat: Geometry,
    depth: Axis,
    /// The elements of a plane of the input, and of the output.
    planes: (usize, usize),
    images_at_once: usize,
}

impl Volumes {
    /// `None` if the convolution has no depth.
    pub(super) fn of(geometry: &Geometry) -> Option<Self> {
        let Geometry { batch, channels, filters, height, width, .. } = *geometry;
        let (depth, planes) = (geometry.depth?, (height.input * width.input, height.output * width.output));
        let images_at_once = (MOST_ELEMENTS / (channels * planes.0 + filters * planes.1)).clamp(1, batch);
        Some(Self { flat: Geometry { depth: None, ..*geometry }, depth, planes, images_at_once })
    }

    /// Calls `body(images, their geometry, [inputs, outputs])` for a few images at a time, with room for both ends.
    fn in_parts<T: Float>(
        &self,
        context: Context,
        mut body: impl FnMut(Range<usize>, &Geometry, [&mut [T]; 2]) -> Result<()>,
    ) -> Result<()> {
        let lengths = [self.flat.channels * self.planes.0, self.flat.filters * self.planes.1];
        let [inputs, outputs] = lengths.map(|len| Workspace::new(context, self.images_at_once * len));
        let (mut inputs, mut outputs) = (inputs?, outputs?);
        (0..self.flat.batch).step_by(self.images_at_once).try_for_each(|first| {
            let batch = self.images_at_once.min(self.flat.batch - first);
            let ends = [&mut inputs[..batch * lengths[0]], &mut outputs[..batch * lengths[1]]];
            body(first..first + batch, &Geometry { batch, ..self.flat }, ends)
        })
    }

    /// The output's planes, which each belong to one image.
    fn output_axis(&self) -> (Axis, usize, usize) {
        (Axis::pointwise(self.depth.output), self.flat.filters, self.planes.1)
    }

    fn input_axis(&self) -> (Axis, usize, usize) {
        (self.depth, self.flat.channels / self.depth.kernel, self.planes.0)
    }

    pub(super) fn convolve<S: Simd>(
        &self,
        s: S,
        context: Context,
        (direction, method): (Direction, Method),
        operands: Operands<'_, S::T>,
        target: &mut [S::T],
    ) -> Result<()> {
        let forward = direction == Direction::Forward;
        let (from, to) =
            if forward { (self.input_axis(), self.output_axis()) } else { (self.output_axis(), self.input_axis()) };
        let (axis, channels, plane) = to;
        for_rows(target, axis.input * plane, |index, volume| {
            volume.fill(operands.bias.map_or(S::T::zero(), |bias| bias[index % channels]));
        });
        self.in_parts(context, |images, part, [inputs, outputs]| {
            let (source, result) = if forward { (inputs, outputs) } else { (outputs, inputs) };
            unfold(from, images.start, operands.source.values, source);
            let operands = Operands { source: Source::plain(source), bias: None, ..operands };
            flat::convolve(s, context, part, (direction, method), operands, result)?;
            fold(to, images, result, target);
            Ok(())
        })
    }

    pub(super) fn weight_gradient<S: Simd>(
        &self,
        s: S,
        context: Context,
        method: Method,
        (x, dy): (&[S::T], &[S::T]),
        dw: &mut [S::T],
    ) -> Result<()> {
        self.in_parts(context, |images, part, [inputs, outputs]| {
            unfold(self.input_axis(), images.start, x, inputs);
            unfold(self.output_axis(), images.start, dy, outputs);
            let ends = (Source::plain(inputs), &*outputs);
            if images.start == 0 {
                return flat::weight_gradient(s, context, (part, method), ends, dw);
            }
            let mut share = Workspace::new(context, dw.len())?;
            flat::weight_gradient(s, context, (part, method), ends, &mut share)?;
            accumulate(&share, dw);
            Ok(())
        })
    }
}

/// Fills `images`, of which the first has the number `first`, with the planes that their taps read.
fn unfold<T: Float>((axis, channels, plane): (Axis, usize, usize), first: usize, volumes: &[T], images: &mut [T]) {
    for_rows(images, plane, |index, out| {
        let (image, channel) = (first + index / axis.kernel / channels, index / axis.kernel % channels);
        let depth = (image % axis.output * axis.stride).checked_add_signed(axis.offset(index % axis.kernel));
        match depth.filter(|&depth| depth < axis.input) {
            Some(depth) => {
                let at = (image / axis.output * channels + channel) * axis.input + depth;
                out.copy_from_slice(&volumes[at * plane..][..plane]);
            }
            None => out.fill(T::zero()),
        }
    });
}

/// Adds each plane of `images` to the one that [`unfold`] would have copied it from.
fn fold<T: Float>(
    (axis, channels, plane): (Axis, usize, usize),
    numbers: Range<usize>,
    images: &[T],
    volumes: &mut [T],
) {
    let (reach, item_len) = (Reach::new(&axis, Direction::Backward), channels * axis.input * plane);
    let items = numbers.start / axis.output..numbers.end.div_ceil(axis.output);
    for_rows(&mut volumes[items.start * item_len..items.end * item_len], plane, |index, out| {
        let (item, channel) = (items.start + index / axis.input / channels, index / axis.input % channels);
        for link in reach.of(index % axis.input) {
            let image = item * axis.output + link.at;
            if numbers.contains(&image) {
                let at = ((image - numbers.start) * channels + channel) * axis.kernel + link.tap;
                add_scaled(T::one(), &images[at * plane..], out);
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conv::{BoundEpilogue, Weights, convolve, weight_gradient};
    use crate::simd::PortableF64;

    /// With a width of one, volumes are images, and here they are too many for one part.
    #[test]
    fn volumes_that_are_one_pixel_wide_convolve_as_images_do() {
        let depth = Axis { input: 9, output: 5, kernel: 3, stride: 2, pad: 2, dilate: 2 };
        let height = Axis { input: 4, output: 3, kernel: 2, stride: 1, pad: 0, dilate: 1 };
        let values = |len: usize| (0..len).map(|at| (at * at % 17) as f64 - 8.0).collect::<Vec<_>>();
        let (x, dy, weights, bias) = (values(3 * 4 * 36), values(3 * 6 * 15), values(6 * 2 * 6), values(6));
        let results = [&[depth, height][..], &[depth, height, Axis::pointwise(1)]].map(|axes| {
            let (geometry, context) = (Geometry::channels_first(3, (4, 6), 2, axes), Context::cpu(0));
            let mut results = [dy.clone(), x.clone(), weights.clone()];
            let [y, dx, dw] = &mut results;
            for (direction, source, target) in [(Direction::Forward, &x, y), (Direction::Backward, &dy, dx)] {
                let (source, weights) = (Source::plain(source), Weights::Plain(&weights[..]));
                let operands = Operands { source, weights, bias: Some(&bias), epilogue: BoundEpilogue::default() };
                convolve(PortableF64, context, &geometry, (direction, Method::Direct), operands, target).unwrap();
            }
            weight_gradient(PortableF64, context, (&geometry, Method::Direct), (Source::plain(&x), &dy), dw).unwrap();
            results
        });
        assert_eq!(results[0], results[1]);
    }
}
