//! Batch normalisation's backward pass, through its epilogue and with an addition of its own.

use mxrs_base::geometry::Channels;
use mxrs_cpu::norm::Followed;

use crate::kernel::NormGradient;
use crate::op::ScalarKind;
use crate::op::prelude::*;
use crate::op::standard::Standard;

impl NormGradient {
    fn gates_residual(&self) -> bool {
        self.norm.epilogue.clamp().is_some() && self.norm.epilogue.has_residual()
    }

    fn backward<T: Float>(&self, kernels: &dyn Kernels<T>, channels: Channels, mut call: Call<'_, '_>) {
        let [dy, x, gamma, beta, mean, inverse_deviation] = [0, 1, 2, 3, 4, 5].map(|index| call.input::<T>(index));
        let y = self.gates_residual().then(|| call.input(6));
        let addend = self.has_addend.then(|| call.input(call.inputs.len() - 1));
        let [dx, d_gamma, d_beta, d_residual] = call.outputs();
        let followed = match (y, self.norm.epilogue.open()) {
            (Some(y), _) => Followed::ByAddAndRelu { y, d_residual },
            (None, Some((low, high))) => Followed::ByClamp(T::from_f64(low.into()), T::from_f64(high.into())),
            (None, None) => Followed::ByNothing,
        };
        let (constants, inputs) =
            (self.norm.constants(gamma, [beta, mean, inverse_deviation]), [dy, x, mean, inverse_deviation]);
        let sums = kernels.normalise_backward(
            &constants.along(channels),
            (inputs, addend),
            followed,
            self.norm.momentum.is_some(),
            dx,
        );
        narrow(&sums[0], d_gamma);
        narrow(&sums[1], d_beta);
    }
}

impl Attributes for NormGradient {}

impl Operator for NormGradient {
    fn name(&self) -> &'static str {
        "_mxrs_batch_norm_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["head", "data", "gamma", "beta", "mean", "inverse_deviation"])
            .with_input_count(6 + usize::from(self.gates_residual()) + usize::from(self.has_addend))
            .with_output_count(3 + usize::from(self.gates_residual()))
    }

    /// What it differentiates by has the shapes of its own inputs.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok(inputs[1..4].iter().chain(self.gates_residual().then(|| &inputs[6])).map(|&input| input.clone()).collect())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let channels = self.norm.channels(call.shape(1))?;
        with_kernels!(call.dtype(), kernels => self.backward(kernels, channels, call));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let others = [self.gates_residual().then(|| &inputs[6]), inputs.last().filter(|_| self.has_addend)];
        let affine = self.norm.on_gpu(&inputs[1], [2, 3, 4, 5].map(|input| &inputs[input]))?;
        affine.backward(work, &inputs[0], others, self.norm.momentum.is_some(), outputs);
        Ok(())
    }

    /// The batch's statistics are taken from the data again, since they depend on it.
    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        ensure!(!self.gates_residual() && !self.has_addend, "it has no gradient once it is fused");
        let Channels { outer, count, inner } = self.norm.channels(&g.shape(Input(1)))?;
        let (mut head, x) = (g.widened(Input(0), [outer, count, inner])?, g.widened(Input(1), [outer, count, inner])?);
        let [gamma, beta, mean, inverse] = [2, 3, 4, 5].map(|input| g.widened(Input(input), [1, count, 1]));
        let gamma = if self.norm.fix_gamma { g.filled(&[1], 1.0, g.dtype(x))? } else { gamma? };
        let axes = self.norm.momentum.map(|_| &[0, 2][..]);
        let standard = match axes {
            Some(axes) => Standard::along(g, x, axes, self.norm.eps)?,
            None => Standard::by(g, x, mean?, inverse?)?,
        };
        if let Some((low, high)) = self.norm.epilogue.open() {
            let y = g.mul(standard.values, gamma).and_then(|scaled| g.add(scaled, beta?))?;
            for side in [ScalarKind::Greater.by(low.into()), ScalarKind::Lesser.by(high.into())] {
                head = g.apply(side, &[y]).and_then(|is_open| g.mul(head, is_open))?;
            }
        }
        let gradients = standard.gradients(g, head, gamma, axes, &[0, 2])?;
        g.back_through_norm(gradients)
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::NormGradient(self.clone()))
    }
}
