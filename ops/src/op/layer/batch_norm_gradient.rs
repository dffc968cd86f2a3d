//! BatchNorm's backward pass, with the stages that were fused behind it and an addition of its own.

use super::BatchNorm;
use crate::cpu::channels::Channels;
use crate::cpu::norm::Followed;
use crate::op::prelude::*;

/// Gives the gradients of the data, gamma and beta, and of a residual that lies behind a ReLU.
#[derive(Clone, Debug)]
pub(crate) struct BatchNormGradient {
    pub(super) norm: BatchNorm,
    /// What followed the normalisation.
    pub(super) epilogue: Epilogue,
    /// Whether the statistics were the batch's own.
    pub(super) from_batch: bool,
    /// Whether its last input is added to the data's gradient.
    pub(super) addend: bool,
}

impl BatchNormGradient {
    fn gates_residual(&self) -> bool {
        self.epilogue.clamp.is_some() && self.epilogue.residual
    }

    /// The channels over each of which the data's gradient adds up to zero: shifting a channel changes nothing.
    pub(crate) fn balanced_channels(&self, shape: &Shape) -> Option<Channels> {
        self.norm.channels(shape).ok().filter(|_| self.from_batch && !self.addend)
    }

    fn backward<S: Simd>(&self, s: S, channels: Channels, mut call: Call<'_, '_>) {
        let [dy, x, gamma, beta, mean, inverse_deviation] = [0, 1, 2, 3, 4, 5].map(|index| call.input::<S::T>(index));
        let y = self.gates_residual().then(|| call.input(6));
        let addend = self.addend.then(|| call.input(call.inputs.len() - 1));
        let [dx, d_gamma, d_beta, d_residual] = call.outputs();
        let followed = match (y, self.epilogue.open) {
            (Some(y), _) => Followed::ByAddAndRelu { y, d_residual },
            (None, Some((low, high))) => Followed::ByClamp(S::T::from_f64(low.into()), S::T::from_f64(high.into())),
            (None, None) => Followed::ByNothing,
        };
        let (constants, inputs) =
            (self.norm.constants(gamma, [beta, mean, inverse_deviation]), [dy, x, mean, inverse_deviation]);
        let sums = constants.along(channels).backward(s, (inputs, addend), followed, self.from_batch, dx);
        narrow(&sums[0], d_gamma);
        narrow(&sums[1], d_beta);
    }
}

impl Attributes for BatchNormGradient {}

impl Operator for BatchNormGradient {
    fn name(&self) -> &'static str {
        "_mxrs_batch_norm_gradient"
    }

    fn input_names(&self) -> &[&'static str] {
        &["head", "data", "gamma", "beta", "mean", "inverse_deviation"]
    }

    fn input_count(&self) -> usize {
        6 + usize::from(self.gates_residual()) + usize::from(self.addend)
    }

    /// What it differentiates by has the shapes of its own inputs.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok(inputs[1..4].iter().chain(self.gates_residual().then(|| &inputs[6])).map(|&input| input.clone()).collect())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let channels = self.norm.channels(call.shape(1))?;
        with_simd!(call.dtype(), s => self.backward(s, channels, call));
        Ok(())
    }

    fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let others = [self.gates_residual().then(|| &inputs[6]), inputs.last().filter(|_| self.addend)];
        let affine = self.norm.on_gpu(&inputs[1], [2, 3, 4, 5].map(|input| &inputs[input]))?;
        affine.backward(work, &inputs[0], others, self.from_batch, outputs);
        Ok(())
    }

    fn with_stage(&self, stage: Stage, _: bool) -> Option<Op> {
        (stage == Stage::Add && !self.addend).then(|| Self { addend: true, ..self.clone() }.into())
    }
}
