//! FlowNet's comparison of two images, patch by patch.

use mxrs_engine::parallel_chunks;

use crate::op::prelude::*;
use crate::op::{Pad, PadMode};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Correlation"], Correlation::parse);
}

attributes! {
    /// `Correlation`: compares each patch of an NCHW image with the patches near it in another. The output has a
    /// channel for each displacement.
    Correlation {
        optional {
            /// The side of a patch, which is odd. The default is 1.
            kernel_size: usize = 1,
            /// Along each axis. The default is 1.
            max_displacement: usize = 1,
            /// Between patches of the first image. The default is 1.
            stride1: usize = 1,
            /// Between displacements. The default is 1.
            stride2: usize = 1,
            /// Zeros on every side. The default is 0.
            pad_size: usize = 0,
            /// Takes the mean of products, which is the default, and not of absolute differences.
            is_multiply: bool = true,
        }
    }
}

impl Recipe for Correlation {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let shape = g.shape(Input(0));
        same_float(g.inputs())?;
        same_shape(g.inputs())?;
        items_not_empty(&shape, 0..1)?;
        ensure!(shape.len() == 4, "its inputs must have 4 axes: batch, channels, height, width");
        let mut images = [Input(0), Input(1)];
        for image in images.iter_mut().filter(|_| self.pad_size > 0) {
            *image = g.apply(Pad::new(PadMode::Constant, [[0; 4], [self.pad_size; 4]].concat()), &[*image])?;
        }
        let (padded, margin) = (g.shape(images[0]), 2 * self.max_displacement + self.kernel_size - 1);
        ensure!(padded[2].min(padded[3]) > margin, "its padded images must be more than {margin} pixels high and wide");
        let [rows, columns] = [2, 3].map(|axis| (padded[axis] - margin).div_ceil(self.stride1));
        let side = self.max_displacement / self.stride2 * 2 + 1;
        g.apply(Patches { op: self.clone(), side, rows, columns, gradient_of: None }, &images)
    }
}

impl Operator for Correlation {
    fn name(&self) -> &'static str {
        "Correlation"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data1", "data2"])
    }

    fn check(&self) -> Result<()> {
        for (name, value) in [("kernel_size", self.kernel_size), ("stride1", self.stride1), ("stride2", self.stride2)] {
            window_attribute(name, &[value], 1, 1)?;
        }
        ensure!(self.kernel_size % 2 == 1, "its kernel_size must be odd");
        window_attribute("max_displacement", &[self.max_displacement], 1, 0)?;
        window_attribute("pad_size", &[self.pad_size], 1, 0)
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}

/// The comparison of images that are already padded, or its gradient.
#[derive(Clone, Debug)]
struct Patches {
    op: Correlation,
    /// The displacements along each axis.
    side: usize,
    rows: usize,
    columns: usize,
    gradient_of: Option<usize>,
}

impl Patches {
    /// For each tap of a row of patches, where it starts in a plane of each image.
    fn taps(&self, displacement: usize, row: usize, width: usize) -> impl Iterator<Item = [usize; 2]> {
        let Correlation { kernel_size, max_displacement, stride1, stride2, .. } = self.op;
        let moved = |step: usize| max_displacement + step * stride2 - self.side / 2 * stride2;
        let starts = [[max_displacement; 2], [displacement / self.side, displacement % self.side].map(moved)];
        (0..kernel_size * kernel_size).map(move |tap| {
            starts.map(|[top, left]| (top + row * stride1 + tap / kernel_size) * width + left + tap % kernel_size)
        })
    }

    /// `y += term(a, b)` along a row.
    #[inline(always)]
    fn add_row<T: Float>(&self, y: &mut [T], a: &[T], b: &[T], term: impl Fn(T, T) -> T) {
        match self.op.stride1 {
            1 => y.iter_mut().zip(a).zip(b).for_each(|((y, &a), &b)| *y = *y + term(a, b)),
            step => y.iter_mut().enumerate().for_each(|(at, y)| *y = *y + term(a[at * step], b[at * step])),
        }
    }

    fn terms<T: Float>(&self, shape: &Shape) -> T {
        T::from_f64(shape[1] as f64 * (self.op.kernel_size as f64).powi(2))
    }

    fn forward<T: Float>(&self, shape: &Shape, [a, b]: [&[T]; 2], y: &mut [T]) {
        let (area, displacements, terms) = (shape[2] * shape[3], self.side * self.side, self.terms::<T>(shape));
        parallel_chunks(y, self.rows * self.columns, |plane, y| {
            y.fill(T::zero());
            for (row, y) in y.chunks_mut(self.columns).enumerate() {
                for [here, there] in self.taps(plane % displacements, row, shape[3]) {
                    for channel in (plane / displacements * shape[1]..).take(shape[1]) {
                        let (a, b) = (&a[channel * area + here..], &b[channel * area + there..]);
                        if self.op.is_multiply {
                            self.add_row(y, a, b, |a, b| a * b);
                        } else {
                            self.add_row(y, a, b, |a, b| (a - b).abs());
                        }
                    }
                }
            }
            y.iter_mut().for_each(|y| *y = *y / terms);
        });
    }

    fn backward<T: Float>(&self, input: usize, shape: &Shape, images: [&[T]; 2], head: &[T], gradient: &mut [T]) {
        let (area, displacements, terms) = (shape[2] * shape[3], self.side * self.side, self.terms::<T>(shape));
        let (rows, step) = (displacements * self.rows, self.op.stride1);
        parallel_chunks(gradient, area, |channel, gradient| {
            gradient.fill(T::zero());
            let heads = head[channel / shape[1] * rows * self.columns..].chunks(self.columns).take(rows);
            for (row, head) in heads.enumerate() {
                for starts in self.taps(row / self.rows, row % self.rows, shape[3]) {
                    let planes = [0, 1].map(|image| &images[image][channel * area + starts[image]..]);
                    let gradient = &mut gradient[starts[input]..];
                    if self.op.is_multiply && step == 1 {
                        self.add_row(&mut gradient[..head.len()], head, planes[1 - input], |head, other| head * other);
                        continue;
                    }
                    for (at, &head) in (0..).step_by(step).zip(head) {
                        let slope = match (self.op.is_multiply, (planes[0][at] >= planes[1][at]) == (input == 0)) {
                            (true, _) => planes[1 - input][at],
                            (false, true) => T::one(),
                            (false, false) => -T::one(),
                        };
                        gradient[at] = gradient[at] + head * slope;
                    }
                }
            }
            gradient.iter_mut().for_each(|sum| *sum = *sum / terms);
        });
    }
}

impl Attributes for Patches {}

impl Operator for Patches {
    fn name(&self) -> &'static str {
        if self.gradient_of.is_some() { "_mxrs_correlation_gradient" } else { "_mxrs_correlation" }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data1", "data2", "head"][..2 + usize::from(self.gradient_of.is_some())])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        if self.gradient_of.is_some() {
            return like_first(inputs);
        }
        output([inputs[0].shape()[0], self.side * self.side, self.rows, self.columns], inputs[0].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => {
            let (shape, images) = (call.shape(0), [call.input::<T>(0), call.input(1)]);
            match self.gradient_of {
                None => self.forward(shape, images, call.output()),
                Some(input) => self.backward(input, shape, images, call.input(2), call.output()),
            }
        });
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        ensure!(self.gradient_of.is_none(), "it has no gradient");
        let of = |input| g.apply(Self { gradient_of: Some(input), ..self.clone() }, &[Input(0), Input(1), Head(0)]);
        (0..2).map(of).map(|gradient| gradient.map(Some)).collect()
    }
}
