use crate::matmul::BoundEpilogue;
use crate::norm::Source;

/// A filter's weights, as the user holds them or packed.
#[derive(Clone, Copy)]
pub enum Weights<'a, T> {
    Plain(&'a [T]),
    Packed(&'a [T]),
}

/// What a forward or backward-data pass reads.
#[derive(Clone, Copy)]
pub struct Operands<'a, T> {
    pub source: Source<'a, T>,
    pub weights: Weights<'a, T>,
    pub bias: Option<&'a [T]>,
    /// A residual needs a channels-last target.
    pub epilogue: BoundEpilogue<'a, T>,
}
