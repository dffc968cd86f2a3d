//! What the operators that pad, crop and resize images share.

use mxrs_base::geometry::{Direction, Sampling, Stretch};
use mxrs_cpu::resample::resample;
use mxrs_cuda::kernels;

use crate::op::prelude::*;

/// The longest axis that can be resampled, which bounds the table of its weights.
const LONGEST: usize = 1 << 24;

/// A map along each axis of images, or its transpose. Any inputs after the first are there only for their shapes.
#[derive(Clone, Debug)]
pub(super) struct Resample {
    batch: usize,
    channels: usize,
    axes: Vec<Stretch>,
    direction: Direction,
    fill: f64,
    channels_last: bool,
    input_count: usize,
}

/// The height and the width of NCHW images.
pub(super) fn image_size(shape: &Shape) -> Result<[usize; 2]> {
    let [_, _, height, width] = shape[..] else { bail!("it takes images of four axes, not shape {shape}") };
    items_not_empty(shape, 0..1)?;
    Ok([height, width])
}

impl Resample {
    /// For channels-first `data` with up to three more axes.
    pub(super) fn new(data: &Shape, axes: impl Into<Vec<Stretch>>) -> Result<Self> {
        let axes = axes.into();
        items_not_empty(data, 0..1)?;
        for Stretch { input, output, .. } in &axes {
            let fits = [input, output].iter().all(|len| (1..=LONGEST).contains(len));
            ensure!(fits, "it cannot take an axis from {input} to {output}; lengths are from 1 to {LONGEST}");
        }
        let (batch, channels, direction) = (data[0], data[1], Direction::Forward);
        Ok(Self { batch, channels, axes, direction, fill: 0.0, channels_last: false, input_count: 1 })
    }

    /// Takes NCHW images to `size`.
    pub(super) fn resizing(data: &Shape, size: [usize; 2], rule: Sampling) -> Result<Self> {
        let image = image_size(data)?;
        Self::new(data, [0, 1].map(|axis| Stretch { input: image[axis], output: size[axis], rule }))
    }

    /// With a value for the places that read nothing.
    pub(super) fn filling(self, fill: f64) -> Self {
        Self { fill, ..self }
    }

    pub(super) fn transposed(&self) -> Self {
        let direction = if self.direction == Direction::Forward { Direction::Backward } else { Direction::Forward };
        Self { direction, fill: 0.0, input_count: 1, ..self.clone() }
    }

    pub(super) fn shape(&self) -> Shape {
        let forward = self.direction == Direction::Forward;
        let image = self.axes.iter().map(|axis| if forward { axis.output } else { axis.input });
        let mut shape: Shape = [self.batch, self.channels].into_iter().chain(image).collect();
        shape[1..].rotate_left(usize::from(self.channels_last));
        shape
    }

    pub(super) fn compute<T: Float>(&self, source: &[T], target: &mut [T]) {
        let mut axes = [Stretch::kept(1); 3];
        axes[3 - self.axes.len()..].copy_from_slice(&self.axes);
        let channels = if self.channels_last { self.channels } else { 1 };
        resample((&axes, channels), (self.direction, T::from_f64(self.fill)), source, target);
    }
}

impl Attributes for Resample {}

impl Operator for Resample {
    fn name(&self) -> &'static str {
        if self.direction == Direction::Forward { "_mxrs_resample" } else { "_mxrs_resample_gradient" }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_input_count(self.input_count)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(self.shape(), same_float(inputs)?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.compute(call.input::<T>(0), call.output()));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (layout, how) = ((&self.axes[..], self.channels, self.channels_last), (self.direction, self.fill));
        kernels::resample::resample(work, layout, how, [&inputs[0], &outputs[0]]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(self.transposed(), &[Head(0)])?)])
    }

    fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::images(Self { channels_last: true, input_count: inputs.len(), ..self.clone() }, inputs.len()))
    }
}
