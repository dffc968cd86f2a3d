//! The operators that give a convolution's weights their gradient, and their packed form.

use mxrs_base::geometry::Direction;
use mxrs_cpu::norm::Source;
use mxrs_cuda::kernels::convolution;

use crate::kernel::{Conv, ConvWeightGradient, Pack};
use crate::op::prelude::*;

impl Attributes for ConvWeightGradient {}

impl Operator for ConvWeightGradient {
    fn name(&self) -> &'static str {
        "_mxrs_convolution_weight_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "head", "constants"][..2 + usize::from(self.prologue.is_some())])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.shape, inputs[0].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_kernels!(call.dtype(), kernels => {
            let x = Source::new(call.input(0), self.prologue.map(|prologue| (prologue, call.input(2))));
            let method = kernels.convolution_method(&self.geometry, self.precision, false);
            kernels.weight_gradient(call.context, (&self.geometry, method), x, call.input(1), call.output())
        })
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        convolution::convolve(work, &self.geometry, convolution::Pass::Weights, [&inputs[0], &outputs[0], &inputs[1]]);
        Ok(())
    }

    /// Each of the three passes is linear in both its inputs, and has the other two as its gradients.
    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        ensure!(self.prologue.is_none(), "it has no gradient");
        let data = g.apply(Conv::backward(self.geometry, false, g.shape(Input(0))), &[Input(1), Head(0)])?;
        let head = g.apply(Conv::forward(self.geometry, false, g.shape(Input(1))), &[Input(0), Head(0)])?;
        Ok(vec![Some(data), Some(head)])
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::ConvWeightGradient(self.clone()))
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        self.geometry.flops()
    }
}

impl Attributes for Pack {
    fn equals(&self, other: &dyn std::any::Any) -> bool {
        same_fields(self, other)
    }
}

impl Operator for Pack {
    fn name(&self) -> &'static str {
        "_mxrs_pack"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(match (self.has_bias, self.folding) {
            (true, Some(_)) => &["weight", "bias", "gamma", "beta", "moving_mean", "moving_var"],
            (false, Some(_)) => &["weight", "gamma", "beta", "moving_mean", "moving_var"],
            (true, None) => &["weight", "bias"],
            (false, None) => &["weight"],
        })
        .with_outputs(&["weight", "bias"])
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        let (direction, outputs) = match self.backward {
            Some(_) => (Direction::Backward, self.filter.channels),
            None => (Direction::Forward, self.filter.filters),
        };
        let len = mxrs_cpu::for_f32()?.packed_len(&self.filter, self.method, direction);
        Ok(smallvec![Spec::new([len], DType::F32)?, Spec::new([outputs], DType::F32)?])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let inputs: Vec<&[f32]> = (0..call.inputs.len()).map(|index| call.input(index)).collect();
        let (context, [packed, bias]) = (call.context, call.outputs());
        if self.has_bias {
            bias.copy_from_slice(inputs[1])
        } else {
            bias.fill(0.0)
        }
        let scale = self.folding.zip(inputs.last_chunk()).map(|(folding, norm)| folding.fold(*norm, bias));
        bias.iter_mut().for_each(|bias| *bias = bias.flushed());
        let packing = (&self.filter, self.method, self.backward.as_ref());
        mxrs_cpu::for_f32()?.pack(context, packing, inputs[0], scale.as_deref(), packed)
    }
}
