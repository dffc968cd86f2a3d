//! [`LeakyRelu`] as an operator.

use super::leaky_relu_attributes::{LeakyRelu, LeakyType};
use super::leaky_relu_gradient::LeakyGradient;
use crate::op::prelude::*;
use crate::op::{ScalarKind, Where};

impl Operator for LeakyRelu {
    fn name(&self) -> &'static str {
        "LeakyReLU"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.is_prelu() { &["data", "gamma"] } else { &["data"] }).with_outputs(if self.is_rrelu() {
            &["output", "mask"]
        } else {
            &["output"]
        })
    }

    fn properties(&self) -> Properties {
        Properties {
            is_elementwise: !self.is_prelu() && !self.is_rrelu(),
            is_random: self.is_rrelu() && self.lower_bound != self.upper_bound,
            ..Properties::LAYER
        }
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[data.get(self.channel_axis(data)).copied().unwrap_or(1)].into()])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_float(inputs)?;
        if inputs.get(1).is_some_and(|gamma| gamma.size() != 1) {
            check_weights(self, inputs)?;
        }
        Ok(smallvec![inputs[0].clone(); self.ports().output_count])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        if self.is_prelu() {
            let channels = self.channels(call.shape(0), call.shape(1).size());
            with_kernels!(call.dtype(), kernels => kernels.prelu(channels, call.input(0), call.input(1), call.output()));
        } else if self.is_rrelu() {
            with_float!(call.dtype(), T => self.rrelu::<T>(call));
        } else {
            with_kernels!(call.dtype(), kernels => self.forward(kernels, call.input(0), call.output()))?;
        }
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        let ((below, above), data) = (self.exponential(), inputs[0].shape());
        let text = match self.act_type {
            LeakyType::Leaky => "a > 0 ? a : a * p",
            LeakyType::Prelu => return Some(self.with_slopes(Expression::new(inputs, "a > 0 ? a : a * b"), 1, data)),
            LeakyType::Elu | LeakyType::Selu => "a > 0 ? a * q : expm1(a) * p",
            LeakyType::Gelu => "a * normal_distribution(a)",
            LeakyType::Rrelu => return None,
        };
        Some(Expression::new(inputs, text).numbers([below, above]))
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        if self.is_rrelu() {
            return Ok(vec![Some(g.mul(Head(0), Output(1))?)]);
        }
        let operands = &[Head(0), Input(0), Input(1)][..=self.ports().input_count];
        Ok(g.apply_many(LeakyGradient(self.clone()), operands)?.into_iter().map(Some).collect())
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        match self.act_type {
            LeakyType::Prelu => Some(Kernel::images(Self { channels_last: true, ..*self }, 1)),
            LeakyType::Gelu => Some(Kernel::Gating(Gating::Gelu)),
            _ => None,
        }
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::Inference => {
                let mean = self.lower_bound.midpoint(self.upper_bound);
                self.properties().is_random.then(|| self.clone().lower_bound(mean).upper_bound(mean).into())
            }
            Variant::Tolerant if self.is_prelu() => Some(BroadcastPrelu(self.clone()).into()),
            _ => None,
        }
    }
}

/// A PReLU whose slopes may have several axes, which are then the data's first ones.
#[derive(Debug)]
struct BroadcastPrelu(LeakyRelu);

impl Attributes for BroadcastPrelu {}

impl Recipe for BroadcastPrelu {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let (shape, mut slopes) = (g.shape(Input(0)), g.shape(Input(1)).to_vec());
        slopes.resize(shape.len().max(slopes.len()), 1);
        let slopes = g.reshape(Input(1), slopes.into()).and_then(|slopes| g.broadcast_to(slopes, &shape))?;
        let (is_positive, scaled) = (g.apply(ScalarKind::Greater.by(0.0), &[Input(0)])?, g.mul(Input(0), slopes)?);
        g.apply(Where::new(), &[is_positive, Input(0), scaled])
    }
}

impl Operator for BroadcastPrelu {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn ports(&self) -> Ports<'_> {
        self.0.ports()
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        self.0.weight_shapes(data)
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(if inputs[1].shape().len() > 1 { Definition::Recipe(self) } else { self.0.clone().into() })
    }
}
