//! Resizing, cropping and sampling images.

use super::prelude::*;

pub(super) fn add(forms: &mut Forms) {
    forms.add(up_sampling);
    forms.add(bilinear);
    forms.add(crop);
    forms.add(|n, _: &op::BilinearSampler| Ok(sample(n.data(), n.inputs[1].transpose([0, 2, 3, 1]))));
    forms.add(|n, _: &op::SpatialTransformer| Ok(sample(n.data(), affine_grid(n, n.inputs[1])?)));
    forms.add(|n, op: &op::GridGenerator| match op.transform_type {
        op::GridTransform::Affine => Ok(affine_grid(n, n.data())?.transpose([0, 3, 1, 2])),
        _ => Ok(warped_grid(n)),
    });
}

fn resize<'g>(x: Value<'g>, scales: Option<Value<'g>>, sizes: Option<Value<'g>>) -> Value<'g> {
    x.graph.node("Resize", &[Some(x), None, scales, sizes], &[x.dtype])[0]
}

fn bilinear<'g>(n: &Node<'_, 'g>, op: &op::BilinearResize2D) -> Result<Value<'g>> {
    let scales: Vec<f64> = op.scale_height.into_iter().chain(op.scale_width).collect();
    let is_scaled = op.mode == op::ResizeMode::Size && scales.len() == 2;
    let sizes = if is_scaled && n.output().shape[2..].iter().any(|len| len.fixed().is_none()) {
        let (shape, scales) = (n.data().shape(), n.graph.numbers(&scales, &[2], DType::F32));
        Value::concat(&[shape.slice(0, 0, 2), (shape.slice(0, 2, 4).cast(DType::F32) * scales).cast(DType::I64)], 0)
    } else {
        n.output_shape()?
    };
    // Unlike `half_pixel`, this one gives a lone output pixel the first input pixel.
    let coordinates = if op.align_corners { "align_corners" } else { "pytorch_half_pixel" };
    Ok(resize(n.data(), None, Some(sizes)).set("mode", "linear").set("coordinate_transformation_mode", coordinates))
}

fn up_sampling<'g>(n: &Node<'_, 'g>, op: &op::UpSampling) -> Result<Value<'g>> {
    let scale = op.scale as i64;
    if op.sample_type == op::SampleType::Bilinear {
        let spread = n.data().op("ConvTranspose", &[n.inputs[1]]).set("group", n.fixed(0, 1)?);
        return Ok(spread.set("strides", vec![scale; 2]).set("pads", vec![scale / 2; 4]));
    }
    // Each input grows to the size that the first one reaches.
    let nearest = |input: usize| {
        let scale = (n.output().shape[2].given() / n.shape(input)[2].given().max(1)) as f64;
        let resized = resize(n.inputs[input], Some(n.graph.numbers(&[1.0, 1.0, scale, scale], &[4], DType::F32)), None);
        resized.set("mode", "nearest").set("coordinate_transformation_mode", "asymmetric").set("nearest_mode", "floor")
    };
    let parts: Vec<_> = (0..n.inputs.len()).map(nearest).collect();
    Ok(if op.multi_input_mode == op::MultiInputMode::Sum {
        parts[0].op("Sum", &parts[1..])
    } else {
        Value::concat(&parts, 1)
    })
}

fn crop<'g>(n: &Node<'_, 'g>, op: &op::Crop) -> Result<Value<'g>> {
    let (size, offset) = (n.lengths(&n.output().shape[2..])?, n.graph.ints(&per_axis(&op.offset, 2, 0)));
    let begin = if op.center_crop { (n.lengths(&n.shape(0)[2..])? - size) / 2.0 } else { offset };
    Ok(n.data().op("Slice", &[begin, begin + size, n.graph.ints(&[2, 3])]))
}

/// The grid is (batch, height, width, 2), where -1 and 1 are the centres of the outermost pixels.
fn sample<'g>(x: Value<'g>, grid: Value<'g>) -> Value<'g> {
    x.op("GridSample", &[grid]).set("align_corners", true)
}

fn affine_grid<'g>(n: &Node<'_, 'g>, transforms: Value<'g>) -> Result<Value<'g>> {
    Ok(transforms.reshape(&[0, 2, 3]).op("AffineGrid", &[n.output_shape()?]).set("align_corners", true))
}

/// Adds each pixel's own position to its displacement, and scales the image to the range from -1 to 1.
fn warped_grid<'g>(n: &Node<'_, 'g>) -> Value<'g> {
    let flow = n.data().wide();
    let coordinate = |channel: i64| {
        let len = n.len(0, 3 - channel);
        let own = len.count_up().unsqueeze(1..1 + channel).cast(flow.dtype);
        (flow.slice(1, channel, channel + 1) + own) / ((len.cast(flow.dtype) - 1.0) / 2.0) - 1.0
    };
    Value::concat(&[coordinate(0), coordinate(1)], 1)
}
