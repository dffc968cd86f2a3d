//! The forward and backward-data passes, which convolutions and dense layers share.

use mxrs_base::geometry::{Channels, Direction};
use mxrs_cpu::conv::{BoundEpilogue, Operands, Weights};
use mxrs_cpu::norm::Source;
use mxrs_cuda::kernels::{convolution, epilogue};

use super::int8;
use crate::kernel::{Conv, ConvWeightGradient};
use crate::op::Gate;
use crate::op::prelude::*;

fn convolve<T: Float>(conv: &Conv, kernels: &dyn Kernels<T>, mut call: Call<'_, '_>) -> Result<()> {
    let input = |at: Option<usize>| at.map(|at| call.input::<T>(at));
    let operands = Operands {
        source: Source::new(&call.input(0)[conv.first_channels.0..], conv.prologue.zip(input(conv.constants_input()))),
        weights: if conv.packed.is_some() { Weights::Packed(call.input(1)) } else { Weights::Plain(call.input(1)) },
        bias: input(conv.bias_input()),
        epilogue: BoundEpilogue {
            in_place: conv.in_place,
            gating: conv.gating,
            ..BoundEpilogue::new(&conv.epilogue, input(conv.residual_input()))
        },
    };
    let method = conv.packed.unwrap_or_else(|| kernels.convolution_method(&conv.geometry, conv.precision, false));
    let (context, target) = (call.context, &mut call.output()[conv.first_channels.1..]);
    kernels.convolve(context, &conv.geometry, (conv.direction, method), operands, target)
}

impl Attributes for Conv {}

impl Operator for Conv {
    fn name(&self) -> &'static str {
        match self.direction {
            Direction::Forward => "_mxrs_convolution",
            Direction::Backward => "_mxrs_convolution_data_gradient",
        }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "weight"]).with_input_count(
            2 + [self.bias_input(), self.residual_input(), self.constants_input()].iter().flatten().count(),
        )
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.shape, self.int8.map_or(inputs[0].dtype(), |it| int8::dtype_on(it.target)))
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        match self.int8 {
            Some(int8) => int8::convolve(self, int8, call),
            None => with_kernels!(call.dtype(), kernels => convolve(self, kernels, call)),
        }
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (source, weights, target) = (&inputs[0], &inputs[1], &outputs[0]);
        match self.direction {
            Direction::Forward => {
                convolution::convolve(work, &self.geometry, convolution::Pass::Output, [source, weights, target])
            }
            Direction::Backward => {
                convolution::convolve(work, &self.geometry, convolution::Pass::Input, [target, weights, source])
            }
        }
        if self.has_bias || !self.epilogue.is_empty() {
            let channels = Channels::around(&self.shape, self.channel_axis());
            let (y, residual) =
                (target.by_channel(channels), self.residual_input().map(|at| inputs[at].by_channel(channels)));
            let map = Map::over(&y).update("y", &y).read_or(
                "bias",
                self.bias_input().map(|at| inputs[at].per_channel()).as_ref(),
                0.0,
            );
            let (map, code) = epilogue::ending(&self.epilogue, map, "y + bias", residual.as_ref());
            map.run(work, &code);
        }
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        ensure!(self.packed.is_none() && self.prologue.is_none() && !self.in_place, "it has no gradient");
        let head =
            if self.epilogue.clamp().is_some() { g.apply(Gate::Positive, &[Head(0), Output(0)])? } else { Head(0) };
        let (direction, ends) = match self.direction {
            Direction::Forward => (Direction::Backward, [Input(0), head]),
            Direction::Backward => (Direction::Forward, [head, Input(0)]),
        };
        let Self { geometry, on_images, precision, .. } = *self;
        let back = Self { direction, on_images, precision, ..Self::forward(geometry, false, g.shape(Input(0))) };
        let weight = g.apply(
            ConvWeightGradient { geometry, on_images, precision, prologue: None, shape: g.shape(Input(1)) },
            &ends,
        )?;
        let mut gradients = vec![None, Some(weight)];
        if self.has_bias {
            let sum = g.sum(head, (0..self.shape.len()).filter(|&axis| axis != self.channel_axis()))?;
            gradients.push(Some(g.reshape(sum, g.shape(Input(2)))?));
        }
        // Last, so that an addition that follows can be fused without holding the head any longer.
        gradients[0] = Some(g.apply(back, &[head, Input(1)])?);
        gradients.extend(self.residual_input().map(|_| Some(head)));
        Ok(gradients)
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        self.geometry.flops()
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::Conv(self.clone()))
    }
}
