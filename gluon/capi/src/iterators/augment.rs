//! The settings of `ImageRecordIter` that take a photo to the batch's size, as a list of Gluon's transforms.

use mxrs_autograd::{NDArray, random};
use mxrs_base::{Error, Result, bail, ensure};
use mxrs_gluon::data::transforms::{
    ColorChange, Compose, CropResize, Interpolation, RandomColorJitter, RandomCrop, RandomFlipLeftRight, RandomHue,
    RandomLighting, RandomResizedCrop, Resize, Transform, WarpAffine,
};

use crate::attributes::Attributes;

/// The random turn, shear and scaling, unless all are off. `ratios` bound the change of the sides' ratio.
fn distortion(settings: &Attributes, ratios: [f64; 2]) -> Result<Option<impl Transform>> {
    let range =
        |least, most, [low, high]: [f64; 2]| Ok::<_, Error>([settings.or(least, low)?, settings.or(most, high)?]);
    let scales = range("min_random_scale", "max_random_scale", [1.0; 2])?;
    let sides = range("min_img_size", "max_img_size", [0.0, 1e10])?;
    let (shear, fill) = (settings.or("max_shear_ratio", 0.0)?, settings.or("fill_value", 255.0)?);
    let angles: Vec<f64> = match (settings.text("rotate_list").unwrap_or(""), settings.or("rotate", 0.0)?) {
        ("", degrees) => Vec::from_iter((degrees > 0.0).then_some(degrees)),
        _ => settings.require("rotate_list")?,
    };
    let most_angle: usize = settings.or("max_rotate_angle", 0)?;
    ensure!(most_angle <= 360, "its max_rotate_angle of {most_angle} is more than a turn");
    if angles.is_empty() && (most_angle, shear, scales, ratios, sides) == (0, 0.0, [1.0; 2], [1.0; 2], [0.0, 1e10]) {
        return Ok(None);
    }
    Ok(Some(move |image: &NDArray| {
        let degrees = match angles.len() {
            0 => random::up_to(2 * most_angle) as f64 - most_angle as f64,
            count => angles[random::up_to(count - 1)],
        };
        let [scale, ratio, shear] = [scales, ratios, [-shear, shear]].map(|[low, high]| random::uniform(low, high));
        let ((sin, cos), first) = (degrees.to_radians().sin_cos(), 2.0 * scale / (1.0 + ratio));
        let down = [-sin, cos].map(|factor| factor * first * ratio);
        let across = [first * cos + shear * down[0], first * sin + shear * down[1]];
        let old = [image.shape()[1], image.shape()[0]].map(|side| side as f64);
        let new = old.map(|side| (side * scale).min(sides[1]).max(sides[0]));
        let centred = |[of_x, of_y]: [f64; 2], side: f64| [of_x, of_y, (side - of_x * old[0] - of_y * old[1]) / 2.0];
        WarpAffine::new([centred(across, new[0]), centred(down, new[1])], (new[0] as usize, new[1] as usize))
            .fill_value(fill as f32)
            .apply(image)
    }))
}

/// A window at a random place, or in the middle.
fn window(image: &NDArray, [width, height]: [usize; 2], is_random: bool) -> Result<CropResize> {
    let start = |len: usize, part: usize| {
        len.checked_sub(part).map(|spare| if is_random { random::up_to(spare) } else { spare / 2 })
    };
    let Some((top, left)) = start(image.shape()[0], height).zip(start(image.shape()[1], width)) else {
        bail!("an image of shape {} is smaller than a crop of {width}x{height}", image.shape())
    };
    Ok(CropResize::new(left, top, width, height))
}

/// From a uint8 image with its channels last to one of `[width, height]`.
pub fn augmentation(settings: &Attributes, size @ [width, height]: [usize; 2]) -> Result<Compose> {
    let (most, least): (f64, _) = (settings.or("max_aspect_ratio", 0.0)?, settings.get("min_aspect_ratio")?);
    let ratios = least.map_or([1.0 - most, 1.0 + most], |least| [least, most]);
    let crops_resized = settings.or("random_resized_crop", false)?;
    let (method, is_random) = (settings.or("inter_method", 1)?, settings.or("rand_crop", false)?);
    let positive = |key| Ok::<_, Error>(usize::try_from(settings.or(key, 0isize)?).ok().filter(|&it| it > 0));
    let mut steps = Compose::new();
    if let Some(side) = positive("resize")? {
        steps = steps.add(move |image: &NDArray| {
            let shrinks = image.shape()[0].min(image.shape()[1]) > side;
            Resize::new(side).keep_ratio(true).interpolation(Interpolation::from_code(method, shrinks)?).apply(image)
        });
    }
    if let Some(distortion) = distortion(settings, if crops_resized { [1.0; 2] } else { ratios })? {
        steps = steps.add(distortion);
    }
    if let Some(pad) = positive("pad")? {
        let fill = settings.or("fill_value", 255.0)?;
        let whole = move |image: &NDArray| RandomCrop::new((image.shape()[1] + 2 * pad, image.shape()[0] + 2 * pad));
        steps = steps.add(move |image: &NDArray| whole(image).pad(pad).pad_value(fill).apply(image));
    }
    let areas = [settings.or("min_random_area", 1.0)?, settings.or("max_random_area", 1.0)?];
    if crops_resized && [areas, ratios] != [[1.0; 2]; 2] {
        let crop = RandomResizedCrop::new((width, height)).scale(areas[0], areas[1]).ratio(ratios[0], ratios[1]);
        steps = steps.add(move |image: &NDArray| {
            crop.clone().interpolation(Interpolation::from_code(method, true)?).apply(image)
        });
    } else if let Some((least, most)) = positive("min_crop_size")?.zip(positive("max_crop_size")?) {
        ensure!(least <= most, "its min_crop_size is above its max_crop_size");
        steps = steps.add(move |image: &NDArray| {
            let side = least + random::up_to(most - least);
            window(image, [side; 2], is_random)?
                .size((width, height))
                .interpolation(Interpolation::from_code(method, side > width)?)
                .apply(image)
        });
    } else {
        steps = steps.add(move |image: &NDArray| {
            let mut sides = [image.shape()[1], image.shape()[0]];
            for axis in [1, 0] {
                if sides[axis] < size[axis] {
                    sides = sides.map(|side| side * size[axis] / sides[axis]);
                }
            }
            let enlarged = || {
                Resize::new((sides[0], sides[1])).interpolation(Interpolation::from_code(method, false)?).apply(image)
            };
            let image = if sides == [image.shape()[1], image.shape()[0]] { image.clone() } else { enlarged()? };
            window(&image, size, is_random)?.apply(&image)
        });
    }
    colors_and_mirrors(settings, steps)
}

fn colors_and_mirrors(settings: &Attributes, mut steps: Compose) -> Result<Compose> {
    let [brightness, contrast, saturation, hue, noise] =
        ["brightness", "contrast", "saturation", "random_h", "pca_noise"].map(|key| settings.or(key, 0.0));
    let (brightness, contrast, saturation, hue, noise) = (brightness?, contrast?, saturation?, hue?, noise?);
    if brightness > 0.0 || contrast > 0.0 || saturation > 0.0 {
        steps = steps.add(RandomColorJitter::new().brightness(brightness).contrast(contrast).saturation(saturation));
    }
    if hue > 0.0 {
        // OpenCV counts 180 to a turn.
        steps = steps.add(RandomHue::new(hue / 180.0));
    }
    let spreads = [settings.or("random_l", 0.0)?, settings.or("random_s", 0.0)?];
    if spreads != [0.0; 2] {
        steps = steps.add(move |image: &NDArray| {
            // The sum of two draws makes the extremes rarer.
            let draw = |spread: f64| (spread * (random::uniform(-0.2, 0.2) + random::uniform(-0.8, 0.8))) as f32;
            ColorChange::Hls { lightness: draw(spreads[0]), saturation: draw(spreads[1]) }.apply(image)
        });
    }
    if noise > 0.0 {
        steps = steps.add(RandomLighting::new(noise));
    }
    Ok(match (settings.or("mirror", false)?, settings.or("rand_mirror", false)?) {
        (true, _) => steps.add(|image: &NDArray| image.reverse(1)),
        (false, true) => steps.add(RandomFlipLeftRight),
        (false, false) => steps,
    })
}
