//! Normalisation layers.

use super::prelude::*;

pub(super) fn add(forms: &mut Forms) {
    forms.add(batch_norm);
    forms.add(layer_norm);
    forms.add(group_norm);
    forms.add(|n, op: &op::InstanceNorm| {
        let (x, eps) = (n.data().wide(), op.eps);
        let [gamma, beta] = [1, 2].map(|input| n.inputs[input].cast(x.dtype));
        Ok(x.op("InstanceNormalization", &[gamma, beta]).set("epsilon", eps))
    });
    forms.add(|n, op: &op::L2Normalization| {
        let axes = match op.mode {
            op::L2Mode::Channel => 1..2,
            op::L2Mode::Spatial => 2..n.rank(0),
            _ => 1..n.rank(0),
        };
        let x = n.data().wide();
        Ok(x / ((x * x).reduce("ReduceSum", axes) + op.eps).map("Sqrt"))
    });
    forms.add(|n, op: &op::Lrn| {
        let normalised = n.data().map("LRN").set("size", op.nsize as i64).set("bias", op.knorm);
        Ok(normalised.set("alpha", op.alpha).set("beta", op.beta))
    });
}

/// An input with one number for each index of `axis`, in a form that broadcasts against `x`.
fn along<'g>(n: &Node<'_, 'g>, input: Value<'g>, axis: i64, x: Value<'g>) -> Value<'g> {
    input.cast(x.dtype).unsqueeze(1..n.rank(0) - axis)
}

fn batch_norm<'g>(n: &Node<'_, 'g>, op: &op::BatchNorm) -> Result<Value<'g>> {
    let (axis, eps) = (n.axis(op.axis), op.eps);
    let [mut gamma, beta, mean, variance] = [1, 2, 3, 4].map(|input| n.inputs[input]);
    if op.fix_gamma {
        let channels = n.fixed(1, 0)?;
        gamma = n.graph.numbers(&vec![1.0; channels as usize], &[channels], gamma.dtype);
    }
    // A float16 network keeps these four in float32.
    let x = n.data().cast(gamma.dtype);
    let deviation = (variance + eps).map("Sqrt");
    let y = match axis {
        1 => x.op("BatchNormalization", &[gamma, beta, mean, variance]).set("epsilon", eps),
        _ => (x - along(n, mean, axis, x)) * along(n, gamma / deviation, axis, x) + along(n, beta, axis, x),
    };
    n.several([if op.has_relu { y.map("Relu") } else { y }, mean, deviation.map("Reciprocal")])
}

/// The result, the mean and the deviation.
fn standardise(x: Value<'_>, axis: i64, eps: f64) -> [Value<'_>; 3] {
    let mean = x.reduce("ReduceMean", [axis]);
    let centred = x - mean;
    let deviation = ((centred * centred).reduce("ReduceMean", [axis]) + eps).map("Sqrt");
    [centred / deviation, mean, deviation]
}

fn layer_norm<'g>(n: &Node<'_, 'g>, op: &op::LayerNorm) -> Result<Value<'g>> {
    let (axis, eps) = (n.axis(op.axis), op.eps);
    // ONNX's operator takes in every axis from `axis` on.
    let is_last = axis == n.rank(0) - 1;
    let x = if is_last && n.data().dtype == n.inputs[1].dtype { n.data() } else { n.data().wide() };
    let [gamma, beta] = [1, 2].map(|input| along(n, n.inputs[input], axis, x));
    if is_last && n.output_count() == 1 {
        return Ok(x.op("LayerNormalization", &[gamma, beta]).set("epsilon", eps));
    }
    let [y, mean, deviation] = standardise(x, axis, eps);
    n.several([y * gamma + beta, mean, deviation])
}

fn group_norm<'g>(n: &Node<'_, 'g>, op: &op::GroupNorm) -> Result<Value<'g>> {
    let (x, groups) = (n.data().wide(), op.num_groups as i64);
    let [grouped, mean, deviation] = standardise(x.reshape(&[0, groups, -1]), 2, op.eps);
    // MXNet 1 has a scale and a shift for each group, and MXNet 2 for each channel.
    let [gamma, beta] = [1, 2].map(|input| n.inputs[input].cast(x.dtype).unsqueeze([1]));
    let y = n.fit(grouped.reshape(&[0, n.fixed(1, 0)?, -1]) * gamma + beta)?;
    n.several([y, mean.squeeze(2), deviation.squeeze(2)])
}
