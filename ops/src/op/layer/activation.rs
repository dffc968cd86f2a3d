use mxrs_cpu::activation::Curve;
use mxrs_cpu::elementwise::map;

use crate::op::Unary;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Activation"], Activation::parse);
}

choice! {
    /// The function of an [`Activation`].
    ActType { Relu = "relu", Sigmoid = "sigmoid", Tanh = "tanh", SoftRelu = "softrelu", Softsign = "softsign" }
}

attributes! {
    /// `Activation`: one of the usual non-linear functions.
    Activation {
        required { act_type: ActType }
        inner {
            /// Whether it is a ReLU that makes a NaN zero, as those of oneDNN and cuDNN do.
            drops_nan: bool
        }
    }
}

impl Activation {
    /// The same function as an operator of its own. Only softrelu has none.
    pub fn unary(&self) -> Option<Unary> {
        match self.act_type {
            ActType::Relu => Some(Unary::Relu),
            ActType::Sigmoid => Some(Unary::Sigmoid),
            ActType::Tanh => Some(Unary::Tanh),
            ActType::Softsign => Some(Unary::Softsign),
            ActType::SoftRelu => None,
        }
    }
}

impl Operator for Activation {
    fn name(&self) -> &'static str {
        "Activation"
    }

    fn properties(&self) -> Properties {
        Properties { is_proportional: true, ..Properties::ELEMENTWISE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_float(inputs)?;
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        if self.drops_nan {
            return with_float!(call.dtype(), T => {
                map(call.input::<T>(0), call.output(), |x| if x > 0.0 { x } else { 0.0 });
                Ok(())
            });
        }
        if let Some(unary) = self.unary() {
            return unary.run(call);
        }
        with_kernels!(call.dtype(), kernels => kernels.activate(Curve::SoftRelu, call.input(0), call.output()));
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        if self.drops_nan {
            return Some(Expression::new(inputs, "a > 0 ? a : T(0)"));
        }
        let soft_relu = || Some(Expression::new(inputs, "at_least(a, T(0)) + log1p(exp(-fabs(a)))"));
        self.unary().map_or_else(soft_relu, |unary| unary.expression(inputs))
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        if let Some(unary) = self.unary() {
            return unary.gradient(g);
        }
        let slope = g.apply(Unary::Sigmoid, &[Input(0)])?;
        Ok(vec![Some(g.mul(Head(0), slope)?)])
    }

    fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        if self.drops_nan { Some(Kernel::Pointwise(PostOp::ReluDroppingNan)) } else { self.unary()?.lower(inputs) }
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        (variant == Variant::Tolerant && self.act_type == ActType::Relu)
            .then(|| Self { drops_nan: true, ..*self }.into())
    }
}
