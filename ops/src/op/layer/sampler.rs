//! The operators that read images at the points of a grid.

use mxrs_cpu::sampler::Sampler;

use super::grid::{GridGenerator, GridTransform};
use super::resample::image_size;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["BilinearSampler"], BilinearSampler::parse);
    registry.add(&["SpatialTransformer"], SpatialTransformer::parse);
    registry.order("SpatialTransformer", "target_shape transform_type sampler_type cudnn_off");
}

attributes! {
    /// `BilinearSampler`: reads NCHW images at the points of a `grid`, and zero outside them.
    ///
    /// The grid's two channels are x and y, from -1 at the first pixel to 1 at the last.
    BilinearSampler { ignored { "cudnn_off" } }
}

fn sampler(data: &Shape, grid: &Shape) -> Sampler {
    Sampler { channels: data[1], height: data[2], width: data[3], points: grid[2] * grid[3] }
}

/// The gradients of the data and of `grid`.
fn sampler_gradient(g: &mut Rule<'_>, grid: Slot) -> Result<[Slot; 2]> {
    let results = g.apply_many(SamplerGradient, &[Head(0), Input(0), grid])?;
    Ok([results[0], results[1]])
}

impl Operator for BilinearSampler {
    fn name(&self) -> &'static str {
        "BilinearSampler"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "grid"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (data, grid) = (inputs[0].shape(), inputs[1].shape());
        let [height, width] = image_size(data).and(image_size(grid))?;
        ensure!(grid[..2] == [data[0], 2], "its grid must have two channels for each of the {} images", data[0]);
        output([data[0], data[1], height, width], same_float(inputs)?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let sampler = sampler(call.shape(0), call.shape(1));
        with_float!(call.dtype(), T => sampler.forward([call.input::<T>(0), call.input(1)], call.output()));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(sampler_gradient(g, Input(1))?.map(Some).into())
    }
}

choice! {
    /// How a [`SpatialTransformer`] reads between pixels.
    SamplerType { Bilinear = "bilinear" }
}

attributes! {
    /// `SpatialTransformer`: a [`BilinearSampler`] on the grid that an affine [`GridGenerator`] makes from `loc`.
    SpatialTransformer {
        required { transform_type: GridTransform, sampler_type: SamplerType, target_shape: Vec<usize> }
        ignored { "cudnn_off" }
    }
}

impl SpatialTransformer {
    fn generator(&self) -> GridGenerator {
        GridGenerator::new(self.transform_type).target_shape(self.target_shape.clone())
    }
}

impl Operator for SpatialTransformer {
    fn name(&self) -> &'static str {
        "SpatialTransformer"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "loc"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        ensure!(self.transform_type == GridTransform::Affine, "its transform_type must be affine");
        self.generator().check()
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        image_size(data)?;
        Ok(vec![[data[0], 6].into()])
    }

    /// The grid is a hidden output.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        let grid = self.generator().infer(&inputs[1..])?.remove(0);
        Ok(BilinearSampler::new().infer(&[inputs[0], &grid])?.into_iter().chain([grid]).collect())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let shape = call.outputs[1].spec().shape().clone();
        with_float!(call.dtype(), T => {
            let (sampler, [x, loc]) = (sampler(call.shape(0), &shape), [0, 1].map(|at| call.input::<T>(at)));
            let [y, grid] = call.outputs();
            self.generator().generate(&shape, loc, grid);
            sampler.forward([x, grid], y);
        });
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let [data, grid] = sampler_gradient(g, Output(1))?;
        Ok(vec![Some(data), Some(self.generator().pass_back(g, grid)?)])
    }
}

#[derive(Debug)]
struct SamplerGradient;

impl Attributes for SamplerGradient {}

impl Operator for SamplerGradient {
    fn name(&self) -> &'static str {
        "_mxrs_bilinear_sampler_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["head", "data", "grid"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok(inputs[1..].iter().copied().cloned().collect())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let sampler = sampler(call.shape(1), call.shape(2));
        with_float!(call.dtype(), T => sampler.backward([0, 1, 2].map(|at| call.input::<T>(at)), call.outputs()));
        Ok(())
    }
}
