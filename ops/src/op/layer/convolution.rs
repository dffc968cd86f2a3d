use mxrs_base::geometry::{Axis, Geometry};

use super::channels_last::in_any_layout;
use super::sliding::{Sliding, check_groups};
use crate::kernel::Conv;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Convolution", "Convolution_v1"], |unread| in_any_layout(unread, Convolution::parse));
    registry.order(
        "Convolution",
        "kernel stride dilate pad num_filter num_group workspace no_bias cudnn_tune cudnn_off \
         layout",
    );
}

choice! {
    /// The order of a [`Convolution`]'s axes.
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
            /// The order of the axes. One with the channels last can be given [by name](Op::parse).
            layout: Option<ConvLayout> = None,
        }
        ignored { "workspace", "cudnn_tune", "cudnn_off" }
    }
}

impl Convolution {
    fn window(&self) -> Sliding<'_> {
        Sliding { kernel: &self.kernel, stride: &self.stride, dilate: &self.dilate, pad: &self.pad }
    }

    fn conv(&self, data: &Shape) -> Result<Conv> {
        let (window, image) = (self.window(), data.get(2..).unwrap_or_default());
        let axes = window.axes(image, |_, axis| Ok(Axis { output: window.room(&axis)? / axis.stride + 1, ..axis }))?;
        items_not_empty(data, 0..1)?;
        check_groups(data[1], "channels", self.num_group)?;
        let geometry = Geometry::channels_first(data[0], (data[1], self.num_filter), self.num_group, &axes);
        let shape = [data[0], self.num_filter].into_iter().chain(axes.iter().map(|axis| axis.output));
        Ok(Conv::forward(geometry, !self.no_bias, shape.collect()))
    }
}

impl Operator for Convolution {
    fn name(&self) -> &'static str {
        "Convolution"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.no_bias { &["data", "weight"] } else { &["data", "weight", "bias"] })
    }

    fn properties(&self) -> Properties {
        Properties::LAYER
    }

    fn check(&self) -> Result<()> {
        self.window().check()?;
        check_groups(self.num_filter, "filters", self.num_group)
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        self.conv(data)?;
        let weight = [self.num_filter, data[1] / self.num_group].into_iter().chain(self.kernel.iter().copied());
        Ok(vec![weight.collect(), [self.num_filter].into()])
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.conv(inputs[0].shape())?.into())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        output(self.conv(inputs[0].shape())?.shape, same_float(inputs)?)
    }
}
