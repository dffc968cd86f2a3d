//! `mxrs predict`

mod drawing;
mod findings;
mod scenes;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use mxrs_gluon::Stateless;
use mxrs_gluon::graph::analysis::{classifier_input, dtype_of, squashing};
use mxrs_gluon::graph::{Checkpoint, Spec};
use mxrs_gluon::prelude::*;
use mxrs_zoo::{ClassifierInfo, Preprocessing};

use self::findings::{Findings, Names};
use self::scenes::{Scenes, Task};
use crate::classifier::{self, ImageOptions, USUAL_SIZE, wrong_usage};
use crate::labels;
use crate::onnx::is_onnx;
use crate::options::{Compute, GraphChanges, Products, files_of};
use crate::outputs::{Format, Outputs};
use crate::run::photos::PhotoLayout;
use crate::side_file::info_beside;
use crate::terminal::{self, report};

/// Classifies photos, finds objects in them, or segments them
#[derive(Args)]
pub struct Predict {
    /// A network of the zoo, the prefix of a checkpoint, an ONNX file, or a symbol file followed by its weights
    model: PathBuf,
    /// Image files
    #[arg(required = true, value_name = "IMAGE")]
    files: Vec<PathBuf>,
    /// How many classes to show for each image
    #[arg(long, default_value_t = 5, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,
    /// Prints a line of JSON for each image
    #[arg(long)]
    json: bool,
    /// The least score of an object that a detector's list shows
    #[arg(long, default_value_t = 0.5, value_name = "SCORE", value_parser = score)]
    threshold: f32,
    /// Writes the image with its boxes, its masks or its class drawn on it
    #[arg(long, value_name = "FILE")]
    draw: Option<PathBuf>,
    /// The classes' names, one on each line
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    #[command(flatten)]
    changes: GraphChanges,
    #[command(flatten)]
    compute: Compute,
    #[command(flatten)]
    products: Products,
    #[command(flatten)]
    images: ImageOptions,
}

fn score(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|score| (0.0..=1.0).contains(score)).ok_or("it must be a number from 0 to 1")
}

/// A plan first packs a copy of all the weights, which takes longer than one image does without a plan.
fn ready_for(net: impl Block + 'static, images: &[PathBuf], precision: Precision) -> Box<dyn Block> {
    let needs_plan = images.len() > 1 || precision != Precision::F32;
    if needs_plan { Box::new(net.hybridize().precision(precision)) } else { Box::new(net) }
}

/// The first error, unless only the second has a remedy.
fn more_helpful(first: Error, second: Error) -> Error {
    if second.to_string().contains("with_old_pooling") { second } else { first }
}

struct Classifier {
    net: Box<dyn Block>,
    preprocessing: Preprocessing,
    gives_probabilities: bool,
    names: Names,
    context: Context,
}

impl Classifier {
    /// Each class with its probability, the likeliest first.
    fn rank(&self, image: &Path) -> Result<Vec<(usize, f32)>> {
        let input = self.preprocessing.load(image, self.context)?;
        let outputs = self.net.forward(&input).and_then(|scores| scores.astype(DType::F32)?.to_vec::<f32>());
        let mut scores = outputs.with_context(|| image.display().to_string())?;
        if !self.gives_probabilities {
            let highest = scores.iter().copied().fold(f32::MIN, f32::max);
            let total: f32 = scores.iter().map(|score| (score - highest).exp()).sum();
            scores.iter_mut().for_each(|score| *score = (*score - highest).exp() / total);
        }
        ensure!(scores.iter().all(|score| score.is_finite()), "{}: the model's scores are not finite", image.display());
        let mut ranking: Vec<_> = scores.into_iter().enumerate().collect();
        ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(ranking)
    }
}

#[allow(clippy::large_enum_variant, reason = "there is one")]
enum Model {
    Classifier(Classifier),
    Scenes(Scenes),
}

impl Model {
    fn names(&self) -> &Names {
        match self {
            Self::Classifier(classifier) => &classifier.names,
            Self::Scenes(scenes) => &scenes.names,
        }
    }
}

impl Predict {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let (model, images) = self.model(self.compute.start()?)?;
        let mut failures = 0;
        for image in images {
            let found = match &model {
                Model::Classifier(classifier) => classifier.rank(image).map(|mut ranking| {
                    ranking.truncate(self.top as usize);
                    Findings::Classes(ranking)
                }),
                Model::Scenes(scenes) => scenes.look_at(image, &self.images, self.threshold),
            };
            match found {
                Ok(found) => self.show(out, image, &found, model.names())?,
                Err(error) if images.len() == 1 => return Err(error),
                Err(error) => {
                    report(format_args!("{error:#}"));
                    failures += 1;
                }
            }
        }
        ensure!(failures == 0, "{failures} of {} images could not be classified", images.len());
        Ok(())
    }

    fn show(&self, out: &mut impl Write, image: &Path, found: &Findings, names: &Names) -> Result<()> {
        if let Some(path) = &self.draw {
            data::imwrite(path, &drawing::drawn(&data::imread(image, data::Color::Rgb)?, found, names)?)?;
        }
        if self.json { found.write_json(out, image, names) } else { found.write(out, image, names) }
    }

    /// The model that the first arguments name, and the images that follow it.
    fn model(&self, context: Context) -> Result<(Model, &[PathBuf])> {
        let zoo_name = classifier::zoo_name(&self.model);
        let (params, images) = match &self.files[..] {
            images if zoo_name.is_some() || !self.model.is_file() || is_onnx(&self.model) => (None, images),
            [second, images @ ..] if !images.is_empty() => (Some(second.as_path()), images),
            _ => wrong_usage("give the symbol file, its weights, and then the images"),
        };
        if let Some(path) = &self.draw {
            if images.len() > 1 {
                wrong_usage("--draw writes one picture, so give one image");
            }
            let outputs = Outputs::default().reading(&self.files).reading([&self.model]).reading(&self.labels);
            outputs.check_result(path, Format::Picture)?;
        }
        if let Some(name) = zoo_name {
            self.changes.refuse_for(name)?;
            return Ok((Model::Classifier(self.open_zoo(name, context, images)?), images));
        }
        let info = info_beside(&files_of(&self.model, params)?)?;
        let mut checkpoint = self.changes.load(&self.model, params, &self.images.sizes(info.as_ref()))?;
        checkpoint.symbol = checkpoint.symbol.without_labels(|label| !checkpoint.arrays.contains_key(label))?;
        let Some(task) = Task::of(&checkpoint, self.images.size(info.as_ref())) else {
            return Ok((Model::Classifier(self.open_checkpoint(checkpoint, info, context, images)?), images));
        };
        let stored = info.as_ref().and_then(ClassifierInfo::class_names).map(<[String]>::to_vec);
        let names = Names(self.labels.as_deref().map(labels::read_any).transpose()?.or(stored));
        let scenes = Scenes::new(checkpoint, task, (info, names), (context, self.products.precision))?;
        Ok((Model::Scenes(scenes), images))
    }

    fn open_zoo(&self, name: &str, context: Context, images: &[PathBuf]) -> Result<Classifier> {
        let pretrained = terminal::pretrained(name, context)?;
        let numbers_instead = |error: &Error| report(format_args!("classes are shown by number: {error}"));
        let class_names = match &self.labels {
            Some(path) => Some(labels::read(path, pretrained.model().classes())?),
            None => pretrained.class_names().inspect_err(numbers_instead).ok(),
        };
        let net = ready_for(pretrained.model().clone(), images, self.products.precision);
        let preprocessing = self.images.adjust(pretrained.preprocessing());
        Ok(Classifier { net, preprocessing, gives_probabilities: false, names: Names(class_names), context })
    }

    fn open_checkpoint(
        &self,
        checkpoint: Checkpoint,
        info: Option<ClassifierInfo>,
        context: Context,
        images: &[PathBuf],
    ) -> Result<Classifier> {
        let input = &classifier_input(&checkpoint)?;
        let usual = || Ok(Preprocessing::new(USUAL_SIZE));
        let preprocessing = self.images.for_checkpoint(&checkpoint, input, info.as_ref(), usual)?;
        let symbol = checkpoint.symbol.clone();
        let block =
            Stateless::new(checkpoint, |checkpoint, inputs| SymbolBlock::from_checkpoint(checkpoint, inputs, context))?;

        let ([_, height, width], parameters) = (preprocessing.shape(), block.parameters());
        let dtype = dtype_of(&symbol, input);
        let classes_for = |layout: PhotoLayout| {
            let mut specs = vec![(input.as_str(), Spec::new(layout.shape(1, height, width), dtype)?)];
            for (name, parameter) in parameters.iter() {
                specs.push((name, parameter.data()?.spec().clone()));
            }
            Ok::<_, Error>((layout, symbol.infer(specs)?.outputs[0].size()))
        };
        let [likeliest, others @ ..] = PhotoLayout::all(preprocessing.is_grey());
        let next = |found: Result<_, _>, layout| {
            found.or_else(|error| classes_for(layout).map_err(|it| more_helpful(error, it)))
        };
        let (layout, classes) = (others.into_iter().fold(classes_for(likeliest), next))
            .with_context(|| format!("the model takes no image of {height}x{width}; give its size with --size"))?;
        let class_names = match (&self.labels, info.as_ref().and_then(ClassifierInfo::class_names)) {
            (Some(path), _) => Some(labels::read(path, classes)?),
            (None, Some(names)) if names.len() != classes => {
                bail!("the model has {classes} classes, but its -classifier.json names {}", names.len())
            }
            (None, names) => names.map(<[String]>::to_vec),
        };
        let cast = nn::Lambda::new(move |image| layout.arrange(image)?.astype(dtype));
        Ok(Classifier {
            net: ready_for(nn::Sequential::new().add(cast).add(block), images, self.products.precision),
            preprocessing: preprocessing.with_grey(layout.is_grey),
            gives_probabilities: squashing(&symbol)?.is_some(),
            names: Names(class_names),
            context,
        })
    }
}
