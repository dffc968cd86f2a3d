use mxrs_base::geometry::{Axis, Geometry};

use super::channels_last::in_any_layout;
use super::convolution::ConvLayout;
use super::sliding::{Sliding, check_groups};
use crate::kernel::Conv;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Deconvolution"], |unread| in_any_layout(unread, Deconvolution::parse));
    registry.order(
        "Deconvolution",
        "kernel stride dilate pad adj target_shape num_filter num_group workspace no_bias \
         cudnn_tune cudnn_off layout",
    );
}

attributes! {
    /// `Deconvolution` along one to three axes: the transpose of a convolution from its output to its input.
    ///
    /// The weight's first axis is the input's channels, and its second the filters of one group.
    Deconvolution {
        required { kernel: Vec<usize>, num_filter: usize }
        optional {
            /// The distance in the output between neighbouring inputs. The default is 1.
            stride: Vec<usize> = Vec::new(),
            /// The distance between taps. The default is 1.
            dilate: Vec<usize> = Vec::new(),
            /// Cut from both sides of the output. The default is 0.
            pad: Vec<usize> = Vec::new(),
            /// Added to the far side of the output. It is less than the stride, and the default is 0.
            adj: Vec<usize> = Vec::new(),
            /// The size of the output's images, from which `pad` and `adj` then follow.
            target_shape: Vec<usize> = Vec::new(),
            /// Parts the channels and the filters into groups that see only each other. The default is 1.
            num_group: usize = 1,
            /// Leaves out the bias. The default is true.
            no_bias: bool = true,
            /// The order of the axes. One with the channels last can be given [by name](Op::parse).
            layout: Option<ConvLayout> = None,
        }
        ignored { "workspace", "cudnn_tune", "cudnn_off" }
    }
}

impl Deconvolution {
    fn window(&self) -> Sliding<'_> {
        Sliding { kernel: &self.kernel, stride: &self.stride, dilate: &self.dilate, pad: &self.pad }
    }

    /// MXNet reads a target of zeros as none.
    fn has_target(&self) -> bool {
        self.target_shape.iter().any(|&len| len > 0)
    }

    /// The axis of the convolution that this undoes, whose output is this operator's input.
    fn axis(&self, index: usize, axis: Axis) -> Result<Axis> {
        let spread = (axis.output - 1).checked_mul(axis.stride).filter(|&spread| spread <= usize::MAX >> 2);
        let Some(whole) = spread.map(|spread| spread + axis.extent()) else { bail!("its output would be too large") };
        let (mut pad, mut adj) = (axis.pad, self.adj.get(index).copied().unwrap_or(0));
        if self.has_target() {
            let target = self.target_shape[index];
            ensure!(target <= whole, "its target_shape has a length of {target}, but the input reaches only {whole}");
            (pad, adj) = ((whole - target).div_ceil(2), (whole - target) % 2);
        }
        ensure!(adj < axis.stride, "its adj {adj} must be less than its stride {}", axis.stride);
        ensure!(whole + adj > 2 * pad, "its pad {pad} leaves nothing of an output of {}", whole + adj);
        Ok(Axis { input: whole + adj - 2 * pad, pad, ..axis })
    }

    pub(super) fn conv(&self, data: &Shape) -> Result<Conv> {
        items_not_empty(data, 0..1)?;
        let axes = self.window().axes(data.get(2..).unwrap_or_default(), |index, axis| self.axis(index, axis))?;
        check_groups(data[1], "channels", self.num_group)?;
        let geometry = Geometry::channels_first(data[0], (self.num_filter, data[1]), self.num_group, &axes);
        let shape = [data[0], self.num_filter].into_iter().chain(axes.iter().map(|axis| axis.input));
        Ok(Conv::backward(geometry, !self.no_bias, shape.collect()))
    }
}

impl Operator for Deconvolution {
    fn name(&self) -> &'static str {
        "Deconvolution"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.no_bias { &["data", "weight"] } else { &["data", "weight", "bias"] })
    }

    fn properties(&self) -> Properties {
        Properties::LAYER
    }

    fn check(&self) -> Result<()> {
        self.window().check()?;
        window_attribute("adj", &self.adj, self.kernel.len(), 0)?;
        if self.has_target() {
            window_attribute("target_shape", &self.target_shape, self.kernel.len(), 1)?;
        }
        check_groups(self.num_filter, "filters", self.num_group)
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        self.conv(data)?;
        let weight = [data[1], self.num_filter / self.num_group].into_iter().chain(self.kernel.iter().copied());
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
