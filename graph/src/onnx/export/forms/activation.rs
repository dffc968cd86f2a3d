//! Activations, softmax and the loss heads.

use super::functions;
use super::prelude::*;

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, op: &op::Activation| {
        op.unary().map_or_else(|| Ok(n.data().map("Softplus")), |function| functions::apply(function, n.data()))
    });
    forms.add(leaky_relu);
    forms.add(|n, op: &op::HardSigmoid| Ok(n.data().map("HardSigmoid").set("alpha", op.alpha).set("beta", op.beta)));
    forms.add(softmax);
    forms.add(|n, op: &op::SoftmaxActivation| {
        Ok(n.data().map("Softmax").set("axis", if op.mode == op::SoftmaxMode::Channel { 1 } else { -1i64 }))
    });
    forms.add(softmax_output);
    forms.add(|n, _: &op::MakeLoss| Ok(n.data()));
    forms.add(|n, _: &op::WarpCtc| Ok(n.data().map("Softmax").set("axis", -1i64)));
    forms.add(|n, _: &op::SvmOutput| Ok(n.data()));
    forms.add(|n, op: &op::RegressionOutput| {
        op.prediction().downcast().map_or(Ok(n.data()), |&function| functions::apply(function, n.data()))
    });
    forms.add(|n, _: &op::SoftmaxCrossEntropy| {
        let labels = n.inputs[1].cast(DType::I64).unsqueeze([1]);
        let picked = n.data().wide().map("LogSoftmax").op("GatherElements", &[labels]).set("axis", 1i64);
        n.fit(picked.map("ReduceSum").map("Neg"))
    });
}

fn leaky_relu<'g>(n: &Node<'_, 'g>, op: &op::LeakyRelu) -> Result<Value<'g>> {
    let (x, slope) = (n.data(), op.slope);
    let mean_slope = (op.lower_bound + op.upper_bound) / 2.0;
    Ok(match op.act_type {
        op::LeakyType::Leaky => x.map("LeakyRelu").set("alpha", slope),
        op::LeakyType::Rrelu => {
            let mask = x.is("Greater", 0.0).choose(x.number(1.0), mean_slope);
            n.several([x.map("LeakyRelu").set("alpha", mean_slope), mask])?
        }
        op::LeakyType::Elu => x.map("Elu").set("alpha", slope),
        op::LeakyType::Selu => x.map("Selu"),
        op::LeakyType::Gelu => x.map("Gelu"),
        op::LeakyType::Prelu if n.rank(1) == 1 => x.op("PRelu", &[n.inputs[1].unsqueeze(1..n.rank(0) - 1)]),
        op::LeakyType::Prelu => x.op("PRelu", &[n.inputs[1].unsqueeze(n.rank(1)..n.rank(0))]),
        other => bail!("with act_type={other:?}"),
    })
}

fn softmax<'g>(n: &Node<'_, 'g>, op: &op::Softmax) -> Result<Value<'g>> {
    let function = if op.form == op::SoftmaxForm::Log { "LogSoftmax" } else { "Softmax" };
    let sign = if op.form == op::SoftmaxForm::Min { -1.0 } else { 1.0 };
    let (axis, temperature) = (n.axis(op.axis), sign * op.temperature.unwrap_or(1.0));
    let x = if n.output().dtype.size() > n.data().dtype.size() { n.data().cast(n.output().dtype) } else { n.data() };
    let x = if temperature == 1.0 { x } else { x.wide() / temperature };
    let Some(lengths) = n.inputs.get(1) else { return Ok(x.map(function).set("axis", axis)) };
    let lengths = if n.rank(0) > 1 { lengths.unsqueeze([axis]) } else { *lengths };
    let inside = n.len(0, axis).count_up().unsqueeze(1..n.rank(0) - axis).is("Less", lengths.cast(DType::I64));
    Ok(inside.choose(inside.choose(x, f64::NEG_INFINITY).map(function).set("axis", axis), 0.0))
}

fn softmax_output<'g>(n: &Node<'_, 'g>, op: &op::SoftmaxOutput) -> Result<Value<'g>> {
    let x = n.data();
    match (op.multi_output, op.preserve_shape) {
        (true, _) => Ok(x.map("Softmax").set("axis", 1i64)),
        (_, preserves) if preserves || n.rank(0) <= 2 => Ok(x.map("Softmax")),
        _ => n.fit(x.map("Flatten").map("Softmax")),
    }
}
