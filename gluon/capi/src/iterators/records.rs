//! `ImageRecordIter`: decodes and augments a batch of records on several threads, and normalises it.

use std::path::Path;

use mxrs_autograd::{Context, DType, NDArray, op, pause, random};
use mxrs_base::{Error, Result, bail, ensure};
use mxrs_gluon::data::transforms::{Compose, Transform};
use mxrs_gluon::data::{Color, Dataset, IRHeader, RecordFileDataset, imdecode};

use super::augment::augmentation;
use super::batches::Batches;
use crate::attributes::Attributes;

struct Photos {
    records: RecordFileDataset,
    color: Color,
    augmentation: Compose,
    label_width: usize,
    threads: usize,
}

impl Photos {
    fn sample(&self, index: usize) -> Result<(NDArray, IRHeader)> {
        let record = self.records.get(index)?;
        let read = || {
            let (header, encoded) = IRHeader::unpack(&record)?;
            let (given, wanted) = (header.labels().len(), self.label_width);
            ensure!(given == wanted, "it has {given} labels, but label_width is {wanted}");
            Ok((self.augmentation.apply(&imdecode(encoded, self.color)?)?, header))
        };
        read().map_err(|error: Error| Error::Invalid(format!("{}: {error}", self.records.sample_name(index))))
    }

    /// The uint8 images with their channels first. Each has random numbers of its own, whatever thread takes it.
    fn batch(&self, samples: &[usize]) -> Result<(NDArray, Vec<IRHeader>)> {
        let seeded: Vec<_> = samples.iter().map(|&index| (index, random::up_to(usize::MAX - 1) as u64)).collect();
        let load = |part: &[(usize, u64)]| -> Result<Vec<_>> {
            part.iter().map(|&(index, seed)| random::with_seed(seed, || self.sample(index))).collect()
        };
        let parts: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> =
                seeded.chunks(seeded.len().div_ceil(self.threads)).map(|part| scope.spawn(|| load(part))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect::<Result<_>>()
        })?;
        let (images, headers): (Vec<_>, _) = parts.into_iter().flatten().unzip();
        let stacked = NDArray::stack(&images.iter().collect::<Vec<_>>(), 0)?;
        Ok((stacked.apply(op::Transpose::new().axes(vec![0, 3, 1, 2]), &[])?, headers))
    }

    /// The mean image in this file. As in MXNet, a file that is not there is computed and written.
    fn mean_image(&self, path: &Path) -> Result<NDArray> {
        if !path.exists() {
            let all = Vec::from_iter(0..self.records.len());
            let sum = |part: &[usize]| self.batch(part)?.0.astype(DType::F64)?.sum_axes([0]);
            let total = all
                .chunks(256)
                .try_fold(NDArray::full([1], 0.0, DType::F64, Context::default())?, |total, part| total + sum(part)?)?;
            let mean = (total / all.len() as f64)?.astype(DType::F32)?;
            mxrs_ops::Array::read_all(&[mean.array()?], |views| {
                Ok(mxrs_storage::file::mxnet::save(path, &[views[0].into()], Some(&["mean_img"]), false)?)
            })?;
        }
        match &mxrs_autograd::load(path)?[..] {
            [(_, mean)] => Ok(mean.clone()),
            _ => bail!("its mean_img {} must hold one array", path.display()),
        }
    }
}

struct Normalization {
    mean: NDArray,
    /// `scale` over each channel's deviation.
    factors: NDArray,
    /// The most by which each image's contrast and illumination change.
    spreads: [f64; 2],
    dtype: DType,
}

impl Normalization {
    fn of(settings: &Attributes, photos: &Photos, channels: usize, dtype: DType) -> Result<Self> {
        let by_channel = |prefix: &str, default: f32| {
            let each: Vec<_> = ["r", "g", "b"][..channels]
                .iter()
                .map(|it| settings.or(&format!("{prefix}_{it}"), default))
                .collect::<Result<_>>()?;
            NDArray::from_slice(&each, [channels, 1, 1], Context::default())
        };
        let file = settings.get::<String>("mean_img")?.filter(|path| !path.is_empty());
        Ok(Self {
            mean: file.map_or_else(|| by_channel("mean", 0.0), |path| photos.mean_image(path.as_ref()))?,
            factors: (settings.or("scale", 1.0)? / by_channel("std", 1.0)?)?,
            spreads: [settings.or("max_random_contrast", 0.0)?, settings.or("max_random_illumination", 0.0)?],
            dtype,
        })
    }

    fn apply(&self, images: NDArray) -> Result<NDArray> {
        let for_each =
            |low: f64, high: f64| NDArray::uniform(low, high, [images.shape()[0], 1, 1, 1], images.context());
        let ([contrast, illumination], floats) = (self.spreads, || images.astype(DType::F32));
        let values = match self.dtype {
            DType::U8 => return Ok(images),
            DType::I8 => (floats()? - self.mean.round()?)?.apply(op::Clip::new(-128.0, 127.0), &[])?,
            _ if self.spreads == [0.0; 2] => ((floats()? - &self.mean)? * &self.factors)?,
            _ => {
                let contrasted = ((floats()? - &self.mean)? * for_each(1.0 - contrast, 1.0 + contrast)?)?;
                ((contrasted + for_each(-illumination, illumination)?)? * &self.factors)?
            }
        };
        if self.dtype == DType::F32 { Ok(values) } else { values.astype(self.dtype) }
    }
}

pub fn open(settings: &Attributes, dtype: DType) -> Result<Batches> {
    let [channels @ (1 | 3), height @ (1..), width @ (1..)] = settings.require::<Vec<usize>>("data_shape")?[..] else {
        bail!("its data_shape must be 1 or 3 channels, a height and a width")
    };
    let has_list = settings.text("path_imglist").is_some_and(|list| !list.is_empty());
    ensure!(!has_list, "mxrs does not have its path_imglist; mx.image.ImageIter takes labels from a list too");
    let path: String = settings.require("path_imgrec")?;
    let has_index = settings.text("path_imgidx").is_some_and(|index| !index.is_empty());
    let photos = Photos {
        records: if has_index { RecordFileDataset::open(path) } else { RecordFileDataset::scan(path) }?,
        color: if channels == 1 { Color::Grey } else { Color::Rgb },
        augmentation: augmentation(settings, [width, height])?,
        label_width: settings.or("label_width", 1)?,
        threads: settings.or("preprocess_threads", 4usize)?.clamp(1, mxrs_engine::cores()),
    };
    let normalization = pause(|| Normalization::of(settings, &photos, channels, settings.or("dtype", dtype)?))?;
    let len = photos.records.len();
    let load = move |samples: &[usize]| {
        let (images, headers) = photos.batch(samples)?;
        let labels: Vec<_> = headers.iter().flat_map(IRHeader::labels).copied().collect();
        let shape = [samples.len(), photos.label_width];
        let labels = NDArray::from_slice(&labels, &shape[..if shape[1] == 1 { 1 } else { 2 }], Context::default())?;
        Ok((normalization.apply(images)?, labels, headers.iter().map(IRHeader::id).collect()))
    };
    Batches::as_set(settings, len, Box::new(load))
}
