//! A BatchNorm by moving statistics that has no convolution before it to be folded into, with its constants prepared.

use mxrs_base::geometry::Channels;
use mxrs_cpu::conv::BoundEpilogue;
use mxrs_cpu::norm::Affine;

use crate::kernel::{Folding, Scale, ScaleConstants};
use crate::op::prelude::*;

impl Folding {
    /// Moves `bias` through the normalisation, and returns the factor for each channel's weights.
    pub(super) fn fold<T: Float>(&self, [gamma, beta, mean, variance]: [&[T]; 4], bias: &mut [T]) -> Vec<T> {
        let fold = |(channel, bias): (usize, &mut T)| {
            let gamma = if self.fix_gamma { 1.0 } else { gamma[channel].as_f64() };
            let scale = gamma / (variance[channel].as_f64() + self.eps).sqrt();
            *bias = T::from_f64((bias.as_f64() - mean[channel].as_f64()) * scale + beta[channel].as_f64());
            T::from_f64(scale)
        };
        bias.iter_mut().enumerate().map(fold).collect()
    }
}

impl Attributes for ScaleConstants {
    fn equals(&self, other: &dyn std::any::Any) -> bool {
        same_fields(self, other)
    }
}

impl Operator for ScaleConstants {
    fn name(&self) -> &'static str {
        "_mxrs_pack"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["gamma", "beta", "moving_mean", "moving_var"])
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

impl Attributes for Scale {}

impl Operator for Scale {
    fn name(&self) -> &'static str {
        "_mxrs_normalise"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "constants", "residual"][..2 + usize::from(self.epilogue.has_residual())])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let channels = Channels::around(call.shape(0), call.shape(0).len() - 1);
        let [mean, scale, beta] =
            [0, 1, 2].map(|row| &call.input(Self::CONSTANTS_INPUT)[row * channels.count..][..channels.count]);
        let epilogue =
            BoundEpilogue::new(&self.epilogue, self.epilogue.has_residual().then(|| call.input(Self::RESIDUAL_INPUT)));
        mxrs_cpu::for_f32()?.normalise(&Affine { channels, mean, scale, beta }, call.input(0), epilogue, call.output());
        Ok(())
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::Scale(self.clone()))
    }
}
