//! Convolutions and dense layers.

use mxrs_base::Precision;
use mxrs_base::epilogue::{Epilogue, Gating, Prologue};
use mxrs_base::geometry::{Direction, Geometry, Layout};
use mxrs_cpu::conv::{Filter, Method, TapOrder};
use mxrs_storage::Shape;

use super::int8::Int8;
use super::norm::Folding;

/// A forward or backward-data pass. Its inputs are a source and the weights, and then those that its methods place.
#[derive(Clone, Debug)]
pub struct Conv {
    /// The sizes and layouts, which are the same in both directions.
    pub geometry: Geometry,
    /// Backward is also a transposed convolution.
    pub direction: Direction,
    /// The output's shape.
    pub shape: Shape,
    /// Whether it adds a bias.
    pub has_bias: bool,
    /// How the weights were packed, if they were.
    pub packed: Option<Method>,
    /// What it does to the source as it reads it.
    pub prologue: Option<Prologue>,
    /// What it does after the bias.
    pub epilogue: Epilogue,
    /// It takes the place of the epilogue. In int8 it can only be a GELU.
    pub gating: Option<Gating>,
    /// Whether it finds the epilogue's residual in its output.
    pub in_place: bool,
    /// Where its channels start among those of a wider input, and of a wider output.
    pub first_channels: (usize, usize),
    /// Whether a plan has made it a convolution of channels-last images. A dense layer's geometry can look the same.
    pub on_images: bool,
    /// What it may round its factors to.
    pub precision: Precision,
    /// How it multiplies as integers, if it does.
    pub int8: Option<Int8>,
}

impl Conv {
    /// The forward pass on weights as users hold them.
    pub fn forward(geometry: Geometry, has_bias: bool, shape: Shape) -> Self {
        Self {
            geometry,
            direction: Direction::Forward,
            shape,
            has_bias,
            packed: None,
            prologue: None,
            epilogue: Epilogue::default(),
            gating: None,
            in_place: false,
            first_channels: (0, 0),
            on_images: false,
            precision: Precision::F32,
            int8: None,
        }
    }

    /// The backward-data pass on those.
    pub fn backward(geometry: Geometry, has_bias: bool, shape: Shape) -> Self {
        Self { direction: Direction::Backward, ..Self::forward(geometry, has_bias, shape) }
    }

    /// Which input is the bias.
    pub fn bias_input(&self) -> Option<usize> {
        self.has_bias.then_some(2)
    }

    /// Which input the epilogue adds.
    pub fn residual_input(&self) -> Option<usize> {
        (self.epilogue.has_residual() && !self.in_place).then_some(2 + usize::from(self.has_bias))
    }

    /// Which input has the prologue's constants, or the grids of an int8 source that has many.
    pub fn constants_input(&self) -> Option<usize> {
        let has_any = self.prologue.is_some() || self.int8.is_some_and(|int8| int8.source.is_none());
        has_any.then(|| self.residual_input().or(self.bias_input()).map_or(2, |before| before + 1))
    }

    /// Whether it goes from the geometry's input to its output.
    pub fn is_forward(&self) -> bool {
        self.direction == Direction::Forward
    }

    /// The layout of what it writes.
    pub fn target_layout(&self) -> Layout {
        if self.is_forward() { self.geometry.output_layout } else { self.geometry.input_layout }
    }

    /// The axis of the output's channels.
    pub fn channel_axis(&self) -> usize {
        if self.target_layout() == Layout::ChannelsLast { self.shape.len() - 1 } else { 1 }
    }

    /// Whether it gives NCHW images, as it does until a plan has chosen their layout.
    pub fn is_planar(&self) -> bool {
        self.shape.len() == 4 && self.target_layout() == Layout::ChannelsFirst
    }

    /// Whether it is a forward pass on packed weights that gives channels-last images.
    pub fn is_packed_on_images(&self) -> bool {
        self.packed.is_some() && self.on_images && self.is_forward()
    }
}

/// The gradient of a [`Conv`]'s weights, from its input, the output's gradient and any prologue's constants.
#[derive(Clone, Debug)]
pub struct ConvWeightGradient {
    /// As in the forward pass.
    pub geometry: Geometry,
    /// As in the forward pass.
    pub on_images: bool,
    /// As in the forward pass.
    pub precision: Precision,
    /// What it does to the input as it reads it.
    pub prologue: Option<Prologue>,
    /// The weights' shape.
    pub shape: Shape,
}

/// Gives packed f32 weights and a bias. It knows no image size, so plans that chose the same method share its result.
#[derive(Clone, Debug, PartialEq)]
pub struct Pack {
    /// The weights' sizes.
    pub filter: Filter,
    /// What they are packed for.
    pub method: Method,
    /// Whether a bias follows the weights.
    pub has_bias: bool,
    /// A normalisation to fold in, whose four weights are the last inputs.
    pub folding: Option<Folding>,
    /// For a transposed convolution, which is a backward-data pass.
    pub backward: Option<TapOrder>,
}

/// The place of some channels in wider channels-last images.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChannelRange {
    /// The first of them.
    pub first: usize,
    /// How many channels the wider images have.
    pub total: usize,
}
