//! The image transforms that Gluon can export as part of a network. Each takes one image, or a batch.

use super::prelude::*;
use crate::op::Beyond;

/// The first of an image's three axes.
fn image_axis(g: &Rule<'_>) -> Result<usize> {
    let rank = g.shape(Input(0)).len();
    ensure!(rank == 3 || rank == 4, "its input must have 3 axes, or 4 for a batch");
    Ok(rank - 3)
}

fn to_tensor(g: &mut Rule<'_>) -> Result<Slot> {
    let order: &[_] = if image_axis(g)? == 0 { &[2, 0, 1] } else { &[0, 3, 1, 2] };
    let x = g.permuted(Input(0), order).and_then(|x| g.as_type(x, DType::F32))?;
    g.apply(ScalarKind::Div.by(255.0), &[x])
}

/// One number for each channel, or one for all, in a shape that broadcasts to channels-first images.
fn by_channel(g: &mut Rule<'_>, values: &[f64]) -> Result<Slot> {
    let (channels, dtype) = (g.shape(Input(0))[image_axis(g)?], same_float(g.inputs())?);
    let fits = values.len() == 1 || (1..=values.len()).contains(&channels);
    ensure!(fits, "its mean and std need one value, or one for each of {channels} channels");
    let each = values.iter().take(channels.max(1)).map(|&value| g.filled(&[1, 1, 1], value, dtype));
    each.collect::<Result<Vec<_>>>().and_then(|parts| g.joined(&parts, 0))
}

fn crop(g: &mut Rule<'_>, [top, left, height, width]: [usize; 4]) -> Result<Slot> {
    let (axis, shape) = (image_axis(g)?, g.shape(Input(0)));
    [(axis, top, height), (axis + 1, left, width)].into_iter().try_fold(Input(0), |x, (axis, start, len)| {
        ensure!(len > 0 && start.saturating_add(len) <= shape[axis], "its area must be a part of the image");
        g.part(x, axis, start..start + len)
    })
}

/// Reverses each image along one of its axes, half of the time.
fn flip_at_random(g: &mut Rule<'_>, axis: usize) -> Result<Slot> {
    let first = image_axis(g)?;
    let flipped = g.apply(op::Reverse::new(vec![(first + axis) as isize]), &[Input(0)])?;
    let drawn = g.apply(op::RandomUniform::new([&g.shape(Input(0))[..first], &[1; 3]].concat()), &[])?;
    g.apply(ScalarKind::Lesser.by(0.5), &[drawn]).and_then(|flips| g.choose(flips, flipped, Input(0)))
}

/// `kind` is OpenCV's number. Only the first, a constant, has a colour.
fn with_border(g: &mut Rule<'_>, widths: [[usize; 2]; 2], kind: usize, color: &[f64]) -> Result<Slot> {
    let (shape, dtype) = (g.shape(Input(0)), g.dtype(Input(0)));
    ensure!(shape.len() == 3 && shape.size() > 0, "its input must be an image with its channels last");
    ensure!(kind <= 4, "its type of border must be from 0 to 4, not {kind}");
    let beyond = [None, Some(Beyond::Edge), Some(Beyond::Symmetric), Some(Beyond::Wrap), Some(Beyond::Reflect)][kind];
    if let Some(beyond) = beyond {
        return (0..2).try_fold(Input(0), |image, axis| g.continued(image, axis, widths[axis], beyond));
    }
    let mut levels = vec![g.filled(&[shape[2].saturating_sub(color.len())], 0.0, dtype)?];
    for (channel, &level) in color.iter().take(shape[2]).enumerate() {
        levels.insert(channel, g.filled(&[1], level, dtype)?);
    }
    let color = g.joined(&levels, 0)?;
    (0..2).try_fold(Input(0), |image, axis| {
        let [before, after] = widths[axis].map(|width| {
            let mut border = g.shape(image);
            border[axis] = width;
            g.broadcast_to(color, &border)
        });
        g.joined(&[before?, image, after?], axis)
    })
}

pub(super) fn register(registry: &mut Registry) {
    registry.compose(&["_image_to_tensor"], Form::Takes(1), |_| steps_of(NumpyFunction::ToTensor, to_tensor));
    let flips = [
        ["_image_flip_top_bottom", "_npx__image_flip_top_bottom"],
        ["_image_flip_left_right", "_npx__image_flip_left_right"],
    ];
    for (axis, names) in flips.iter().enumerate() {
        registry.compose(names, Form::Takes(1), move |_| {
            steps(move |g| g.apply(op::Reverse::new(vec![(image_axis(g)? + axis) as isize]), &[Input(0)]))
        });
    }
    let random_flips = [
        ["_image_random_flip_top_bottom", "_npx__image_random_flip_top_bottom"],
        ["_image_random_flip_left_right", "_npx__image_random_flip_left_right"],
    ];
    for (axis, names) in random_flips.iter().enumerate() {
        let form = Form::Counted { count: |_| Ok(1), is_random: true };
        registry.compose(names, form, move |_| steps(move |g| flip_at_random(g, axis)));
    }
    registry.compose(&["_cvcopyMakeBorder"], Form::Takes(1), |a| {
        let widths = [[a.require("top")?, a.require("bot")?], [a.require("left")?, a.require("right")?]];
        let (kind, value, values) = (a.or("type", 0)?, a.or("value", 0.0)?, a.get::<Vec<f64>>("values")?);
        let color = values.filter(|values| !values.is_empty()).unwrap_or(vec![value; 4]);
        steps(move |g| with_border(g, widths, kind, &color))
    });
    registry.compose(&["_image_normalize"], Form::Takes(1), |a| {
        let (mean, std) = (a.or("mean", vec![0.0])?, a.or("std", vec![1.0])?);
        steps(move |g| {
            let (mean, std) = (by_channel(g, &mean)?, by_channel(g, &std)?);
            g.sub(Input(0), mean).and_then(|centred| g.div(centred, std))
        })
    });
    registry.compose(&["_image_crop"], Form::Takes(1), |a| {
        let area = [a.require("y")?, a.require("x")?, a.require("height")?, a.require("width")?];
        steps(move |g| crop(g, area))
    });
    registry.order("_image_crop", "x y width height");
}
