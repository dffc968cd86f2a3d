//! The steps that read or write levels: bytes that stand for values on a [`Grid`]. Without a grid, an array is f32.

use mxrs_base::epilogue::Epilogue;
pub use mxrs_int8::{Filter as Int8Filter, Grid};

use super::norm::Folding;

/// Rounds f32 values to 256 levels.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    /// `None` if each part has its own.
    pub grid: Option<Grid>,
    /// The axis with which a part begins, as the operator has it.
    pub axis: isize,
    /// How many parts there are.
    pub parts: usize,
}

/// Weights that are whole multiples of their filter's scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RoundedWeights {
    /// What its inputs are: f32 weights, bytes and their scales, or bytes and the two ends of their range.
    pub input_count: usize,
    /// See [`Int8Filter::is_paired`].
    pub paired: bool,
}

/// What a [`Conv`](super::Conv) on the results of [`PackInt8`] needs beyond its other fields.
#[derive(Clone, Copy, Debug)]
pub struct Int8 {
    /// What its weights were packed as.
    pub filter: Int8Filter,
    /// `None` if its last input has a grid for each part, from [`QuantizeParts`].
    pub source: Option<Grid>,
    /// That of the epilogue's residual.
    pub residual: Option<Grid>,
    /// That of the output.
    pub target: Option<Grid>,
}

/// Gives packed weights, and for each filter the sum of those, the scale and the bias.
#[derive(Debug, PartialEq)]
pub struct PackInt8 {
    /// Its first inputs are this one's.
    pub weights: RoundedWeights,
    /// The weights' sizes.
    pub filter: Int8Filter,
    /// Whether a bias follows.
    pub has_bias: bool,
    /// A normalisation to fold in, whose four weights are the last inputs.
    pub folding: Option<Folding>,
}

/// Copies values from one form to another. Its inputs are the data, any constants and any residual.
#[derive(Clone, Debug, Default)]
pub struct Convert {
    /// That of the data.
    pub source: Option<Grid>,
    /// Whether it first does what a [`Scale`](super::Scale) does.
    pub normalises: bool,
    /// What it does before it stores.
    pub epilogue: Epilogue,
    /// That of the epilogue's residual.
    pub residual: Option<Grid>,
    /// That of the output.
    pub target: Option<Grid>,
}

/// Gives levels, and the grid that spans each of so many equal parts.
#[derive(Debug)]
pub struct QuantizeParts(pub usize);
