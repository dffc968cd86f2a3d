//! `im2col` and `col2im`: the windows of images as the columns of matrices, and back.

use mxrs_base::geometry::Axis;
use mxrs_cpu::rows::for_rows;
use mxrs_storage::heap;

use super::sliding::Sliding;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["im2col"], Im2Col::parse);
    registry.add(&["col2im"], Col2Im::parse);
}

attributes! {
    /// `im2col`: for each image, a matrix with a row for each channel and tap, and a column for each window.
    Im2Col {
        required { kernel: Vec<usize> }
        optional {
            /// The default is 1.
            stride: Vec<usize> = Vec::new(),
            /// The distance between taps. The default is 1.
            dilate: Vec<usize> = Vec::new(),
            /// On both sides. The default is 0.
            pad: Vec<usize> = Vec::new(),
        }
    }
}

attributes! {
    /// `col2im`: adds each element of [`Im2Col`]'s matrices to its pixel, in images of `output_size`.
    Col2Im {
        required { output_size: Vec<usize>, kernel: Vec<usize> }
        optional {
            /// The default is 1.
            stride: Vec<usize> = Vec::new(),
            /// The distance between taps. The default is 1.
            dilate: Vec<usize> = Vec::new(),
            /// On both sides. The default is 0.
            pad: Vec<usize> = Vec::new(),
        }
    }
}

impl Im2Col {
    fn window(&self) -> Sliding<'_> {
        Sliding { kernel: &self.kernel, stride: &self.stride, dilate: &self.dilate, pad: &self.pad }
    }

    fn axes(&self, image: &[usize]) -> Result<Vec<Axis>> {
        let window = self.window();
        not_empty(Spec::new(image, DType::U8)?.shape())?;
        window.axes(image, |_, axis| Ok(Axis { output: window.room(&axis)? / axis.stride + 1, ..axis }))
    }

    /// The taps and the windows.
    fn sizes(&self, image: &[usize]) -> Result<[usize; 2]> {
        let windows = self.axes(image)?.iter().map(|axis| axis.output).fold(1, usize::saturating_mul);
        Ok([self.kernel.iter().product(), windows])
    }

    /// For each tap of each window, its pixel, unless that is padding.
    fn pixels(&self, image: &[usize]) -> Result<Vec<Option<usize>>> {
        let (axes, [taps, windows]) = (self.axes(image)?, self.sizes(image)?);
        let pixel = |at: usize| {
            let (mut tap, mut window, mut pixel, mut stride) = (at / windows, at % windows, 0, 1);
            for axis in axes.iter().rev() {
                let padded = window % axis.output * axis.stride + tap % axis.kernel * axis.dilate;
                pixel += padded.checked_sub(axis.pad).filter(|&place| place < axis.input)? * stride;
                (tap, window, stride) = (tap / axis.kernel, window / axis.output, stride * axis.input);
            }
            Some(pixel)
        };
        let mut pixels = heap::with_capacity(taps * windows)?;
        pixels.extend((0..taps * windows).map(pixel));
        Ok(pixels)
    }
}

impl Operator for Im2Col {
    fn name(&self) -> &'static str {
        "im2col"
    }

    fn properties(&self) -> Properties {
        Properties::LAYER
    }

    fn check(&self) -> Result<()> {
        self.window().check()
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let shape = inputs[0].shape();
        let [taps, windows] = self.sizes(shape.get(2..).unwrap_or_default())?;
        output([shape[0], shape[1].saturating_mul(taps), windows], same_float(inputs)?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let image = &call.shape(0)[2..];
        let (pixels, area) = (self.pixels(image)?, image.iter().product::<usize>());
        with_float!(call.dtype(), T => {
            let x = call.input::<T>(0);
            for_rows(call.output::<T>(), pixels.len(), |plane, y| {
                y.iter_mut().zip(&pixels).for_each(|(y, pixel)| *y = pixel.map_or(0.0, |at| x[plane * area + at]));
            });
        });
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let Self { kernel, stride, dilate, pad } = self.clone();
        let back = Col2Im { output_size: g.shape(Input(0))[2..].into(), kernel, stride, dilate, pad };
        Ok(vec![Some(g.apply(back, &[Head(0)])?)])
    }
}

impl Col2Im {
    fn opposite(&self) -> Im2Col {
        let Self { kernel, stride, dilate, pad, .. } = self.clone();
        Im2Col { kernel, stride, dilate, pad }
    }
}

impl Operator for Col2Im {
    fn name(&self) -> &'static str {
        "col2im"
    }

    fn properties(&self) -> Properties {
        Properties::LAYER
    }

    fn check(&self) -> Result<()> {
        self.opposite().check()
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let [taps, windows] = self.opposite().sizes(&self.output_size)?;
        match inputs[0].shape()[..] {
            [batch, rows, columns] if rows % taps == 0 && columns == windows => {
                output([&[batch, rows / taps], &self.output_size[..]].concat(), same_float(inputs)?)
            }
            _ => bail!("it takes a batch of matrices with {taps} rows for each channel, and {windows} columns"),
        }
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let pixels = self.opposite().pixels(&self.output_size)?;
        with_float!(call.dtype(), T => {
            let x = call.input::<T>(0);
            for_rows(call.output::<T>(), self.output_size.iter().product(), |plane, y| {
                y.fill(0.0);
                let inside = pixels.iter().zip(&x[plane * pixels.len()..]).filter_map(|(pixel, &x)| Some(((*pixel)?, x)));
                inside.for_each(|(at, x)| y[at] += x);
            });
        });
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(self.opposite(), &[Head(0)])?)])
    }
}
