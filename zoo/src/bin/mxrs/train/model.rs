//! Turns what the user named into a graph with weights that fits the data.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use mxrs_gluon::graph::analysis::{Roles, classifier_input, dtype_of, renew_last_layer};
use mxrs_gluon::graph::{Checkpoint, Spec};
use mxrs_gluon::prelude::*;
use mxrs_zoo::{ClassifierInfo, Model, Preprocessing, Pretrained};

use super::examples::Examples;
use super::network::scores_of;
use super::sources::Format;
use crate::classifier::{self, ImageOptions, USUAL_SIZE, whole_image};
use crate::onnx::fixed_image_size;
use crate::options::{GraphChanges, files_of};
use crate::pixels::Pixels;
use crate::side_file::info_beside;
use crate::terminal::{self, report};

/// Larger images are scaled down even if they all have one size.
const LARGEST_OWN_SIZE: usize = 320;

/// The model as the user named it.
pub enum Start {
    /// A network of the zoo, without weights.
    Zoo(Model),
    Pretrained(Pretrained),
    /// A checkpoint, or a symbol without weights.
    Files(Checkpoint, Option<ClassifierInfo>),
}

/// A classifier that takes the data.
pub struct Fitted {
    /// It lacks the arrays that are still to be drawn.
    pub checkpoint: Checkpoint,
    pub preprocessing: Preprocessing,
    pub classes: usize,
    /// The names that the last layer was trained for, if it has been kept.
    pub class_names: Option<Vec<String>>,
    /// Whether its weights were trained for another task.
    pub adapts: bool,
}

impl Fitted {
    /// The classifier of a run that is resumed.
    pub fn as_it_is(checkpoint: Checkpoint, preprocessing: Preprocessing, examples: &Examples) -> Result<Self> {
        check_whole(&checkpoint)?;
        let classes = classes_of(&checkpoint, &preprocessing)?;
        examples.check_labels(classes)?;
        Ok(Self { checkpoint, preprocessing, classes, class_names: None, adapts: false })
    }
}

impl Start {
    pub fn open(
        model: &Path,
        params: Option<&Path>,
        pretrained: bool,
        changes: &GraphChanges,
        images: &ImageOptions,
    ) -> Result<Self> {
        let name = classifier::zoo_name(model).filter(|_| params.is_none());
        name.map_or(Ok(()), |name| changes.refuse_for(name))?;
        match name {
            Some(name) if pretrained => Ok(Self::Pretrained(terminal::pretrained(name, Context::default())?)),
            Some(name) => Ok(Self::Zoo(mxrs_zoo::get_model(name)?)),
            None if pretrained => bail!("--pretrained is for a network of the zoo, and {} is none", model.display()),
            None => {
                let info = info_beside(&files_of(model, params)?)?;
                let checkpoint = changes.load(model, params, &images.sizes(info.as_ref()))?;
                check_whole(&checkpoint).with_context(|| model.display().to_string())?;
                Ok(Self::Files(checkpoint, info))
            }
        }
    }

    /// The optimizer that is known to suit its weights, and its rate unless that is its own.
    pub fn optimizer(&self) -> Option<(&'static str, Option<f64>)> {
        match self {
            Self::Pretrained(pretrained) => Some((pretrained.optimizer_name(), None)),
            // Exporters fold BatchNorm into the weights. Without it, SGD diverges, and so does Adam at its own rate.
            Self::Files(checkpoint, _) if checkpoint.symbol.limits().is_imported() => Some(("adam", Some(3e-5))),
            _ => None,
        }
    }

    /// `classes` is what the user asked for.
    pub fn fit(self, examples: &Examples, options: &ImageOptions, classes: Option<usize>) -> Result<Fitted> {
        let wanted = match (&self, classes) {
            (_, Some(classes)) => Some(classes),
            // A bare symbol is trained as it was written.
            (Self::Files(checkpoint, _), _) if checkpoint.arrays.is_empty() => None,
            _ => Some(examples.count_classes()?),
        };
        let mut first_error = None;
        let found = self.candidates(examples, options)?.into_iter().find_map(|preprocessing| {
            let tried = self.graph_for(&preprocessing, wanted).map_err(|error| {
                let [channels, height, width] = preprocessing.shape();
                let hint = "give their size with --size";
                first_error.get_or_insert(
                    error.context(format!("the model takes no {channels}x{height}x{width} images; {hint}")),
                );
            });
            Some((tried.ok()?, preprocessing))
        });
        let ((mut checkpoint, own), preprocessing) =
            found.ok_or_else(|| first_error.unwrap_or(anyhow::anyhow!("no size fits")))?;

        let classes = wanted.unwrap_or(own);
        let adapts = match &self {
            Self::Files(checkpoint, _) => classes != own && !checkpoint.arrays.is_empty(),
            start => matches!(start, Self::Pretrained(_)),
        };
        let mut class_names = match self {
            Self::Files(_, Some(info)) => info.class_names().map(<[String]>::to_vec),
            _ => None,
        };
        if classes != own {
            report(format_args!("the model has {own} classes, and gets a new last layer for {classes}"));
            renew_last_layer(&mut checkpoint, classes)?;
            let fixed =
                || format!("the layers after the last one work only for {own} classes; cut them off with --layer");
            ensure!(classes_of(&checkpoint, &preprocessing).with_context(fixed)? == classes, fixed());
            class_names = None;
        }
        examples.check_labels(classes)?;
        Ok(Fitted { checkpoint, preprocessing, classes, class_names, adapts })
    }

    /// The ways to prepare an image that the model may take, the likeliest first.
    fn candidates(&self, examples: &Examples, options: &ImageOptions) -> Result<Vec<Preprocessing>> {
        let (declared, usual, has_weights, pixels) = match self {
            Self::Pretrained(pretrained) => return Ok(vec![options.adjust(pretrained.preprocessing())]),
            Self::Files(_, Some(info)) => return Ok(vec![options.adjust(info.preprocessing())]),
            Self::Zoo(model) => (None, model.input_size(), false, Pixels::Unit),
            Self::Files(checkpoint, None) => {
                let (input, has_weights) = (classifier_input(checkpoint)?, !checkpoint.arrays.is_empty());
                // Weights that are still to be drawn learn any scaling.
                let pixels = match has_weights {
                    true => options.pixels_of(checkpoint, &input)?,
                    false => Pixels::shown_by(checkpoint, &input),
                };
                (
                    declared_size(checkpoint).or(fixed_image_size(checkpoint, &input)),
                    USUAL_SIZE,
                    has_weights,
                    pixels.unwrap_or(Pixels::Unit),
                )
            }
        };
        let own = examples.shape.map(|[height, width, _]| (height, width));
        let own =
            own.filter(|&(height, width)| examples.format != Format::Encoded || height.max(width) <= LARGEST_OWN_SIZE);
        let is_grey = examples.shape.is_some_and(|shape| shape[2] == 1);
        // Weights for photos that came with no word on their size are likeliest to have learned ImageNet's.
        let from_imagenet = |grey: bool| has_weights && !grey && (is_grey || examples.format == Format::Encoded);
        let mut candidates = Vec::new();
        for grey in [is_grey, !is_grey] {
            let usual = Some((usual, usual));
            let likeliest = if from_imagenet(grey) { [declared, usual, own] } else { [declared, own, usual] };
            let others = (1..=512).filter(|_| matches!(self, Self::Files(..))).map(|size| (size, size));
            for (height, width) in likeliest.into_iter().flatten().chain(others) {
                candidates.push(options.adjust(pixels.scale(whole_image(height, width).with_grey(grey))));
            }
        }
        candidates.dedup();
        Ok(candidates)
    }

    /// The graph with the weights that there are, and its number of classes.
    fn graph_for(&self, preprocessing: &Preprocessing, classes: Option<usize>) -> Result<(Checkpoint, usize)> {
        let traced = |model: Model| {
            let net = model.hybridize();
            net.forward(&NDArray::zeros([&[1], &preprocessing.shape()[..]].concat(), Context::default())?)?;
            net.to_checkpoint()
        };
        let checkpoint = match self {
            Self::Zoo(model) => {
                let model = Model::new(model.name(), classes.unwrap_or(model.classes()))?;
                model.initialize(init::Xavier::default(), Context::default())?;
                traced(model)?
            }
            Self::Pretrained(pretrained) => traced(pretrained.model().clone())?,
            Self::Files(checkpoint, _) => Checkpoint::new(checkpoint.symbol.clone(), checkpoint.arrays.clone()),
        };
        let classes = classes_of(&checkpoint, preprocessing)?;
        Ok((checkpoint, classes))
    }
}

/// Refuses what no size of image would mend: a graph that is no classifier, or weights of which some are missing.
fn check_whole(checkpoint: &Checkpoint) -> Result<()> {
    classifier_input(checkpoint)?;
    scores_of(checkpoint)?;
    let Roles { weights, states, .. } = Roles::of(checkpoint);
    match weights.iter().chain(&states).find(|name| !checkpoint.arrays.contains_key(*name)) {
        Some(name) if !checkpoint.arrays.is_empty() => bail!("the checkpoint has no array for {name:?}"),
        _ => Ok(()),
    }
}

/// Fails unless the graph and its weights give each of these images one score for each class.
fn classes_of(checkpoint: &Checkpoint, preprocessing: &Preprocessing) -> Result<usize> {
    let (input, scores) = (classifier_input(checkpoint)?, scores_of(checkpoint)?);
    let batch = Spec::new([&[2], &preprocessing.shape()[..]].concat(), dtype_of(&scores, &input))?;
    let names = scores.list_arguments().into_iter().chain(scores.list_auxiliary_states());
    let stored = names.filter_map(|name| checkpoint.arrays.get(&name).map(|array| (name, array.spec().clone())));
    let inferred = scores.infer(stored.chain([(input, batch)]))?;
    // Inference goes by the input, and passes over the shapes that a bare symbol declares for its weights.
    for variable in scores.variables() {
        let name = variable.list_outputs().concat();
        let spec = inferred.arguments.iter().find(|(known, _)| *known == name && name.ends_with("weight"));
        if let Some(((_, spec), declared)) = spec.zip(declared_shape(&variable)) {
            let fits =
                declared.iter().zip(spec.shape().iter()).all(|(declared, len)| *declared == 0 || declared == len);
            ensure!(fits, "{name} is declared as {declared}, but would be {}", spec.shape());
        }
    }
    match inferred.outputs[0].shape()[..] {
        [2, classes, ref rest @ ..] if rest.iter().all(|&len| len == 1) => Ok(classes),
        _ => bail!("a batch of two gives scores of shape {}, and not one for each class", inferred.outputs[0].shape()),
    }
}

/// A length that is not known is 0.
fn declared_shape(variable: &Symbol) -> Option<Shape> {
    let lengths = variable.attr("__shape__")?.trim().trim_matches(['(', ')', '[', ']']).split_terminator(',');
    lengths
        .map(|len| Some(usize::try_from(len.trim().trim_end_matches('L').parse::<isize>().ok()?).unwrap_or(0)))
        .collect()
}

/// The height and width that the graph declares for its input.
fn declared_size(checkpoint: &Checkpoint) -> Option<(usize, usize)> {
    match declared_shape(&checkpoint.symbol.internals().output(&classifier_input(checkpoint).ok()?).ok()?)?[..] {
        [_, _, height, width] if height.min(width) > 0 => Some((height, width)),
        _ => None,
    }
}
