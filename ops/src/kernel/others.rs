//! Pooling, and the steps that only plans have.

use mxrs_base::geometry::rnn::Stack;
use mxrs_base::geometry::{Axis, Divisor, Layout, Selection};
use mxrs_cpu::attention::Attention;
use mxrs_cuda::Expression;
use mxrs_storage::{Shape, Spec};
use smallvec::SmallVec;

use super::conv::ChannelRange;
use super::int8::Grid;

/// Windows along one to three axes.
#[derive(Clone, Debug)]
pub struct Pool {
    /// A global window takes the image as one axis.
    pub axes: SmallVec<[Axis; 2]>,
    /// What it computes over each window.
    pub statistic: Statistic,
    /// Of the input and of the output.
    pub layout: Layout,
    /// The output's shape.
    pub shape: Shape,
}

/// What a [`Pool`] computes over each window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    /// The maximum.
    Max,
    /// The sum, or an average.
    Sum(Divisor),
    /// The root of the sum of the squares.
    Norm {
        /// With cubes in their place.
        cubes: bool,
    },
}

impl Statistic {
    /// `None` unless it is linear.
    pub fn divisor(self) -> Option<Divisor> {
        if let Self::Sum(divisor) = self { Some(divisor) } else { None }
    }
}

/// A maximum or a sum over windows of channels-last levels.
#[derive(Debug)]
pub struct PoolLevels {
    /// Along two axes.
    pub pool: Pool,
    /// That of the data.
    pub source: Grid,
    /// That of the output. A maximum keeps the data's.
    pub target: Option<Grid>,
}

/// Copies channels-last images to their place in wider ones, and leaves the other channels of those alone.
#[derive(Debug)]
pub struct PlaceChannels(pub ChannelRange);

/// From queries, keys, values and masks, all float32, and perhaps lengths.
#[derive(Clone, Debug)]
pub struct Attend {
    /// What it computes.
    pub attention: Attention,
    /// How many masks it reads.
    pub masks: usize,
    /// Whether its last input says how many keys count for each query.
    pub has_lengths: bool,
    /// The output's shape.
    pub shape: Shape,
}

/// Any selection, in any shape of its size.
#[derive(Debug)]
pub struct Select(pub Selection, pub Shape);

/// Recurrent layers whose second input is the result of a [`PackRecurrence`].
#[derive(Debug)]
pub struct Recurrence {
    /// Their kind and sizes.
    pub stack: Stack,
    /// Whether its last input has each sequence's length.
    pub has_lengths: bool,
    /// Whether the last states are among its visible outputs.
    pub shows_states: bool,
}

impl Recurrence {
    /// What gives its second input. Calls of every length and batch share that.
    pub fn packing(&self) -> PackRecurrence {
        PackRecurrence(Stack { steps: 1, batch: 1, dropout: 0.0, ..self.stack })
    }
}

/// Packs the f32 parameters of recurrent layers. It ignores the number and the length of their sequences.
#[derive(Clone, Debug, PartialEq)]
pub struct PackRecurrence(pub Stack);

/// A chain of element-wise operators as one, on a GPU.
#[derive(Clone, Debug)]
pub struct Fused {
    /// What it computes.
    pub expression: Expression,
    /// What it gives.
    pub output: Spec,
    /// An input that is like the output, and that it could write over.
    pub spare: Option<usize>,
    /// Whether it finds that one in its output. A thread reads its own elements before it writes them.
    pub in_place: bool,
}

/// A value times its sigmoid, in one pass on a CPU. It has no gradient.
#[derive(Debug)]
pub struct Silu;
