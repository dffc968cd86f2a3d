//! The operators on images that are Gluon's transforms and decoders here.

use mxrs_autograd::{Context, NDArray, op, random};
use mxrs_base::{Result, bail, ensure};
use mxrs_gluon::data::transforms::{
    ColorChange, Interpolation, RandomColorJitter, RandomFlipLeftRight, RandomFlipTopBottom, RandomLighting, Resize,
    Transform,
};
use mxrs_gluon::data::{Color, imdecode, imread};
use mxrs_ops::Op;
use mxrs_storage::DType;

use super::eager::Eager;
use crate::attributes::Attributes;

/// OpenCV's numbers. 9 picks by whether the image shrinks, and 10 at random.
pub fn interpolation(code: usize, shrinks: bool) -> Result<Interpolation> {
    use Interpolation::*;
    Ok(match code {
        0..=4 => [Nearest, Bilinear, Bicubic, Area, Lanczos][code],
        9 if shrinks => Area,
        9 => Bicubic,
        10 => return interpolation(random::up_to(4), shrinks),
        _ => bail!("{code} is no method of interpolation"),
    })
}

/// Transforms run on the host.
fn on_host(transform: impl Fn(&NDArray) -> Result<NDArray> + Send + Sync + 'static) -> Eager {
    Eager::giving(1, move |call| {
        transform(&call.inputs[0].as_in_context(Context::default())?)?.as_in_context(call.context)
    })
}

fn alike(transform: impl Transform) -> Eager {
    on_host(move |image| transform.apply(image)).keeping_shape()
}

fn by_a_factor(a: &Attributes, change: fn(f32) -> ColorChange) -> Result<Eager> {
    let (least, most) = (a.require("min_factor")?, a.require("max_factor")?);
    Ok(alike(move |image: &NDArray| change(random::uniform(least, most) as f32).apply(image)))
}

fn resizing(resize: Resize, code: usize, area: usize) -> Eager {
    on_host(move |image| {
        let shrinks = image.shape().iter().rev().skip(1).take(2).product::<usize>() > area;
        let resize = resize.clone().interpolation(interpolation(code, shrinks)?);
        match image.dtype() {
            DType::U8 | DType::F32 => resize.apply(image),
            dtype => resize.apply(&image.astype(DType::F32)?)?.astype(dtype),
        }
    })
}

fn decoding(
    a: &Attributes,
    inputs: usize,
    decode: impl Fn(&[NDArray], Color) -> Result<NDArray> + Send + Sync + 'static,
) -> Result<Eager> {
    let (color, to_rgb) = (if a.or("flag", 1)? == 0 { Color::Grey } else { Color::Rgb }, a.or("to_rgb", true)?);
    Ok(Eager::giving(inputs, move |call| {
        decode(call.inputs, color).and_then(|rgb| if to_rgb { Ok(rgb) } else { rgb.reverse(2) })
    }))
}

/// OpenCV's kinds of border, each as the place inside an axis of `len` that a place outside it copies.
fn source_of(place: isize, len: isize, kind: usize) -> isize {
    let mirrored = |period: isize, back: isize| {
        Some(place.rem_euclid(period.max(1)))
            .filter(|&it| it < len)
            .unwrap_or_else(|| period - back - place.rem_euclid(period))
    };
    match kind {
        2 => mirrored(2 * len, 1),
        3 => place.rem_euclid(len),
        4 => mirrored(2 * len - 2, 0),
        _ => place.clamp(0, len - 1),
    }
}

fn bordered(image: &NDArray, widths: [[usize; 2]; 2], kind: usize, values: &[f64]) -> Result<NDArray> {
    let (shape, context) = (image.shape(), image.context());
    ensure!(shape.len() == 3 && shape.size() > 0, "its input must be an image with its channels last, not {shape}");
    ensure!(kind <= 4, "its type of border must be from 0 to 4, not {kind}");
    let mut result = image.clone();
    for (axis, [before, after]) in widths.into_iter().enumerate() {
        let len = shape[axis] as isize;
        let places: Vec<_> =
            (-(before as isize)..len + after as isize).map(|at| source_of(at, len, kind) as i64).collect();
        result = result.take(&NDArray::from_slice(&places, [places.len()], context)?, axis as isize)?;
    }
    if kind == 0 {
        let color: Vec<_> = (0..shape[2]).map(|channel| values.get(channel).copied().unwrap_or(0.0)).collect();
        let color = NDArray::from_slice(&color, [1, 1, shape[2]], context)?.astype(image.dtype())?;
        result = color.broadcast_like(&result)?;
        let [begin, end] =
            [0, 1].map(|side| Vec::from_iter((0..2).map(|axis| Some((widths[axis][0] + side * shape[axis]) as isize))));
        result = result.apply(Op::from(op::SliceAssign::new(begin, end)), &[image])?;
    }
    Ok(result)
}

pub fn find(name: &str, a: &Attributes) -> Result<Option<Eager>> {
    Ok(Some(match name {
        "_cvimdecode" => decoding(a, 1, |inputs, color| imdecode(&inputs[0].to_vec::<u8>()?, color))?,
        "_cvimread" => {
            let path: String = a.require("filename")?;
            decoding(a, 0, move |_, color| imread(&path, color))?
        }
        "_cvimresize" => {
            let (width, height): (usize, usize) = (a.require("w")?, a.require("h")?);
            resizing(Resize::new((width, height)), a.or("interp", 1)?, width.saturating_mul(height))
        }
        "_image_resize" => {
            let (resize, area) = match a.require::<Vec<usize>>("size")?[..] {
                [side] => (Resize::new(side).keep_ratio(a.or("keep_ratio", false)?), side.saturating_mul(side)),
                [width, height] => (Resize::new((width, height)), width.saturating_mul(height)),
                _ => bail!("its size must be one number, or a width and a height"),
            };
            resizing(resize, a.or("interp", 1)?, area)
        }
        "_cvcopyMakeBorder" => {
            let widths = [[a.require("top")?, a.require("bot")?], [a.require("left")?, a.require("right")?]];
            let (kind, value, values) = (a.or("type", 0)?, a.or("value", 0.0)?, a.get::<Vec<f64>>("values")?);
            let values = values.filter(|values| !values.is_empty()).unwrap_or(vec![value; 4]);
            Eager::giving(1, move |call| bordered(&call.inputs[0], widths, kind, &values))
        }
        "_image_random_flip_left_right" => alike(RandomFlipLeftRight),
        "_image_random_flip_top_bottom" => alike(RandomFlipTopBottom),
        "_image_random_brightness" => by_a_factor(a, ColorChange::Brightness)?,
        "_image_random_contrast" => by_a_factor(a, ColorChange::Contrast)?,
        "_image_random_saturation" => by_a_factor(a, ColorChange::Saturation)?,
        "_image_random_hue" => by_a_factor(a, ColorChange::Hue)?,
        "_image_random_color_jitter" => {
            let jitter = RandomColorJitter::new().brightness(a.require("brightness")?).contrast(a.require("contrast")?);
            alike(jitter.saturation(a.require("saturation")?).hue(a.require("hue")?))
        }
        "_image_random_lighting" => alike(RandomLighting::new(a.or("alpha_std", 0.05)?)),
        "_image_adjust_lighting" => match a.require::<Vec<f32>>("alpha")?.try_into() {
            Ok(amounts) => alike(ColorChange::Lighting(amounts)),
            Err(_) => bail!("its alpha must be three numbers"),
        },
        _ => return Ok(None),
    }))
}
