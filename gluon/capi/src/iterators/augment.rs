//! The settings of `ImageRecordIter` that take a photo to the batch's size, as a list of Gluon's transforms.

use mxrs_autograd::{NDArray, random};
use mxrs_base::{Result, bail, ensure};
use mxrs_gluon::data::transforms::{
    Compose, CropResize, RandomColorJitter, RandomCrop, RandomFlipLeftRight, RandomHue, RandomLighting,
    RandomResizedCrop, Resize, Transform,
};

use crate::attributes::Attributes;
use crate::operators::interpolation;

/// The augmentations that mxrs lacks, each with the value that turns it off.
const MISSING: [(&str, f64); 9] = [
    ("max_rotate_angle", 0.0),
    ("max_shear_ratio", 0.0),
    ("max_random_scale", 1.0),
    ("min_random_scale", 1.0),
    ("max_img_size", 1e10),
    ("min_img_size", 0.0),
    ("random_s", 0.0),
    ("random_l", 0.0),
    ("rotate", -1.0),
];

fn refuse_missing(settings: &Attributes, ratios: [f64; 2]) -> Result<()> {
    let is_on = |&(key, off): &(&str, f64)| settings.or(key, off).ok() != Some(off);
    let mut asked: Vec<_> = MISSING.iter().filter(|it| is_on(it)).map(|it| it.0).collect();
    asked.extend(
        ["rotate_list", "path_imglist"].into_iter().filter(|key| settings.text(key).is_some_and(|it| !it.is_empty())),
    );
    asked.extend(
        (ratios != [1.0; 2] && !settings.or("random_resized_crop", false)?)
            .then_some("max_aspect_ratio without random_resized_crop"),
    );
    if asked.is_empty() {
        Ok(())
    } else {
        bail!("mxrs does not have its {}; mx.image.ImageIter and Gluon's transforms augment too", asked.join(", "))
    }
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
    refuse_missing(settings, ratios)?;
    let (method, is_random) = (settings.or("inter_method", 1)?, settings.or("rand_crop", false)?);
    let positive =
        |key| Ok::<_, mxrs_base::Error>(usize::try_from(settings.or(key, 0isize)?).ok().filter(|&it| it > 0));
    let mut steps = Compose::new();
    if let Some(side) = positive("resize")? {
        steps = steps.add(move |image: &NDArray| {
            let shrinks = image.shape()[0].min(image.shape()[1]) > side;
            Resize::new(side).keep_ratio(true).interpolation(interpolation(method, shrinks)?).apply(image)
        });
    }
    if let Some(pad) = positive("pad")? {
        let fill = settings.or("fill_value", 255.0)?;
        let whole = move |image: &NDArray| RandomCrop::new((image.shape()[1] + 2 * pad, image.shape()[0] + 2 * pad));
        steps = steps.add(move |image: &NDArray| whole(image).pad(pad).pad_value(fill).apply(image));
    }
    let areas = [settings.or("min_random_area", 1.0)?, settings.or("max_random_area", 1.0)?];
    if settings.or("random_resized_crop", false)? && [areas, ratios] != [[1.0; 2]; 2] {
        let crop = RandomResizedCrop::new((width, height)).scale(areas[0], areas[1]).ratio(ratios[0], ratios[1]);
        steps = steps.add(move |image: &NDArray| crop.clone().interpolation(interpolation(method, true)?).apply(image));
    } else if let Some((least, most)) = positive("min_crop_size")?.zip(positive("max_crop_size")?) {
        ensure!(least <= most, "its min_crop_size is above its max_crop_size");
        steps = steps.add(move |image: &NDArray| {
            let side = least + random::up_to(most - least);
            window(image, [side; 2], is_random)?
                .size((width, height))
                .interpolation(interpolation(method, side > width)?)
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
            let enlarged =
                || Resize::new((sides[0], sides[1])).interpolation(interpolation(method, false)?).apply(image);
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
    if noise > 0.0 {
        steps = steps.add(RandomLighting::new(noise));
    }
    Ok(match (settings.or("mirror", false)?, settings.or("rand_mirror", false)?) {
        (true, _) => steps.add(|image: &NDArray| image.reverse(1)),
        (false, true) => steps.add(RandomFlipLeftRight),
        (false, false) => steps,
    })
}
