//! Photos as a model's input.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use mxrs_gluon::data::transforms::Transform;
use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use mxrs_zoo::{ClassifierInfo, Preprocessing};

use crate::classifier::{ImageOptions, whole_image};
use crate::onnx::Sizes;
use crate::side_file::info_beside;

#[derive(Args)]
#[command(next_help_heading = "Images")]
pub struct PhotoOptions {
    /// Photos. Without a side file or --size, they get the size of the first
    #[arg(long, value_name = "FILE", num_args = 1..)]
    image: Vec<PathBuf>,
    /// Puts blue first and red last, as OpenCV does
    #[arg(long)]
    bgr: bool,
    #[command(flatten)]
    preparation: ImageOptions,
}

/// Numbered photos, which are decoded when they are needed.
pub struct PhotoSet {
    pub count: usize,
    pub decode: Box<dyn Fn(usize) -> mxrs_gluon::Result<NDArray>>,
}

impl From<Vec<PathBuf>> for PhotoSet {
    fn from(paths: Vec<PathBuf>) -> Self {
        Self { count: paths.len(), decode: Box::new(move |index| data::imread(&paths[index], data::Color::Rgb)) }
    }
}

impl PhotoOptions {
    pub fn named(&self) -> PhotoSet {
        self.image.clone().into()
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.image
    }

    /// The size that the photos will have, as far as that can be told without the model.
    pub fn sizes(&self, info: Option<&ClassifierInfo>) -> Sizes {
        let of_first =
            || data::imread(self.image.first()?, data::Color::Rgb).ok().map(|it| (it.shape()[0], it.shape()[1]));
        self.preparation
            .size(info)
            .or_else(of_first)
            .map_or(Sizes::Unknown, |(height, width)| Sizes::Image(height, width))
    }

    /// For the `input` of the checkpoint that has these `files`.
    pub fn open(&self, set: PhotoSet, checkpoint: &Checkpoint, files: &[PathBuf], input: &str) -> Result<Photos> {
        let as_the_first = || {
            let shape = (set.decode)(0)?.shape().clone();
            Ok(whole_image(shape[0], shape[1]))
        };
        let info = info_beside(files)?;
        let preprocessing = self.preparation.for_checkpoint(checkpoint, input, info.as_ref(), as_the_first)?;
        Ok(Photos { set, preprocessing, is_bgr: self.bgr })
    }
}

pub fn is_photo(path: &Path) -> bool {
    // The start rules most files out, however large they are.
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(64).read_to_end(&mut start));
    let Some(format) = read.ok().and_then(|_| image::guess_format(&start).ok()) else { return false };
    data::read_image_file(path).is_ok_and(|file| data::decoder(&file, format).is_ok())
}

pub struct Photos {
    set: PhotoSet,
    preprocessing: Preprocessing,
    is_bgr: bool,
}

#[derive(Clone, Copy)]
pub struct PhotoLayout {
    pub is_grey: bool,
    has_channels_last: bool,
}

impl PhotoLayout {
    /// The likeliest first.
    pub fn all(grey: bool) -> [Self; 4] {
        let all = [(grey, false), (!grey, false), (grey, true), (!grey, true)];
        all.map(|(is_grey, has_channels_last)| Self { is_grey, has_channels_last })
    }

    pub fn shape(self, batch: usize, height: usize, width: usize) -> [usize; 4] {
        let channels = if self.is_grey { 1 } else { 3 };
        if self.has_channels_last { [batch, height, width, channels] } else { [batch, channels, height, width] }
    }

    /// From a batch that has its channels first.
    pub fn arrange(self, batch: &NDArray) -> mxrs_gluon::Result<NDArray> {
        if self.has_channels_last { batch.transpose([0, 2, 3, 1]) } else { Ok(batch.clone()) }
    }
}

impl Photos {
    pub fn layouts(&self) -> impl Iterator<Item = PhotoLayout> {
        PhotoLayout::all(self.preprocessing.is_grey()).into_iter()
    }

    pub fn size(&self) -> [usize; 2] {
        let [_, height, width] = self.preprocessing.shape();
        [height, width]
    }

    pub fn preprocessing(&self) -> Preprocessing {
        self.preprocessing
    }

    pub fn is_bgr(&self) -> bool {
        self.is_bgr
    }

    pub fn count(&self) -> usize {
        self.set.count
    }

    pub fn shape(&self, layout: PhotoLayout, batch: usize) -> [usize; 4] {
        let [height, width] = self.size();
        layout.shape(batch, height, width)
    }

    pub fn read(&self, layout: PhotoLayout, range: Range<usize>) -> Result<NDArray> {
        let preprocessing = self.preprocessing.with_grey(layout.is_grey);
        let photos = range.map(|index| preprocessing.apply(&(self.set.decode)(index)?));
        let photos = photos.collect::<Result<Vec<_>, _>>()?;
        let batch = NDArray::stack(&photos.iter().collect::<Vec<_>>(), 0)?;
        let batch = if self.is_bgr { batch.reverse(1)? } else { batch };
        Ok(layout.arrange(&batch)?)
    }
}
