//! The gradient of a [`LeakyRelu`], and the gradient of that.

use std::f64::consts::TAU;

use mxrs_base::geometry::Channels;
use mxrs_cpu::activation::Curve;
use mxrs_cpu::elementwise::zip_vectorized;

use super::leaky_relu_attributes::{LeakyRelu, LeakyType};
use crate::op::prelude::*;
use crate::op::{Arithmetic, Binary, Gate, Scalar, ScalarKind, Unary};

#[derive(Debug)]
pub(super) struct LeakyGradient(pub(super) LeakyRelu);

fn backward<T: Float>(kernels: &dyn Kernels<T>, op: &LeakyRelu, [dy, x]: [&[T]; 2], dx: &mut [T]) -> Result<()> {
    let (below, above) = op.exponential::<T>();
    match op.function() {
        LeakyType::Leaky | LeakyType::Prelu | LeakyType::Rrelu => zip_vectorized(
            [dy, x],
            dx,
            #[inline(always)]
            move |dy, x| dy * if x > T::zero() { above } else { below },
        ),
        LeakyType::Elu | LeakyType::Selu => zip_vectorized(
            [dy, x],
            dx,
            #[inline(always)]
            move |dy, x| dy * if x > T::zero() { above } else { x.fast_exp() * below },
        ),
        LeakyType::Gelu => {
            kernels.activate(Curve::GeluGradient(dy), x, dx);
            Ok(())
        }
    }
}

fn prelu_backward<T: Float>(kernels: &dyn Kernels<T>, channels: Channels, mut call: Call<'_, '_>) {
    let (given, [dx, d_slopes]) = ([0, 1, 2].map(|input| call.input(input)), call.outputs());
    narrow(&kernels.prelu_backward(channels, given, dx), d_slopes);
}

impl Attributes for LeakyGradient {}

impl Operator for LeakyGradient {
    fn name(&self) -> &'static str {
        "_mxrs_leaky_relu_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["head", "data", "gamma"][..=self.0.ports().input_count]).with_outputs(self.0.ports().inputs)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok(inputs[1..].iter().map(|&input| input.clone()).collect())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        if self.0.is_prelu() {
            let channels = self.0.channels(call.shape(1), call.shape(2).size());
            with_kernels!(call.dtype(), kernels => prelu_backward(kernels, channels, call));
        } else {
            with_kernels!(call.dtype(), kernels => {
                backward(kernels, &self.0, [call.input(0), call.input(1)], call.output())
            })?;
        }
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        let text = match self.0.function() {
            LeakyType::Leaky | LeakyType::Rrelu => "a * (b > 0 ? q : p)",
            LeakyType::Elu | LeakyType::Selu => "a * (b > 0 ? q : exp(b) * p)",
            LeakyType::Gelu => "a * (normal_distribution(b) + b * r * exp(b * b / -2))",
            LeakyType::Prelu => return None,
        };
        let (below, above) = self.0.exponential();
        Some(Expression::new(inputs, text).numbers([below, above, TAU.sqrt().recip()]))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let [dy, x, slopes] = inputs else {
            return work.go_by_definition();
        };
        let [dy, x, dx] =
            [dy, x, &outputs[0]].map(|array| array.by_channel(self.0.channels(&x.shape(), slopes.size())));
        let map = Map::over(&x).read("dy", &dy).read("x", &x).read("slope", &slopes.per_channel()).write("dx", &dx);
        let totals =
            map.fold(work, &[true, false, true], Total::Sum, "(dx = x > 0 ? dy : dy * slope, x > 0 ? T(0) : dy * x)");
        Map::over(&outputs[1]).totals(&totals).write("y", &outputs[1]).run(work, "y = total.value;");
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let operands = &[Head(0), Input(1), Input(2)][..self.ports().input_count];
        let of_head = g.apply(Self(self.0.clone()), operands)?;
        let of_data = match self.0.function() {
            LeakyType::Leaky | LeakyType::Rrelu => None,
            LeakyType::Prelu => return self.prelu_gradient(g, of_head),
            // Below zero the second derivative equals the first.
            LeakyType::Elu | LeakyType::Selu => {
                let weighted = g.mul(Head(0), Output(0))?;
                Some(below_zero(g, weighted)?)
            }
            // `(2 - x^2)` times the normal density.
            LeakyType::Gelu => {
                let square = g.apply(Unary::Square, &[Input(1)])?;
                let exponent = g.scale(square, -0.5)?;
                let factors =
                    [g.apply(Unary::Exp, &[exponent])?, g.apply(Scalar::new(ScalarKind::RMinus, 2.0), &[square])?];
                let product = [Input(0), factors[0], factors[1]].into_iter().try_fold(Head(0), |a, b| g.mul(a, b))?;
                Some(g.scale(product, TAU.sqrt().recip())?)
            }
        };
        Ok(vec![Some(of_head), of_data])
    }
}

/// `values` where a [`LeakyGradient`]'s data is not positive, and zero elsewhere.
fn below_zero(g: &mut Rule<'_>, values: Slot) -> Result<Slot> {
    let above = g.apply(Gate::Positive, &[values, Input(1)])?;
    g.sub(values, above)
}

impl LeakyGradient {
    /// `through_data` is what reaches the head through the first output.
    fn prelu_gradient(&self, g: &mut Rule<'_>, through_data: Slot) -> Result<Slots> {
        let (data, slopes) = (g.shape(Input(1)), g.shape(Input(2)));
        let along = |axis| if axis == self.0.channel_axis(&data) { slopes.size() } else { 1 };
        let spread: Shape = (0..data.len()).map(along).collect();
        let slope_heads = g.reshape(Head(1), spread.clone())?;
        let (low_data, low_head) = (below_zero(g, Input(1))?, below_zero(g, Input(0))?);
        let through_slopes = g.mul(low_data, slope_heads)?;
        let of_head = g.apply(Binary::broadcast(Arithmetic::Add), &[through_data, through_slopes])?;
        let terms = g.mul(low_head, Head(0))?;
        let sums = g.sum_to(terms, spread)?;
        Ok(vec![Some(of_head), Some(g.mul(low_head, slope_heads)?), Some(g.reshape(sums, slopes)?)])
    }
}
