//! How the windows of convolutions and pooling lie over an image.

use super::prelude::*;

/// Along one axis.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) input: usize,
    pub(super) output: usize,
    pub(super) kernel: usize,
    pub(super) stride: usize,
    pub(super) dilate: usize,
    pub(super) pads: [usize; 2],
}

impl Window {
    pub(super) fn extent(&self) -> usize {
        (self.kernel - 1) * self.dilate + 1
    }

    /// From the first window's start to the last one's end.
    pub(super) fn span(&self) -> usize {
        (self.output - 1) * self.stride + self.extent()
    }
}

pub(super) fn each(windows: &[Window], field: impl Fn(&Window) -> usize) -> Vec<usize> {
    windows.iter().map(field).collect()
}

/// An attribute with `count` lengths, none of which is below `least`, its default.
pub(super) fn per_axis(n: &Node<'_, '_>, name: &str, count: usize, least: usize) -> Result<Vec<usize>> {
    let values = n.ints(name)?.map_or(Ok(vec![least; count]), |values| lengths(&values))?;
    let fits = values.len() == count && values.iter().all(|&value| value >= least);
    ensure!(fits, "its {name} must be {count} numbers of at least {least}, not {values:?}");
    Ok(values)
}

pub(super) fn image_of(x: Value<'_>) -> Result<Vec<usize>> {
    ensure!(x.rank() > 2, "its input needs a batch axis, a channel axis and an image, not shape {}", x.shape());
    lengths(&Vec::from_iter(x.shape()[2..].iter().map(|&len| len as i64)))
}

/// The attributes as they are given. Each output is as long as its input so far.
pub(super) fn as_given(n: &Node<'_, '_>, image: &[usize], kernel: &[usize]) -> Result<Vec<Window>> {
    let axes = image.len();
    let fits = kernel.len() == axes && kernel.iter().all(|&len| len > 0 && length(len as i64).is_ok());
    ensure!(fits && !image.contains(&0), "its kernel {kernel:?} does not fit an image of {image:?}");
    let is_declared = n.ints("kernel_shape")?.is_none_or(|declared| lengths(&declared).is_ok_and(|it| it == kernel));
    ensure!(is_declared, "its kernel_shape is not that of its weights, {kernel:?}");
    let (strides, dilations) = (per_axis(n, "strides", axes, 1)?, per_axis(n, "dilations", axes, 1)?);
    let pads = if auto_pad(n)? == "NOTSET" { per_axis(n, "pads", 2 * axes, 0)? } else { vec![0; 2 * axes] };
    let window = |at: usize| Window {
        input: image[at],
        output: image[at],
        kernel: kernel[at],
        stride: strides[at],
        dilate: dilations[at],
        pads: [pads[at], pads[axes + at]],
    };
    Ok((0..axes).map(window).collect())
}

pub(super) fn auto_pad(n: &Node<'_, '_>) -> Result<&'static str> {
    Ok(match n.word("auto_pad", &["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"])? {
        "" => "NOTSET",
        word => word,
    })
}

/// Shares padding out between the two sides.
pub(super) fn halves(total: usize, has_more_after: bool) -> [usize; 2] {
    let (less, more) = (total / 2, total - total / 2);
    if has_more_after { [less, more] } else { [more, less] }
}

pub(super) fn sliding(n: &Node<'_, '_>, x: Value<'_>, kernel: &[usize]) -> Result<Vec<Window>> {
    let (mut windows, auto_pad, rounds_up) =
        (as_given(n, &image_of(x)?, kernel)?, auto_pad(n)?, n.flag("ceil_mode", false)?);
    for window in &mut windows {
        if auto_pad.starts_with("SAME") {
            window.output = window.input.div_ceil(window.stride);
            window.pads = halves(window.span().saturating_sub(window.input), auto_pad == "SAME_UPPER");
            continue;
        }
        let Window { input, stride, pads: [before, after], .. } = *window;
        let overhang = if rounds_up { stride - 1 } else { 0 };
        let Some(room) = (before + input + after + overhang).checked_sub(window.extent()) else {
            bail!("its kernel {kernel:?} reaches further than the padded image");
        };
        // No window starts in the padding after the image only because of the rounding.
        window.output = room / stride + usize::from(!rounds_up || room / stride * stride < before + input);
        ensure!(window.output > 0, "its image is empty");
    }
    Ok(windows)
}

/// The padding that is the same on both sides, and the input with the rest added.
pub(super) fn evened<'g>(x: Value<'g>, windows: &[Window], fill: f64) -> Result<(Vec<usize>, Value<'g>)> {
    // Padding after the last window does not matter.
    let suffices = |it: &Window| (it.input + 2 * it.pads[0]).checked_sub(it.extent()).map(|room| room / it.stride + 1);
    let is_even = |it: &Window| it.pads[0] == it.pads[1] || suffices(it) == Some(it.output);
    let even = each(windows, |it| if is_even(it) { it.pads[0] } else { it.pads[0].min(it.pads[1]) });
    let rest = |(it, &even): (&Window, &usize)| if is_even(it) { [0; 2] } else { it.pads.map(|pad| pad - even) };
    let padded = x.pad(&Vec::from_iter(windows.iter().zip(&even).map(rest)), fill)?;
    Ok((even, padded))
}
