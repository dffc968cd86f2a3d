use super::convolution_passes::Pass;
use super::deconvolution::Deconvolution;
use super::resample::{Resample, image_size};
use crate::cpu::elementwise::{accumulate, copy};
use crate::cpu::memory::Workspace;
use crate::cpu::resample::Sampling;
use crate::op::SliceAxis;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["UpSampling"], UpSampling::parse);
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

    fn pass(&self, data: &Shape) -> Result<Pass> {
        image_size(data)?;
        ensure!(data[1] == self.num_filter, "its num_filter {} must be the number of channels", self.num_filter);
        self.deconvolution().pass(data)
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
            if self.num_args == 1 || self.multi_input_mode == MultiInputMode::Sum && index == 0 {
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

    fn input_names(&self) -> &[&'static str] {
        if self.is_bilinear() { &["data", "weight"] } else { &["data"] }
    }

    fn input_count(&self) -> usize {
        if self.is_bilinear() { 2 } else { self.num_args }
    }

    fn check(&self) -> Result<()> {
        window_attribute("scale", &[self.scale], 1, 1)?;
        ensure!(self.num_args > 0, "its num_args must not be zero");
        Ok(())
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        if self.is_bilinear() { self.pass(data).and(self.deconvolution().weight_shapes(data)) } else { Ok(Vec::new()) }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (first, dtype) = (inputs[0].shape(), same_float(inputs)?);
        if self.is_bilinear() {
            check_weights(self, inputs)?;
            return output(self.pass(first)?.shape, dtype);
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

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        if self.is_bilinear() {
            return self.pass(call.shape(0))?.run(call);
        }
        with_float!(call.dtype(), T => self.nearest::<T>(call))
    }

    fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let first = inputs[0].shape();
        match (self.is_bilinear(), self.num_args) {
            (true, _) => work.include(&self.pass(&first)?, inputs, outputs),
            (false, 1) => work.include(&self.enlarging(&first, &first)?, inputs, outputs),
            (false, _) => work.go_through_host(),
        }
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (inputs, mut end) = (g.inputs(), 0);
        if self.is_bilinear() {
            return self.pass(inputs[0].shape())?.gradient(g);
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

    fn channels_last(&self, inputs: &[&Spec], arriving: bool) -> Option<ChannelsLast> {
        let data = inputs[0].shape();
        if self.is_bilinear() {
            return Some(self.pass(data).ok()?.writing_channels_last(arriving));
        }
        self.enlarging(data, data).ok().filter(|_| self.num_args == 1)?.channels_last(inputs, arriving)
    }
}
