use super::levels::int8_weights;
use super::prelude::*;
use super::window::{Window, as_given, auto_pad, each, evened, halves, image_of, per_axis, sliding};

pub(super) const ATTRIBUTES: &str = "auto_pad dilations group kernel_shape pads strides";

pub(super) fn add(t: &mut Table) {
    t.one("Conv", ATTRIBUTES, |n| convolve(n, n.input(0)?, n.input(1)?, n.optional(2)));
    t.one(
        "ConvTranspose",
        "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
        transposed,
    );
    t.one("DeformConv", "dilations group kernel_shape offset_group pads strides", deformable);
    t.one("Col2Im", "dilations pads strides", columns_to_image);
    t.many("CausalConvWithState", "activation dilation", causal);
}

/// The layer without its padding.
pub(super) fn layer(n: &Node<'_, '_>, windows: &[Window], filters: usize) -> Result<op::Convolution> {
    let layer = op::Convolution::new(each(windows, |it| it.kernel), filters).num_group(n.count("group", 1)?);
    Ok(layer.stride(each(windows, |it| it.stride)).dilate(each(windows, |it| it.dilate)).no_bias(true))
}

pub(super) fn convolve<'g>(
    n: &Node<'_, 'g>,
    x: Value<'g>,
    weight: Value<'g>,
    bias: Option<Value<'g>>,
) -> Result<Value<'g>> {
    let windows = sliding(n, x, &image_of(weight)?)?;
    let (pad, x) = evened(x, &windows, 0.0)?;
    let layer = layer(n, &windows, weight.shape()[0])?.pad(pad).no_bias(bias.is_none());
    x.op(layer, &Vec::from_iter([int8_weights(weight)?].into_iter().chain(bias)))
}

fn transposed<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let ([x, weight], bias, auto_pad) = (n.first()?, n.optional(2), auto_pad(n)?);
    let (windows, groups) = (as_given(n, &image_of(x)?, &image_of(weight)?)?, n.count("group", 1)?);
    let extras = per_axis(n, "output_padding", windows.len(), 0)?;
    let wanted = n.ints("output_shape")?.map(|shape| lengths(&shape[shape.len().saturating_sub(windows.len())..]));
    let wanted = wanted.transpose()?;
    ensure!(wanted.as_ref().is_none_or(|it| it.len() == windows.len()), "its output_shape has too few lengths");
    // The part of the whole result that is kept along each axis. It may end past that.
    let mut kept = Vec::new();
    for (at, window) in windows.iter().enumerate() {
        let (whole, same) =
            (window.span() + extras[at], auto_pad.starts_with("SAME").then(|| window.input * window.stride));
        kept.push(match wanted.as_ref().map(|wanted| wanted[at]).or(same) {
            Some(len) => (halves(whole.saturating_sub(len), auto_pad == "SAME_UPPER")[0], len),
            None => (window.pads[0], whole.saturating_sub(window.pads[0] + window.pads[1])),
        });
    }
    ensure!(kept.iter().all(|&(_, len)| len > 0), "its pads leave nothing of its output");
    let layer = op::Deconvolution::new(each(&windows, |it| it.kernel), weight.shape()[1].saturating_mul(groups));
    let layer = layer.stride(each(&windows, |it| it.stride)).dilate(each(&windows, |it| it.dilate)).num_group(groups);
    let adjustment = |(window, &(start, len)): (&Window, &(usize, usize))| {
        (len + 2 * start).checked_sub(window.span()).filter(|&adjustment| adjustment < window.stride)
    };
    if let Some(adj) = windows.iter().zip(&kept).map(adjustment).collect::<Option<Vec<_>>>() {
        let layer = layer.pad(Vec::from_iter(kept.iter().map(|&(start, _)| start))).adj(adj).no_bias(bias.is_none());
        return x.op(layer, &Vec::from_iter([weight].into_iter().chain(bias)));
    }
    let beyond = |(window, (start, len)): (&Window, &(usize, usize))| [0, (start + len).saturating_sub(window.span())];
    let whole = x.op(layer, &[weight])?.pad(&Vec::from_iter(windows.iter().zip(&kept).map(beyond)), 0.0)?;
    let y = (2..).zip(kept).try_fold(whole, |y, (axis, (start, len))| y.slice(axis, start..start + len))?;
    bias.map_or(Ok(y), |bias| y.add(bias.reshape(&[y.shape()[1]])?.with_axes(0, windows.len())?))
}

fn symmetric(windows: &[Window]) -> Result<Vec<usize>> {
    ensure!(windows.iter().all(|it| it.pads[0] == it.pads[1]), "mxrs has it only with the same pads on both sides");
    Ok(each(windows, |it| it.pads[0]))
}

fn deformable<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let ([x, weight, offset], bias, mask) = (n.first()?, n.optional(3), n.optional(4));
    let windows = sliding(n, x, &image_of(weight)?)?;
    let mut layer = op::DeformableConvolution::new(each(&windows, |it| it.kernel), weight.shape()[0])
        .stride(each(&windows, |it| it.stride))
        .dilate(each(&windows, |it| it.dilate))
        .pad(symmetric(&windows)?)
        .num_group(n.count("group", 1)?)
        .num_deformable_group(n.count("offset_group", 1)?)
        .no_bias(bias.is_none());
    layer.modulated = mask.is_some();
    x.op(layer, &Vec::from_iter([Some(offset), mask, Some(weight), bias].into_iter().flatten()))
}

fn columns_to_image<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let [x, image, block] = n.first()?;
    let windows = as_given(n, &lengths(&image.ints()?)?, &lengths(&block.ints()?)?)?;
    let padded = each(&windows, |it| it.pads[0] + it.input + it.pads[1]);
    let op = op::Col2Im::new(padded, each(&windows, |it| it.kernel));
    let whole = x.map(op.stride(each(&windows, |it| it.stride)).dilate(each(&windows, |it| it.dilate)))?;
    (2..).zip(&windows).try_fold(whole, |y, (axis, it)| y.slice(axis, it.pads[0]..it.pads[0] + it.input))
}

fn causal<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let ([x, weight], bias, dilate) = (n.first()?, n.optional(2), n.count("dilation", 1)?);
    let ([batch, channels, steps], [_, _, taps]) = (x.lengths()?, weight.lengths()?);
    let history = length(taps as i64)?.saturating_sub(1) * dilate;
    let past = n.optional(3).map_or_else(|| n.graph.full(&[batch, channels, history], 0.0, x.dtype()), Ok)?;
    ensure!(
        past.shape() == [batch, channels, history],
        "its state must have {history} steps, not shape {}",
        past.shape()
    );
    let all = n.graph.concat(&[past, x], 2)?;
    let layer =
        op::Convolution::new(vec![taps], channels).num_group(channels).dilate(vec![dilate]).no_bias(bias.is_none());
    let y = if steps == 0 { x } else { all.op(layer, &Vec::from_iter([weight].into_iter().chain(bias)))? };
    let is_plain = n.word("activation", &["none", "silu", "swish"])? == "none";
    Ok(vec![if is_plain { y } else { y.mul(y.map(Unary::Sigmoid)?)? }, all.slice(2, steps..steps + history)?])
}
