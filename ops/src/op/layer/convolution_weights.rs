//! The operators that give a convolution's weights their gradient, and their packed form.

use super::batch_norm::Folding;
use super::convolution_passes::Pass;
use crate::cpu::conv::{Direction, Filter, Geometry, Method, TapOrder, pack, pack_backward, weight_gradient};
use crate::cpu::layout::Layout;
use crate::cpu::norm::Source;
use crate::cpu::simd::{Isa, with_isa};
use crate::cuda::kernels::convolution;
use crate::op::prelude::*;

#[derive(Clone, Debug)]
pub(super) struct WeightGradient {
    pub(super) geometry: Geometry,
    pub(super) on_images: bool,
    pub(super) prologue: Option<Prologue>,
    pub(super) shape: Shape,
}

impl Attributes for WeightGradient {}

impl Operator for WeightGradient {
    fn name(&self) -> &'static str {
        "_mxrs_convolution_weight_gradient"
    }

    fn input_names(&self) -> &[&'static str] {
        &["data", "head", "constants"][..2 + usize::from(self.prologue.is_some())]
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.shape, inputs[0].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (context, geometry) = (call.context, &self.geometry);
        with_simd!(call.dtype(), s => {
            let method = Method::choose(s, geometry, false);
            let x = Source { values: call.input(0), prologue: self.prologue.map(|prologue| prologue.with(call.input(2))) };
            weight_gradient(s, context, (geometry, method), (x, call.input(1)), call.output())
        })
    }

    fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        convolution::convolve(work, &self.geometry, convolution::Pass::Weights, [&inputs[0], &outputs[0], &inputs[1]]);
        Ok(())
    }

    /// Each of the three passes is linear in both its inputs, and has the other two as its gradients.
    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        ensure!(self.prologue.is_none(), "it has no gradient");
        let data = g.apply(Pass::backward(self.geometry, false, g.shape(Input(0))), &[Input(1), Head(0)])?;
        let head = g.apply(Pass::forward(self.geometry, false, g.shape(Input(1))), &[Input(0), Head(0)])?;
        Ok(vec![Some(data), Some(head)])
    }

    fn with_prologue(&self, prologue: Prologue) -> Option<Op> {
        let fits = self.on_images && self.geometry.input_layout == Layout::ChannelsLast && self.prologue.is_none();
        fits.then(|| Self { prologue: Some(prologue), ..self.clone() }.into())
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        self.geometry.flops()
    }
}

/// Gives packed f32 weights and a bias. It knows no image size, so plans that chose the same method share its result.
#[derive(Debug, PartialEq)]
pub(super) struct Pack {
    pub(super) filter: Filter,
    pub(super) method: Method,
    pub(super) bias: bool,
    pub(super) folding: Option<Folding>,
    /// For a transposed convolution, which is a backward-data pass.
    pub(super) backward: Option<TapOrder>,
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

    fn input_names(&self) -> &[&'static str] {
        match (self.bias, self.folding) {
            (true, Some(_)) => &["weight", "bias", "gamma", "beta", "moving_mean", "moving_var"],
            (false, Some(_)) => &["weight", "gamma", "beta", "moving_mean", "moving_var"],
            (true, None) => &["weight", "bias"],
            (false, None) => &["weight"],
        }
    }

    fn output_names(&self) -> &[&'static str] {
        &["weight", "bias"]
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        fn packed_len<S: Simd>(_: S, filter: &Filter, direction: Direction) -> usize {
            filter.packed_len::<S>(direction)
        }
        let (direction, outputs) = match self.backward {
            Some(_) => (Direction::Backward, self.filter.channels),
            None => (Direction::Forward, self.filter.filters),
        };
        let len = with_isa!(Isa::current()?, s => packed_len(s, &self.method.packed_filter(&self.filter), direction));
        Ok(smallvec![Spec::new([len], DType::F32)?, Spec::new([outputs], DType::F32)?])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let inputs: Vec<&[f32]> = (0..call.inputs.len()).map(|index| call.input(index)).collect();
        let (context, [packed, bias]) = (call.context, call.outputs());
        if self.bias {
            bias.copy_from_slice(inputs[1])
        } else {
            bias.fill(0.0)
        }
        let scale = self.folding.zip(inputs.last_chunk()).map(|(folding, norm)| folding.fold(*norm, bias));
        bias.iter_mut().for_each(|bias| *bias = bias.flushed());
        let weights = (inputs[0], scale.as_deref());
        with_isa!(Isa::current()?, s => match &self.backward {
            Some(order) => pack_backward(s, context, (&self.filter, self.method, order), weights, packed),
            None => pack(s, context, (&self.filter, self.method), weights, packed),
        })
    }
}
