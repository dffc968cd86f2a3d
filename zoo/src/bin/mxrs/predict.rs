//! `mxrs predict`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use mxrs_gluon::Stateless;
use mxrs_gluon::graph::analysis::{classifier_input, dtype_of, squashing};
use mxrs_gluon::graph::{Checkpoint, Spec};
use mxrs_gluon::prelude::*;
use mxrs_zoo::{ClassifierInfo, Preprocessing};
use serde_json::json;

use crate::classifier::{self, ImageOptions, USUAL_SIZE, wrong_usage};
use crate::labels;
use crate::options::{Compute, GraphChanges, Products, files_of};
use crate::side_file::info_beside;
use crate::terminal::{self, printable, report};

/// Classifies photos
#[derive(Args)]
pub struct Predict {
    /// A network of the zoo, the prefix of a checkpoint, or a symbol file followed by its weights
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
    class_names: Option<Vec<String>>,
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

    fn label(&self, class: usize) -> String {
        self.class_names.as_ref().map_or_else(|| class.to_string(), |names| names[class].clone())
    }
}

impl Predict {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let (classifier, images) = self.classifier(self.compute.start()?)?;
        let mut failures = 0;
        for image in images {
            match classifier.rank(image) {
                Ok(ranking) => self.show(out, image, &ranking, &classifier)?,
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

    fn show(&self, out: &mut impl Write, image: &Path, ranking: &[(usize, f32)], names: &Classifier) -> Result<()> {
        let top = ranking.iter().take(self.top as usize);
        if self.json {
            let entry = |&(index, probability): &(usize, f32)| json!({"index": index, "label": names.label(index), "probability": probability});
            let line = json!({"image": image.to_string_lossy(), "top": top.map(entry).collect::<Vec<_>>()});
            return Ok(writeln!(out, "{}", printable(line))?);
        }
        writeln!(out, "{}", printable(image.display()))?;
        for &(index, probability) in top {
            writeln!(out, "{:>7.1}%  {index:>4}  {}", 100.0 * probability, printable(names.label(index)))?;
        }
        Ok(())
    }

    /// The model that the first arguments name, and the images that follow it.
    fn classifier(&self, context: Context) -> Result<(Classifier, &[PathBuf])> {
        if let Some(name) = classifier::zoo_name(&self.model) {
            self.changes.refuse_for(name)?;
            return Ok((self.open_zoo(name, context, &self.files)?, &self.files));
        }
        let (params, images) = match &self.files[..] {
            images if !self.model.is_file() => (None, images),
            [second, images @ ..] if !images.is_empty() => (Some(second.as_path()), images),
            _ => wrong_usage("give the symbol file, its weights, and then the images"),
        };
        let checkpoint = self.changes.load(&self.model, params)?;
        let info = info_beside(&files_of(&self.model, params)?)?;
        Ok((self.open_checkpoint(checkpoint, info, context, images)?, images))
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
        Ok(Classifier { net, preprocessing, gives_probabilities: false, class_names, context })
    }

    fn open_checkpoint(
        &self,
        mut checkpoint: Checkpoint,
        info: Option<ClassifierInfo>,
        context: Context,
        images: &[PathBuf],
    ) -> Result<Classifier> {
        let input = &classifier_input(&checkpoint)?;
        checkpoint.symbol = checkpoint.symbol.without_labels(|label| !checkpoint.arrays.contains_key(label))?;
        let usual = || Ok(Preprocessing::new(USUAL_SIZE));
        let preprocessing = self.images.for_checkpoint(&checkpoint, input, info.as_ref(), usual)?;
        let symbol = checkpoint.symbol.clone();
        let block =
            Stateless::new(checkpoint, |checkpoint, inputs| SymbolBlock::from_checkpoint(checkpoint, inputs, context))?;

        let ([_, height, width], parameters) = (preprocessing.shape(), block.parameters());
        let dtype = dtype_of(&symbol, input);
        let classes_for = |grey: bool| {
            let mut specs = vec![(input.as_str(), Spec::new([1, if grey { 1 } else { 3 }, height, width], dtype)?)];
            for (name, parameter) in parameters.iter() {
                specs.push((name, parameter.data()?.spec().clone()));
            }
            Ok::<_, Error>((grey, symbol.infer(specs)?.outputs[0].size()))
        };
        let (grey, classes) = classes_for(preprocessing.is_grey())
            .or_else(|error| classes_for(!preprocessing.is_grey()).map_err(|other| more_helpful(error, other)))
            .with_context(|| format!("the model takes no image of {height}x{width}; give its size with --size"))?;
        let class_names = match (&self.labels, info.as_ref().and_then(ClassifierInfo::class_names)) {
            (Some(path), _) => Some(labels::read(path, classes)?),
            (None, Some(names)) if names.len() != classes => {
                bail!("the model has {classes} classes, but its -classifier.json names {}", names.len())
            }
            (None, names) => names.map(<[String]>::to_vec),
        };
        let cast = nn::Lambda::new(move |image| image.astype(dtype));
        Ok(Classifier {
            net: ready_for(nn::Sequential::new().add(cast).add(block), images, self.products.precision),
            preprocessing: preprocessing.with_grey(grey),
            gives_probabilities: squashing(&symbol)?.is_some(),
            class_names,
            context,
        })
    }
}
