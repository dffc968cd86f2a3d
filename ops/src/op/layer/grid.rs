use mxrs_cpu::rows::for_rows;
use mxrs_cpu::sampler::pixels_per_unit;

use super::resample::image_size;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["GridGenerator"], GridGenerator::parse);
}

choice! {
    /// What a [`GridGenerator`] makes its grid from.
    GridTransform {
        /// A 2x3 matrix for each image, as six numbers, which multiplies each point's x, y and 1.
        Affine = "affine",
        /// How many pixels to move right and down from each pixel, as two channels.
        Warp = "warp",
    }
}

attributes! {
    /// `GridGenerator`: the grid for a [`BilinearSampler`](super::BilinearSampler).
    GridGenerator {
        required { transform_type: GridTransform }
        optional {
            /// The height and the width of an affine grid.
            target_shape: Vec<usize> = Vec::new(),
        }
    }
}

/// The size of a pixel in a grid's units. An axis of one pixel has all its points at -1.
fn pixel<T: Float>(len: usize) -> T {
    if len > 1 { pixels_per_unit::<T>(len).recip() } else { T::zero() }
}

/// The x and the y of each point of the grid that moves nothing.
fn identity<T: Float>(grid: &Shape) -> impl Iterator<Item = [T; 2]> {
    let along = |len: usize| (0..len).map(move |at| T::from_f64(at as f64) * pixel(len) - T::one());
    let columns = along(grid[3]);
    along(grid[2]).flat_map(move |y| columns.clone().map(move |x| [x, y]))
}

impl GridGenerator {
    pub(super) fn generate<T: Float>(&self, shape: &Shape, input: &[T], grid: &mut [T]) {
        let points = shape[2] * shape[3];
        for_rows(grid, points, |plane, out| {
            let (axis, size) = (plane % 2, pixel::<T>(shape[3 - plane % 2]));
            for (point, (out, place)) in out.iter_mut().zip(identity::<T>(shape)).enumerate() {
                *out = match self.transform_type {
                    GridTransform::Affine => {
                        input[3 * plane] * place[0] + input[3 * plane + 1] * place[1] + input[3 * plane + 2]
                    }
                    GridTransform::Warp => place[axis] + input[plane * points + point] * size,
                };
            }
        });
    }

    /// The input's gradient from the grid's.
    pub(super) fn pass_back(&self, g: &mut Rule<'_>, head: Slot) -> Result<Slot> {
        g.apply(GridGradient(self.transform_type), &[head])
    }
}

impl Operator for GridGenerator {
    fn name(&self) -> &'static str {
        "GridGenerator"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        if self.transform_type == GridTransform::Warp {
            return Ok(());
        }
        ensure!(self.target_shape.len() == 2, "its target_shape must have a height and a width");
        window_attribute("target_shape", &self.target_shape, 2, 1)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (shape, dtype) = (inputs[0].shape(), same_float(inputs)?);
        if self.transform_type == GridTransform::Warp {
            image_size(shape)?;
            ensure!(shape[1] == 2, "its input must have two channels");
            return like_first(inputs);
        }
        let [batch, 6] = shape[..] else { bail!("its input must have a row of six numbers for each image") };
        output([batch, 2, self.target_shape[0], self.target_shape[1]], dtype)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let shape = call.outputs[0].spec().shape().clone();
        with_float!(call.dtype(), T => self.generate(&shape, call.input::<T>(0), call.output()));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(self.pass_back(g, Head(0))?)])
    }
}

#[derive(Debug)]
struct GridGradient(GridTransform);

impl GridGradient {
    fn compute<T: Float>(&self, shape: &Shape, head: &[T], gradient: &mut [T]) {
        let points = shape[2] * shape[3];
        let heads = |plane: usize| &head[plane * points..][..points];
        match self.0 {
            GridTransform::Affine => for_rows(gradient, 3, |plane, out| {
                let mut sums = [0.0; 3];
                for (head, [x, y]) in heads(plane).iter().zip(identity::<f64>(shape)) {
                    sums.iter_mut().zip([x, y, 1.0]).for_each(|(sum, factor)| *sum += head.as_f64() * factor);
                }
                narrow(&sums, out);
            }),
            GridTransform::Warp => for_rows(gradient, points, |plane, out| {
                let size = pixel::<T>(shape[3 - plane % 2]);
                out.iter_mut().zip(heads(plane)).for_each(|(out, &head)| *out = head * size);
            }),
        }
    }
}

impl Attributes for GridGradient {}

impl Operator for GridGradient {
    fn name(&self) -> &'static str {
        "_mxrs_grid_gradient"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        match self.0 {
            GridTransform::Affine => output([inputs[0].shape()[0], 6], inputs[0].dtype()),
            GridTransform::Warp => like_first(inputs),
        }
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.compute(call.shape(0), call.input::<T>(0), call.output()));
        Ok(())
    }
}
