//! What MXNet's trainers compute beside their steps: checks, norms and layer-wise rates.

use super::prelude::*;
use crate::attributes::Reader;

/// One number for each input, as a vector of float32.
fn of_each(g: &mut Rule<'_>, number: impl Fn(&mut Rule<'_>, Slot) -> Result<Slot>) -> Result<Slot> {
    let count = g.inputs().len();
    let single = |input| number(g, Input(input)).and_then(|it| g.as_type(it, DType::F32));
    let numbers: Vec<_> = (0..count).map(single).collect::<Result<_>>()?;
    g.joined(&numbers, 0)
}

fn all_finite(g: &mut Rule<'_>) -> Result<Slot> {
    // Zero times an infinity or a NaN is a NaN.
    let sums = of_each(g, |g, x| g.scale(x, 0.0).and_then(|x| g.apply(op::SumOfSquares, &[x])))?;
    g.sum(sums, [0]).and_then(|sum| g.apply(ScalarKind::Equal.by(0.0), &[sum]))
}

/// Each rate times its layer's trust, from the rates, the weights' and the gradients' sums of squares, and the decays.
fn lars_rates(g: &mut Rule<'_>, [eta, eps, rescale]: [f64; 3]) -> Result<Slot> {
    same_shape(g.inputs())?;
    let (weights, gradients) = (g.apply(Unary::Sqrt, &[Input(1)])?, g.apply(Unary::Sqrt, &[Input(2)])?);
    let (slope, decay) = (g.scale(gradients, rescale)?, g.mul(Input(3), weights)?);
    let change = g.add(slope, decay).and_then(|change| g.apply(ScalarKind::Plus.by(eps), &[change]))?;
    let trust = g.scale(weights, eta).and_then(|allowed| g.div(allowed, change))?;
    let (has_norms, rates) = (g.binary(Arithmetic::LogicalAnd, weights, gradients)?, g.mul(Input(0), trust)?);
    g.choose(has_norms, rates, Input(0))
}

pub(super) fn register(registry: &mut Registry) {
    let count = |a: &mut Reader<'_, '_>| a.or("num_arrays", 1).and_then(|count| some_inputs(count).map(|()| count));
    let several = Form::Counted { count, is_random: false };
    for (name, form) in [("all_finite", Form::Takes(1)), ("multi_all_finite", several)] {
        registry.compose(&[name], form, |a| {
            ensure!(a.or("init_output", true)?, "without init_output it would read its own output");
            steps(all_finite)
        });
    }
    registry.compose(&["multi_sum_sq"], several, |_| steps(|g| of_each(g, |g, x| g.apply(op::SumOfSquares, &[x]))));
    registry.compose(&["multi_lars"], Form::Takes(4), |a| {
        let settings = [a.require("eta")?, a.require("eps")?, a.or("rescale_grad", 1.0)?];
        steps(move |g| lars_rates(g, settings))
    });
}
