use mxrs_base::geometry::Sampling;
use mxrs_cpu::elementwise::{accumulate, copy};
use mxrs_cpu::memory::Workspace;

use super::deconvolution::Deconvolution;
use super::resample::{Resample, image_size};
use crate::kernel::Conv;
use crate::op::SliceAxis;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["UpSampling"], UpSampling::parse);
    registry.order("UpSampling", "scale num_filter sample_type multi_input_mode num_args workspace");
}

choice! {
    /// How an [`UpSampling`] fills the new pixels.
    SampleType {
        /// It repeats each pixel.
        Nearest = "nearest",
        /// By a transposed convolution of each channel with the input `weight`, whatever that holds.
        Bilinear = "bilinear",
    }
}

choice! {
    /// How an [`UpSampling`] joins several inputs.
    MultiInputMode { Concat = "concat", Sum = "sum" }
}

attributes! {
    /// `UpSampling`: enlarges NCHW images by a whole factor.
    ///
    /// For nearest, `num_args` counts the inputs, which are all enlarged to the size that the first gets.
    UpSampling {
        required { scale: usize, sample_type: SampleType, num_args: usize }
        optional {
            /// The number of channels, for bilinear.
            num_filter: usize = 0,
            /// The default joins the channels.
            multi_input_mode: MultiInputMode = MultiInputMode::Concat,
        }
        ignored { "workspace" }
    }
}

impl UpSampling {
    fn is_bilinear(&self) -> bool {
        self.sample_type == SampleType::Bilinear
    }

    fn deconvolution(&self) -> Deconvolution {
        let op = Deconvolution::new(vec![2 * self.scale - self.scale % 2; 2], self.num_filter);
        op.stride(vec![self.scale; 2]).pad(vec![self.scale / 2; 2]).num_group(self.num_filter)
    }

    fn conv(&self, data: &Shape) -> Result<Conv> {
        image_size(data)?;
        ensure!(data[1] == self.num_filter, "its num_filter {} must be the number of channels", self.num_filter);
        self.deconvolution().conv(data)
    }

    /// What enlarges `input` to the size that `first` gets.
    fn enlarging(&self, first: &Shape, input: &Shape) -> Result<Resample> {
        let (size, image) = (image_size(first)?.map(|len| len.saturating_mul(self.scale)), image_size(input)?);
        let whole = size[0] % image[0] == 0 && image[1].checked_mul(size[0] / image[0]) == Some(size[1]);
        ensure!(whole, "no whole factor takes {} to {}", Shape::from(image), Shape::from(size));
        let shared = if self.multi_input_mode == MultiInputMode::Sum { 2 } else { 1 };
        ensure!(
            input[..shared] == first[..shared],
            "its inputs must have one batch size, and to be summed the same channels"
        );
        Resample::resizing(input, size, Sampling::Nearest)
    }

    fn nearest<T: Float>(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (first, mut start) = (call.shape(0), 0);
        for index in 0..self.num_args {
            let (x, enlarging) = (call.input::<T>(index), self.enlarging(first, call.shape(index))?);
            let len = enlarging.shape().size();
            if self.multi_input_mode == MultiInputMode::Sum && index == 0 {
                enlarging.compute(x, call.output());
                continue;
            }
            let mut enlarged = Workspace::new(call.context, len)?;
            enlarging.compute(x, &mut enlarged);
            let y = call.output::<T>();
            if self.multi_input_mode == MultiInputMode::Sum {
                accumulate(&enlarged, y);
                continue;
            }
            for (image, y) in enlarged.chunks(len / first[0]).zip(y.chunks_mut(y.len() / first[0])) {
                copy(image, &mut y[start..][..image.len()]);
            }
            start += len / first[0];
        }
        Ok(())
    }
}

impl Operator for UpSampling {
    fn name(&self) -> &'static str {
        "UpSampling"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.is_bilinear() { &["data", "weight"] } else { &["data"] })
            .with_input_count(if self.is_bilinear() { 2 } else { self.num_args })
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        window_attribute("scale", &[self.scale], 1, 1)?;
        ensure!(self.num_args > 0, "its num_args must not be zero");
        Ok(())
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        if self.is_bilinear() { self.conv(data).and(self.deconvolution().weight_shapes(data)) } else { Ok(Vec::new()) }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (first, dtype) = (inputs[0].shape(), same_float(inputs)?);
        if self.is_bilinear() {
            check_weights(self, inputs)?;
            return output(self.conv(first)?.shape, dtype);
        }
        let mut shape = self.enlarging(first, first)?.shape();
        for input in &inputs[1..] {
            self.enlarging(first, input.shape())?;
            if self.multi_input_mode == MultiInputMode::Concat {
                shape[1] = shape[1].saturating_add(input.shape()[1]);
            }
        }
        output(shape, dtype)
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        let first = inputs[0].shape();
        Ok(match (self.is_bilinear(), self.num_args) {
            (true, _) => self.conv(first)?.into(),
            (false, 1) => self.enlarging(first, first)?.into(),
            (false, _) => Definition::Primitive,
        })
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        match self.definition(&call.specs())? {
            Definition::Primitive => with_float!(call.dtype(), T => self.nearest::<T>(call)),
            other => other.run(call),
        }
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (inputs, mut end) = (g.inputs(), 0);
        if self.is_bilinear() {
            return self.conv(inputs[0].shape())?.gradient(g);
        }
        let joined = self.multi_input_mode == MultiInputMode::Concat && inputs.len() > 1;
        let gradient = |input: &&Spec| {
            let begin = end;
            end += input.shape()[1] as isize;
            let head = if joined { g.apply(SliceAxis::new(1, begin, Some(end)), &[Head(0)])? } else { Head(0) };
            g.apply(self.enlarging(inputs[0].shape(), input.shape())?.transposed(), &[head]).map(Some)
        };
        inputs.iter().map(gradient).collect()
    }
}
