use crate::cpu::matmul::Finish;
use crate::cpu::norm::Source;

/// A filter's weights, as the user holds them or packed.
#[derive(Clone, Copy)]
pub(crate) enum Weights<'a, T> {
    Plain(&'a [T]),
    Packed(&'a [T]),
}

/// What a forward or backward-data pass reads.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a, T> {
    pub(crate) source: Source<'a, T>,
    pub(crate) weights: Weights<'a, T>,
    pub(crate) bias: Option<&'a [T]>,
    /// A residual needs a channels-last target.
    pub(crate) finish: Finish<'a, T>,
}
