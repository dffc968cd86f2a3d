//! What operators offer a graph compiler, which can then lay out, fold and fuse them without knowing any by name.

use crate::cpu::conv::Finish;
use crate::cpu::number::Number;
use crate::operator::Op;

/// An operator that writes NHWC.
pub struct ChannelsLast {
    /// The operator.
    pub op: Op,
    /// How many of its first inputs it reads as NHWC. It reads the others as they were.
    pub images: usize,
}

/// An operator in two halves.
pub struct Prepacked {
    /// Reads every input but the first, and then those of the folded normalisation.
    pub pack: Op,
    /// Reads the first input, and then the outputs of `pack`.
    pub run: Op,
}

/// An element-wise step that a kernel can take before it stores a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Adds another array.
    Add,
    /// Zeroes what is negative.
    Relu,
    /// Keeps values between bounds. Its gradient needs the value before it, so it is fused only where none is wanted.
    Clip(f64, f64),
}

/// The stages that an operator has taken on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Epilogue {
    pub(crate) residual: bool,
    pub(crate) clamp: Option<(f64, f64)>,
}

impl Epilogue {
    const RELU: (f64, f64) = (0.0, f64::INFINITY);

    pub(crate) fn then(self, stage: Stage) -> Option<Self> {
        let (low, high) = match stage {
            Stage::Add => return (self == Self::default()).then_some(Self { residual: true, clamp: None }),
            Stage::Relu => Self::RELU,
            Stage::Clip(low, high) => (low, high),
        };
        let clamp = |bound: f64| bound.at_least(low).at_most(high);
        let before = self.clamp.unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
        Some(Self { clamp: Some((clamp(before.0), clamp(before.1))), ..self })
    }

    /// Whether the gradient must pass a ReLU. Fails for any other clamp.
    pub(crate) fn has_relu(&self) -> crate::Result<bool> {
        crate::ensure!(self.clamp.is_none_or(|clamp| clamp == Self::RELU), "it has no gradient with a fused clip");
        Ok(self.clamp.is_some())
    }

    /// `residual` is called only if there is one.
    pub(crate) fn finish<'a, T: Number>(&self, residual: impl FnOnce() -> &'a [T]) -> Finish<'a, T> {
        let clamp = self.clamp.map(|(low, high)| (T::from_f64(low), T::from_f64(high)));
        Finish { residual: self.residual.then(residual), clamp }
    }
}
