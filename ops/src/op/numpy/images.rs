//! The image transforms that Gluon can export as part of a network. Each takes one image, or a batch.

use super::prelude::*;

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
