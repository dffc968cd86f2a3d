//! A BatchNorm by moving statistics that has no convolution before it to be folded into, with its constants prepared.

use std::ops::Range;

use super::batch_norm::Folding;
use crate::cpu::channels::Channels;
use crate::cpu::norm::Affine;
use crate::cpu::simd::{Isa, with_isa};
use crate::op::prelude::*;

pub(super) fn prepacked(folding: Folding) -> Prepacked {
    Prepacked { pack: Constants(folding).into(), run: Normalise(Epilogue::default()).into(), is_leaner_whole: false }
}

/// Gives the means, the scales and the betas, one after the other and without denormals.
#[derive(Debug, PartialEq)]
struct Constants(Folding);

impl Attributes for Constants {
    fn equals(&self, other: &dyn std::any::Any) -> bool {
        same_fields(self, other)
    }
}

impl Operator for Constants {
    fn name(&self) -> &'static str {
        "_mxrs_pack"
    }

    fn input_names(&self) -> &[&'static str] {
        &["gamma", "beta", "moving_mean", "moving_var"]
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output([3 * inputs[0].size()], DType::F32)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let weights @ [_, beta, mean, _] = [0, 1, 2, 3].map(|index| call.input::<f32>(index));
        let scale = self.0.fold(weights, &mut vec![0.0; beta.len()]);
        for (constant, value) in call.output::<f32>().iter_mut().zip([mean, &scale, beta].into_iter().flatten()) {
            *constant = value.flushed();
        }
        Ok(())
    }
}

/// Works along the last axis.
#[derive(Debug)]
struct Normalise(Epilogue);

impl Attributes for Normalise {}

impl Operator for Normalise {
    fn name(&self) -> &'static str {
        "_mxrs_normalise"
    }

    fn input_names(&self) -> &[&'static str] {
        &["data", "constants", "residual"][..2 + usize::from(self.0.residual)]
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let channels = Channels::around(call.shape(0), call.shape(0).len() - 1);
        let [mean, scale, beta] = [0, 1, 2].map(|row| &call.input(1)[row * channels.count..][..channels.count]);
        let (affine, finish) = (Affine { channels, mean, scale, beta }, self.0.finish(|| call.input(2)));
        with_isa!(Isa::current()?, s => affine.forward(s, call.input(0), finish, call.output()));
        Ok(())
    }

    fn with_stage(&self, stage: Stage, _: bool) -> Option<Op> {
        Some(Self(self.0.then(stage)?).into())
    }

    fn as_prologue(&self, _: &[&Spec]) -> Option<(Prologue, Option<Op>)> {
        (!self.0.residual).then_some((Prologue { clamp: self.0.clamp }, None))
    }

    fn banded(&self, _: &[&Spec], rows: &Range<usize>) -> Option<Banded> {
        Some(Banded { op: Self(self.0).into(), reads: rows.clone(), planar: false })
    }
}
