//! What `predict`, `run` and `train` share: how a classifier is named, and how its images are prepared.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::Args;
use clap::error::ErrorKind;
use mxrs_gluon::graph::Checkpoint;
use mxrs_zoo::{ClassifierInfo, NAMES, Preprocessing};

use crate::onnx::{Sizes, fixed_image_size};
use crate::pixels::Pixels;

pub const USUAL_SIZE: usize = 224;

/// The name, unless the argument is a path. A word that is neither counts as a name, for which the zoo offers others.
pub fn zoo_name(model: &Path) -> Option<&str> {
    let name = model.to_str()?;
    let looks_like_a_path =
        name.contains(std::path::is_separator) || name.ends_with(".json") || name.ends_with(".onnx");
    let is_path = looks_like_a_path || model.is_file() || Path::new(&format!("{name}-symbol.json")).exists();
    (NAMES.contains(&name) || !is_path).then_some(name)
}

#[derive(Args)]
#[command(next_help_heading = "Images")]
pub struct ImageOptions {
    /// The size of the model's input: one number, or HEIGHTxWIDTH [default: the model's own]
    #[arg(long, value_parser = size)]
    size: Option<(usize, usize)>,
    /// The length to which a photo's shorter side is scaled before its centre is cut out
    #[arg(long, value_name = "LENGTH", value_parser = clap::value_parser!(u16).range(1..))]
    resize: Option<u16>,
    /// How the pixels are scaled [default: what the side file says, or else what the graph shows]
    #[arg(long, value_name = "KIND", ignore_case = true, conflicts_with_all = ["mean", "std"])]
    pixels: Option<Pixels>,
    /// Subtracted from the pixels: one number or R,G,B, out of 255 or as fractions
    #[arg(long, value_parser = per_channel, allow_hyphen_values = true)]
    mean: Option<[f32; 3]>,
    /// What the pixels are then divided by
    #[arg(long, value_parser = deviation)]
    std: Option<[f32; 3]>,
}

fn size(text: &str) -> Result<(usize, usize), &'static str> {
    let (height, width) = text.split_once(['x', 'X', ',']).unwrap_or((text, text));
    let length = |text: &str| text.trim().parse().ok().filter(|length| (1..=8192).contains(length));
    length(height).zip(length(width)).ok_or("write one number from 1 to 8192, or two as HEIGHTxWIDTH")
}

fn per_channel(text: &str) -> Result<[f32; 3], &'static str> {
    let number = |part: &str| part.trim().parse().ok().filter(|number: &f32| number.is_finite());
    match text.trim_matches(['(', ')', '[', ']']).split(',').map(number).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[all]) => Ok([all; 3]),
        Some(&[red, green, blue]) => Ok([red, green, blue]),
        _ => Err("write one number, or three as R,G,B"),
    }
}

fn deviation(text: &str) -> Result<[f32; 3], &'static str> {
    Some(per_channel(text)?).filter(|std| std.iter().all(|&value| value > 0.0)).ok_or("it must be above zero")
}

pub fn wrong_usage(message: &str) -> ! {
    clap::Error::raw(ErrorKind::ValueValidation, format!("{message}\n")).exit()
}

/// Scales a photo until it just covers this size.
pub fn whole_image(height: usize, width: usize) -> Preprocessing {
    Preprocessing::new(height).with_width(width).with_shorter_side(height.min(width))
}

impl ImageOptions {
    /// The size that the options or a side file give.
    pub fn size(&self, info: Option<&ClassifierInfo>) -> Option<(usize, usize)> {
        self.size.or(info.map(|info| info.preprocessing().shape()).map(|[_, height, width]| (height, width)))
    }

    pub fn sizes(&self, info: Option<&ClassifierInfo>) -> Sizes {
        self.size(info).map_or(Sizes::Unknown, |(height, width)| Sizes::Image(height, width))
    }

    pub fn shorter_side(&self) -> Option<usize> {
        self.resize.map(usize::from)
    }

    /// How photos become a checkpoint's `input`, as the options and otherwise its side file or its graph say.
    ///
    /// Without a side file, the sizes are those of `usual` unless the options give others.
    pub fn for_checkpoint(
        &self,
        checkpoint: &Checkpoint,
        input: &str,
        info: Option<&ClassifierInfo>,
        usual: impl FnOnce() -> Result<Preprocessing>,
    ) -> Result<Preprocessing> {
        if let Some(info) = info {
            return Ok(self.adjust(info.preprocessing()));
        }
        let fixed = fixed_image_size(checkpoint, input).map(|(height, width)| whole_image(height, width));
        let adjusted = self.adjust(fixed.map_or_else(usual, Ok)?);
        Ok(self.pixels_of(checkpoint, input)?.map_or(adjusted, |pixels| pixels.scale(adjusted)))
    }

    /// For a checkpoint without a side file. `None` if the options say how its pixels are scaled.
    pub fn pixels_of(&self, checkpoint: &Checkpoint, input: &str) -> Result<Option<Pixels>> {
        if self.pixels.is_some() || self.mean.is_some() || self.std.is_some() {
            return Ok(None);
        }
        let (shown, choices) = (Pixels::shown_by(checkpoint, input), Pixels::CHOICES);
        ensure!(
            shown.is_some(),
            "neither a side file nor the graph says how the model's pixels are scaled; give {choices}, or else --mean \
             and --std"
        );
        Ok(shown)
    }

    /// Applies the options to a model's own preprocessing.
    pub fn adjust(&self, own: Preprocessing) -> Preprocessing {
        let resized = |(height, width): (usize, usize)| {
            let new = Preprocessing::new(height).with_width(width).with_normalization(own.mean(), own.std());
            let has_margin = own.shorter_side() > own.shape()[1].min(own.shape()[2]);
            let new = if has_margin { new } else { new.with_shorter_side(height.min(width)) };
            new.with_bicubic(own.is_bicubic()).with_grey(own.is_grey())
        };
        let sized = self.size.filter(|&(height, width)| own.shape()[1..] != [height, width]).map_or(own, resized);
        let sized = self.resize.map_or(sized, |length| sized.with_shorter_side(length.into()));
        let least = sized.shape()[1].min(sized.shape()[2]);
        if sized.shorter_side() < least {
            wrong_usage(&format!("--resize must be at least the size, {least}"));
        }
        if self.mean.is_none() && self.std.is_none() {
            return self.pixels.map_or(sized, |pixels| pixels.scale(sized));
        }
        let (mean, std) = (self.mean.unwrap_or([0.0; 3]), self.std.unwrap_or([1.0; 3]));
        let are_fractions = mean.iter().chain(&std).any(|&value| 0.0 < value && value < 1.0);
        if are_fractions && mean.iter().chain(&std).any(|&value| value > 1.0) {
            wrong_usage("write --mean and --std both out of 255, or both as fractions");
        }
        let white = if are_fractions { 1.0 } else { 255.0 };
        sized.with_normalization(mean.map(|value| value / white), std.map(|value| value / white))
    }
}
