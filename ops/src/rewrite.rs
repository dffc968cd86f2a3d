//! What operators offer a graph compiler, which can then lay out, fold and fuse them without knowing any by name.

use crate::cpu::conv::Finish;
use crate::cpu::norm::Normalised;
use crate::cpu::number::Number;

/// The place of some channels in wider channels-last images.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Among {
    /// The first of them.
    pub first: usize,
    /// How many channels the wider images have.
    pub total: usize,
}

/// A normalisation and a clamp that a kernel can apply as it reads its first input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prologue {
    pub(crate) clamp: Option<(f64, f64)>,
}

impl Prologue {
    /// `constants` are the means, the scales and the betas.
    pub(crate) fn with<T: Number>(self, constants: &[T]) -> Normalised<'_, T> {
        let channels = constants.len() / 3;
        let clamp = self.clamp.map(|(low, high)| (T::from_f64(low), T::from_f64(high)));
        Normalised { constants: [0, 1, 2].map(|row| &constants[row * channels..][..channels]), clamp }
    }
}

/// An element-wise step that a kernel can take before it stores a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Adds another array.
    Add,
    /// Zeroes what is negative.
    Relu,
    /// Keeps values between bounds. Its gradient needs the value before it, which few operators can compute again.
    Clip(f64, f64),
}

/// The stages that an operator has taken on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Epilogue {
    pub(crate) residual: bool,
    pub(crate) clamp: Option<(f64, f64)>,
    /// The values strictly between which a gradient passes the clamp. Only what is computed in f32 is fused.
    pub(crate) open: Option<(f32, f32)>,
}

impl Epilogue {
    const RELU_OPEN: (f32, f32) = (0.0, f32::INFINITY);

    pub(crate) fn then(self, stage: Stage) -> Option<Self> {
        let ((low, high), open) = match stage {
            Stage::Add => return (self == Self::default()).then_some(Self { residual: true, ..self }),
            Stage::Relu => ((0.0, f64::INFINITY), Self::RELU_OPEN),
            Stage::Clip(low, high) => ((low, high), ((low as f32).next_down(), (high as f32).next_up())),
        };
        let clamp = |bound: f64| bound.at_least(low).at_most(high);
        let before = self.clamp.unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
        let open = self.open.map_or(open, |before| (before.0.max(open.0), before.1.min(open.1)));
        Some(Self { clamp: Some((clamp(before.0), clamp(before.1))), open: Some(open), ..self })
    }

    /// Whether the output tells where a gradient passes, as it does with a ReLU or no clamp at all.
    pub(crate) fn output_gates(&self) -> bool {
        self.open.is_none_or(|open| open == Self::RELU_OPEN)
    }

    /// `residual` is called only if there is one.
    pub(crate) fn finish<'a, T: Number>(&self, residual: impl FnOnce() -> &'a [T]) -> Finish<'a, T> {
        let clamp = self.clamp.map(|(low, high)| (T::from_f64(low), T::from_f64(high)));
        Finish { residual: self.residual.then(residual), in_place: false, clamp }
    }
}
