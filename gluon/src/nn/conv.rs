use mxrs_autograd::{NDArray, Result, op};

use super::pair::{Pair, sizes};
use super::weighted::{Affine, affine_methods};
use crate::block::Block;
use crate::children::{Children, Visitor};

/// A convolution over NCHW images.
#[derive(Clone, Debug)]
#[must_use]
pub struct Conv2D {
    op: op::Convolution,
    affine: Affine,
    groups: usize,
    in_channels: usize,
}

impl Conv2D {
    /// With this many output channels.
    pub fn new(channels: usize, kernel_size: impl Into<Pair>) -> Self {
        let kernel = sizes(kernel_size);
        Self {
            affine: Affine::new(channels, &kernel),
            op: op::Convolution::new(kernel, channels),
            groups: 1,
            in_channels: 0,
        }
    }

    /// The distance between windows. The default is 1.
    pub fn strides(self, strides: impl Into<Pair>) -> Self {
        Self { op: self.op.stride(sizes(strides)), ..self }
    }

    /// The zeros on each side. The default is none.
    pub fn padding(self, padding: impl Into<Pair>) -> Self {
        Self { op: self.op.pad(sizes(padding)), ..self }
    }

    /// The distance between taps. The default is 1.
    pub fn dilation(self, dilation: impl Into<Pair>) -> Self {
        Self { op: self.op.dilate(sizes(dilation)), ..self }
    }

    /// Parts the input and output channels into groups that see only each other.
    pub fn groups(self, groups: usize) -> Self {
        let in_channels = self.in_channels;
        Self { op: self.op.num_group(groups), groups, ..self }.in_channels(in_channels)
    }

    /// The number of input channels, which otherwise comes from the first call.
    pub fn in_channels(self, in_channels: usize) -> Self {
        self.affine.weight.declare_length(1, in_channels / self.groups.max(1));
        Self { in_channels, ..self }
    }

    affine_methods!();
}

impl Children for Conv2D {
    fn visit(&self, visitor: &mut Visitor) {
        self.affine.visit("conv", visitor);
    }
}

impl Block for Conv2D {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        self.affine.forward(x, self.op.clone().no_bias(self.affine.bias.is_none()))
    }
}
