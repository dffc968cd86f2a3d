//! Detectors and segmenters. They see the whole photo, and their results are mapped back onto it.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use mxrs_gluon::data::transforms::{Resize, Transform};
use mxrs_gluon::graph::analysis::{Fitting, Roles, Specs, dtype_of};
use mxrs_gluon::graph::{Checkpoint, Spec};
use mxrs_gluon::prelude::*;
use mxrs_zoo::{ClassifierInfo, Preprocessing};

use super::findings::{Findings, Map, Names, Object};
use crate::classifier::{ImageOptions, whole_image};
use crate::onnx::fixed_image_size;
use crate::run::photos::PhotoLayout;

/// A larger photo is scaled down to this, unless the model or the options say otherwise.
const SHORTER_SIDE: usize = 512;
const LONGER_SIDE: usize = 1024;
/// Many networks take only multiples of this.
const STRIDE: usize = 32;
/// What is tried for a model that takes neither.
const USUAL_SIZES: [usize; 8] = [512, 416, 300, 608, 480, 320, 256, 224];

/// What a model's outputs are.
#[derive(Clone, Copy)]
pub enum Task {
    /// GluonCV's classes, scores and boxes in pixels, and maybe a mask for each box.
    Lists,
    /// This output has a row for each object: its class, its score, and its box as shares of the image.
    Rows(usize),
    /// A score for each class and pixel, or a class for each pixel.
    Pixels,
}

/// A model's one input, and the shapes that it takes.
struct Input {
    name: String,
    dtype: DType,
    fitting: Fitting,
}

impl Input {
    fn of(checkpoint: &Checkpoint) -> Option<Self> {
        let roles = Roles::of(checkpoint);
        let ([name], fitting) = (&roles.inputs[..], Fitting::new(checkpoint.symbol.clone(), checkpoint, &roles)) else {
            return None;
        };
        Some(Self { name: name.clone(), dtype: dtype_of(&checkpoint.symbol, name), fitting })
    }

    /// The first of some sizes that it takes, with the layout and the outputs.
    fn fit(&self, sizes: impl IntoIterator<Item = (usize, usize)>) -> Option<((usize, usize), PhotoLayout, Vec<Spec>)> {
        sizes.into_iter().find_map(|(height, width)| {
            PhotoLayout::all(false).into_iter().find_map(|layout| {
                let given =
                    Specs::from([(self.name.clone(), Spec::new(layout.shape(1, height, width), self.dtype).ok()?)]);
                Some(((height, width), layout, self.fitting.try_infer(&given)?.outputs))
            })
        })
    }
}

impl Task {
    /// `None` for a classifier, or anything else.
    pub fn of(checkpoint: &Checkpoint, size: Option<(usize, usize)>) -> Option<Self> {
        let (input, usual) = (Input::of(checkpoint)?, USUAL_SIZES.map(|len| (len, len)));
        let given = size.or(fixed_image_size(checkpoint, &input.name));
        let ((height, width), _, outputs) = input.fit(given.map_or(usual.to_vec(), |size| vec![size]))?;
        let is_detection = |_: &str, op: &autograd::Op, inputs: &[bool]| {
            let passes_on = op.is::<op::MakeLoss>() || op.is::<op::BlockGrad>() || op.is::<op::Identity>();
            Ok(vec![op.is::<op::MultiBoxDetection>() || passes_on && inputs[0]; op.ports().output_count])
        };
        if let Some(at) = checkpoint.symbol.evaluate(|_| Ok(false), is_detection).ok()?.iter().position(|&is| is) {
            return Some(Self::Rows(at));
        }
        // A classifier without its pooling gives a few scores for a large image, and no map of it.
        let is_map =
            |rows: usize, columns: usize| rows.min(columns) > 1 && rows * 16 >= height && columns * 16 >= width;
        match (&outputs[..], &outputs[0].shape()[..]) {
            ([ids, scores, boxes, ..], _)
                if boxes.shape().last() == Some(&4) && [ids.size(), scores.size()] == [boxes.size() / 4; 2] =>
            {
                Some(Self::Lists)
            }
            (_, &[1, _, rows, columns] | &[1, rows, columns]) if is_map(rows, columns) => Some(Self::Pixels),
            _ => None,
        }
    }
}

pub struct Scenes {
    pub names: Names,
    task: Task,
    input: Input,
    net: Hybrid<SymbolBlock>,
    /// Shares the block's weights, and tells how its pixels are scaled.
    checkpoint: Checkpoint,
    info: Option<ClassifierInfo>,
    context: Context,
}

fn floats(array: &NDArray) -> Result<Vec<f32>> {
    Ok(array.astype(DType::F32)?.to_vec()?)
}

impl Scenes {
    pub fn new(
        checkpoint: Checkpoint,
        task: Task,
        (info, names): (Option<ClassifierInfo>, Names),
        (context, precision): (Context, Precision),
    ) -> Result<Self> {
        let (input, symbol) =
            (Input::of(&checkpoint).context("the model must have one input")?, checkpoint.symbol.clone());
        let block = SymbolBlock::from_checkpoint(checkpoint, &[&input.name], context)?;
        let array = |(name, it): (&str, &Parameter)| Ok((name.to_owned(), it.data()?.array()?.clone()));
        let checkpoint = Checkpoint::new(symbol, block.parameters().iter().map(array).collect::<Result<Vec<_>>>()?);
        Ok(Self { names, task, input, net: block.hybridize().precision(precision), checkpoint, info, context })
    }

    /// The sizes to try for a photo, the best first.
    fn sizes(&self, photo: &NDArray, options: &ImageOptions) -> Vec<(usize, usize)> {
        if let Some(size) = options.size(self.info.as_ref()).or(fixed_image_size(&self.checkpoint, &self.input.name)) {
            return vec![size];
        }
        let [height, width] = [0, 1].map(|axis| photo.shape()[axis] as f64);
        let usual = f64::min(SHORTER_SIDE as f64 / height.min(width), LONGER_SIDE as f64 / height.max(width)).min(1.0);
        let scale = options.shorter_side().map_or(usual, |side| side as f64 / height.min(width));
        let rounded = |step: usize| {
            [height, width].map(|len| ((len * scale / step as f64).round() as usize).max(1) * step).into()
        };
        [rounded(1), rounded(STRIDE)].into_iter().chain(USUAL_SIZES.map(|len| (len, len))).collect()
    }

    pub fn look_at(&self, path: &Path, options: &ImageOptions, threshold: f32) -> Result<Findings> {
        let photo = data::imread(path, data::Color::Rgb)?;
        let fitting = self.input.fit(self.sizes(&photo, options));
        let ((height, width), layout, _) =
            fitting.context("the model takes no image of that size; give its own with --size")?;
        let usual = || Ok(Preprocessing::new(1));
        let own = options.for_checkpoint(&self.checkpoint, &self.input.name, self.info.as_ref(), usual)?;
        let preprocessing =
            whole_image(height, width).with_normalization(own.mean(), own.std()).with_grey(layout.is_grey);
        let image = preprocessing.apply(&Resize::new((width, height)).apply(&photo)?)?.expand_dims(0)?;
        let input = layout.arrange(&image)?.astype(self.input.dtype)?.as_in_context(self.context)?;
        let outputs = self.net.forward_many(&[input])?;

        let whole = [1, 0].map(|axis| photo.shape()[axis] as f32);
        let (mut objects, units) = match self.task {
            Task::Pixels => return segments(&outputs[0]).with_context(|| path.display().to_string()),
            Task::Rows(at) => (rows(&outputs[at])?, [1.0; 2]),
            Task::Lists => (lists(&outputs)?, [width as f32, height as f32]),
        };
        objects.retain(|object| object.score >= threshold && object.corners.iter().all(|corner| corner.is_finite()));
        objects.sort_by(|a, b| b.score.total_cmp(&a.score));
        for Object { corners, .. } in &mut objects {
            *corners = std::array::from_fn(|at| (corners[at] / units[at % 2]).clamp(0.0, 1.0) * whole[at % 2]);
        }
        Ok(Findings::Objects(objects))
    }
}

/// A negative class marks a row that is not used.
fn object(class: f32, score: f32, corners: &[f32]) -> Option<Object> {
    (class >= 0.0).then_some(Object { class: class as usize, score, corners: corners.try_into().ok()?, mask: None })
}

fn rows(output: &NDArray) -> Result<Vec<Object>> {
    Ok(floats(output)?.chunks_exact(6).filter_map(|row| object(row[0], row[1], &row[2..])).collect())
}

fn lists(outputs: &[NDArray]) -> Result<Vec<Object>> {
    let (classes, scores, boxes) = (floats(&outputs[0])?, floats(&outputs[1])?, floats(&outputs[2])?);
    let masks = match outputs.get(3).map(|masks| &masks.shape()[..]) {
        Some(&[.., count, height @ (1..), width @ (1..)]) if count == classes.len() => {
            Some((floats(&outputs[3])?, height, width))
        }
        _ => None,
    };
    let found = |at: usize| {
        let mask = masks.as_ref().map(|(all, height, width)| Map {
            cells: all[at * height * width..][..height * width].into(),
            width: *width,
        });
        Some(Object { mask, ..object(classes[at], scores[at], &boxes[4 * at..][..4])? })
    };
    Ok((0..classes.len()).filter_map(found).collect())
}

fn segments(output: &NDArray) -> Result<Findings> {
    let (values, shape) = (floats(output)?, output.shape());
    ensure!(values.iter().all(|value| !value.is_nan()), "the model's scores are not numbers");
    let (pixels, width) = (shape[shape.len() - 2] * shape[shape.len() - 1], shape[shape.len() - 1]);
    let best = |pixel: usize| {
        (0..values.len() / pixels).max_by(|a, b| values[a * pixels + pixel].total_cmp(&values[b * pixels + pixel]))
    };
    let cells = if values.len() > pixels {
        (0..pixels).filter_map(best).collect()
    } else if values.iter().all(|value| value.fract() == 0.0 && *value >= 0.0) {
        values.iter().map(|&class| class as usize).collect()
    } else {
        // One map tells an object from the background, by probabilities or by their logits.
        let middle = if values.iter().all(|value| (0.0..=1.0).contains(value)) { 0.5 } else { 0.0 };
        values.iter().map(|&value| usize::from(value > middle)).collect()
    };
    Ok(Findings::Segments(Map { cells, width }))
}
