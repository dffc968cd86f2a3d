//! Convolutions, dense layers and dropout.

use mxrs_ops::operator::Attribute;

use super::prelude::*;

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, op: &op::Convolution| {
        let y = n.data().op("Conv", &n.inputs[1..]).set("pads", per_axis(&op.pad, op.kernel.len(), 0).repeat(2));
        Ok(windows(y, [&op.kernel, &op.stride, &op.dilate], op.num_group))
    });
    forms.add(deconvolution);
    forms.add(deformable);
    forms.add(fully_connected);
    // Only `mode=always` is left of it in inference.
    forms.add(|n, op: &op::Dropout| {
        ensure!(op.axes.is_empty(), "with axes={}", op.axes.write());
        let (ratio, training) = (n.data().number(op.p), n.graph.numbers(&[1.0], &[], DType::Bool));
        Ok(n.data().op("Dropout", &[ratio, training]))
    });
}

/// Sets the attributes that all convolutions have.
fn windows<'g>(y: Value<'g>, [kernel, stride, dilate]: [&[usize]; 3], groups: usize) -> Value<'g> {
    y.set("strides", per_axis(stride, kernel.len(), 1))
        .set("dilations", per_axis(dilate, kernel.len(), 1))
        .set("group", groups as i64)
        .set("kernel_shape", ints(kernel))
}

fn deconvolution<'g>(n: &Node<'_, 'g>, op: &op::Deconvolution) -> Result<Value<'g>> {
    let (kernel, target) = (ints(&op.kernel), ints(&op.target_shape));
    let [stride, dilate] = [&op.stride, &op.dilate].map(|given| per_axis(given, kernel.len(), 1));
    let [mut pad, mut adj] = [&op.pad, &op.adj].map(|given| per_axis(given, kernel.len(), 0));
    if target.iter().any(|&len| len > 0) {
        for (axis, target) in target.iter().enumerate() {
            let len = n.fixed(0, axis as i64 + 2)?;
            let excess = stride[axis] * (len - 1) + dilate[axis] * (kernel[axis] - 1) + 1 - target;
            (pad[axis], adj[axis]) = ((excess + 1) / 2, excess % 2);
        }
    }
    // ONNX wants its output_padding below the stride, so as much of it as possible comes off the padding instead.
    let ends = pad.iter().zip(&adj).map(|(pad, adj)| (pad - adj).max(0));
    let extra: Vec<_> = pad.iter().zip(&adj).map(|(pad, adj)| (adj - pad).max(0)).collect();
    ensure!(extra.iter().zip(&stride).all(|(extra, stride)| extra < stride), "with an adj as large as its stride");
    let pads: Vec<_> = pad.iter().copied().chain(ends).collect();
    let y = n.data().op("ConvTranspose", &n.inputs[1..]).set("pads", pads).set("output_padding", extra);
    Ok(windows(y, [&op.kernel, &op.stride, &op.dilate], op.num_group))
}

fn deformable<'g>(n: &Node<'_, 'g>, op: &op::DeformableConvolution) -> Result<Value<'g>> {
    let ((offsets, mask), weight) = if op.modulated { ((n.inputs[1], n.inputs[2]), 3) } else { (cut_off(n, op), 2) };
    let (filters, bias) = (n.inputs[weight], n.inputs.get(weight + 1).copied());
    let inputs = [Some(n.data()), Some(filters), Some(offsets), bias, Some(mask)];
    let y = n.graph.node("DeformConv", &inputs, &[n.data().dtype])[0];
    let y = windows(y, [&op.kernel, &op.stride, &op.dilate], op.num_group);
    Ok(y.set("pads", per_axis(&op.pad, 2, 0).repeat(2)).set("offset_group", op.num_deformable_group as i64))
}

/// ONNX fades the image out over a pixel around it. Without a mask, MXNet repeats the last pixel and has none before
/// the first. These are the offsets and the mask that do the same.
fn cut_off<'g>(n: &Node<'_, 'g>, op: &op::DeformableConvolution) -> (Value<'g>, Value<'g>) {
    let ([kernel, stride, dilate], pad) =
        ([&op.kernel, &op.stride, &op.dilate].map(|given| per_axis(given, 2, 1)), per_axis(&op.pad, 2, 0));
    let (taps, pixels) = (kernel[0] * kernel[1], n.inputs[1].shape().slice(0, 2, 4));
    let shaped = |x: Value<'g>, front: &[i64]| x.op("Reshape", &[Value::concat(&[n.graph.ints(front), pixels], 0)]);
    // As (image, group, tap, axis, row, column).
    let offsets = shaped(n.inputs[1].wide(), &[0, -1, taps, 2]);
    let along = |axis: usize| {
        let start = |tap: i64| [tap / kernel[1], tap % kernel[1]][axis] * dilate[axis] - pad[axis];
        let (starts, at) = (n.graph.ints(&Vec::from_iter((0..taps).map(start))).unsqueeze(1..4), axis as i64);
        let rigid =
            (starts + n.len(1, 2 + at).count_up().unsqueeze(1..2 - at) * stride[axis] as f64).cast(offsets.dtype);
        let (offset, len) = (offsets.slice(3, at, at + 1), n.len(0, 2 + at).cast(offsets.dtype));
        let place = rigid + offset;
        (offset.binary("Min", len - 1.0 - rigid), place.is("GreaterOrEqual", 0.0).binary("And", place.is("Less", len)))
    };
    let [(down, in_rows), (across, in_columns)] = [0, 1].map(along);
    let flat = |x: Value<'g>| shaped(x.cast(n.data().dtype), &[0, -1]);
    (flat(Value::concat(&[down, across], 3)), flat(in_rows.binary("And", in_columns)))
}

fn fully_connected<'g>(n: &Node<'_, 'g>, op: &op::FullyConnected) -> Result<Value<'g>> {
    if op.flatten || n.rank(0) == 2 {
        let rows = if n.rank(0) == 2 { n.data() } else { n.data().map("Flatten") };
        return Ok(rows.op("Gemm", &n.inputs[1..]).set("transB", true));
    }
    let product = n.data().op("MatMul", &[n.inputs[1].transpose([1, 0])]);
    Ok(n.inputs.get(2).map_or(product, |&bias| product + bias))
}
