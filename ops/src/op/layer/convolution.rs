use super::convolution_passes::{Pass, as_pass};
use super::sliding::{Sliding, check_groups};
use crate::cpu::conv::Geometry;
use crate::cpu::window::Axis;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Convolution", "Convolution_v1"], Convolution::parse);
}

choice! {
    /// The order of a [`Convolution`]'s axes. As in MXNet on a CPU, the channels come first.
    #[doc(hidden)]
    ConvLayout { Ncw = "NCW", Nchw = "NCHW", Ncdhw = "NCDHW" }
}

attributes! {
    /// `Convolution` along one to three axes, on the inputs `data`, `weight` and `bias`.
    Convolution {
        required { kernel: Vec<usize>, num_filter: usize }
        optional {
            /// The default is 1.
            stride: Vec<usize> = Vec::new(),
            /// The distance between taps. The default is 1.
            dilate: Vec<usize> = Vec::new(),
            /// On both sides. The default is 0.
            pad: Vec<usize> = Vec::new(),
            /// Parts the channels and the filters into groups that see only each other. The default is 1.
            num_group: usize = 1,
            /// Leaves out the bias.
            no_bias: bool = false,
            #[doc(hidden)]
            layout: Option<ConvLayout> = None,
        }
        ignored { "workspace", "cudnn_tune", "cudnn_off" }
    }
}

impl Convolution {
    fn window(&self) -> Sliding<'_> {
        Sliding { kernel: &self.kernel, stride: &self.stride, dilate: &self.dilate, pad: &self.pad }
    }

    /// Whether it reads one pixel of an image for each that it writes.
    fn is_pointwise(&self) -> bool {
        self.kernel == [1, 1] && self.pad.iter().all(|&pad| pad == 0)
    }

    fn strides(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.stride.get(axis).copied().unwrap_or(1))
    }

    fn pass(&self, data: &Shape) -> Result<Pass> {
        let (window, image) = (self.window(), data.get(2..).unwrap_or_default());
        let axes = window.axes(image, |_, axis| Ok(Axis { output: window.room(&axis)? / axis.stride + 1, ..axis }))?;
        items_not_empty(data, 0..1)?;
        check_groups(data[1], "channels", self.num_group)?;
        let geometry = Geometry::channels_first(data[0], (data[1], self.num_filter), self.num_group, &axes);
        let shape = [data[0], self.num_filter].into_iter().chain(axes.iter().map(|axis| axis.output));
        Ok(Pass::forward(geometry, !self.no_bias, shape.collect()))
    }
}

impl Operator for Convolution {
    fn name(&self) -> &'static str {
        "Convolution"
    }

    fn check(&self) -> Result<()> {
        self.window().check()?;
        check_groups(self.num_filter, "filters", self.num_group)
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        self.pass(data)?;
        let weight = [self.num_filter, data[1] / self.num_group].into_iter().chain(self.kernel.iter().copied());
        Ok(vec![weight.collect(), [self.num_filter].into()])
    }

    fn mixes_only_channels(&self) -> bool {
        self.is_pointwise() && self.strides() == [1, 1] && self.no_bias
    }

    fn without_stride(&self) -> Option<(Op, [usize; 2])> {
        (self.is_pointwise() && self.strides() != [1, 1])
            .then(|| (self.clone().stride(Vec::new()).into(), self.strides()))
    }

    fn thinned(&self, _: &[&Spec], [down, across]: [usize; 2]) -> Option<Thinned> {
        match self.strides() {
            [1, 1] if self.is_pointwise() => Some(Thinned::Inputs),
            [1, 1] if self.kernel.len() == 2 => Some(Thinned::Strided(self.clone().stride(vec![down, across]).into())),
            _ => None,
        }
    }

    fn channels_last(&self, inputs: &[&Spec], arriving: bool) -> Option<ChannelsLast> {
        Some(self.pass(inputs[0].shape()).ok()?.writing_channels_last(arriving))
    }

    as_pass!();
}
