//! `mxrs quantize`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::{ArgGroup, Args};
use mxrs_gluon::data::Split;
use mxrs_gluon::graph::analysis::Roles;
use mxrs_gluon::graph::{Agreement, Array, Checkpoint, QuantizeOptions, Quantized};
use mxrs_gluon::prelude::*;
use mxrs_zoo::ClassifierInfo;

use crate::onnx::Sizes;
use crate::options::{Compute, ModelFiles};
use crate::outputs::{Format, Group, Outputs, commit_group};
use crate::run::inputs::Inputs;
use crate::run::onnx_inputs::onnx_arrays;
use crate::run::photos::{PhotoOptions, PhotoSet, is_photo};
use crate::terminal::{printable, progress_bar};
use crate::train::sources;

/// Makes a checkpoint that is a quarter of the size and multiplies 8-bit integers, from samples of its inputs
#[derive(Args)]
#[command(group(ArgGroup::new("source").args(["input", "data", "image"]).required(true).multiple(true)))]
pub struct Quantize {
    #[command(flatten)]
    model: ModelFiles,
    /// The inputs, as for `run`, with the samples along their first axes
    #[arg(long, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// A folder of photos, or any data set that `train` takes
    #[arg(long, value_name = "PATH", conflicts_with = "image")]
    data: Option<PathBuf>,
    /// The prefix of the new checkpoint
    #[arg(long, value_name = "PREFIX")]
    out: PathBuf,
    /// The most photos to use. They are taken evenly from all
    #[arg(long, default_value = "320", value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    samples: u16,
    /// Leaves this layer in float32. Give it once for each
    #[arg(long, value_name = "LAYER")]
    exclude: Vec<String>,
    /// The relative error that the last layers' results may have. The layers that cause the most stay in float32
    #[arg(long, default_value_t = QuantizeOptions::default().tolerance, value_name = "ERROR")]
    tolerance: f64,
    #[command(flatten)]
    compute: Compute,
    #[command(flatten)]
    photos: PhotoOptions,
}

/// The photos that lie directly in a folder, or else a data set's training images.
fn photos_in(path: &Path) -> Result<PhotoSet> {
    let entries: Vec<_> = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    let is_visible = |path: &&PathBuf| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let mut loose: Vec<_> = entries.iter().filter(is_visible).filter(|path| is_photo(path)).cloned().collect();
    loose.sort();
    if !loose.is_empty() && !entries.iter().filter(is_visible).any(|entry| entry.is_dir()) {
        return Ok(loose.into());
    }
    match sources::open(path, None, Split::Train) {
        Err(_) if !loose.is_empty() => Ok(loose.into()),
        opened => {
            let images = opened?.filter(|(images, _)| !images.is_empty());
            let (images, _) = images.with_context(|| format!("{}: it holds no images", path.display()))?;
            Ok(PhotoSet { count: images.len(), decode: Box::new(move |index| Ok(images.get(index)?.0)) })
        }
    }
}

fn bytes_of(checkpoint: &Checkpoint) -> f64 {
    checkpoint.arrays.values().map(|array| array.spec().bytes() as f64).sum()
}

impl Quantize {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let context = self.compute.start()?;
        ensure!(!context.is_gpu(), "int8 layers run on a CPU, so quantise there");
        let (files, info) = (self.model.files()?, self.model.side_file()?);
        Format::Checkpoint.check(&self.out)?;
        let outputs = Outputs::default().reading(&files).reading(&self.input).reading(self.photos.paths());
        let _claim = outputs.claim_checkpoint(&self.out, 0, info.is_some())?;
        let (mut checkpoint, params) = self.model.load_unchecked(&self.sizes(info.as_ref())?)?;
        let samples = self.samples(&mut checkpoint, &files, params.as_deref())?;

        let mut options = QuantizeOptions::default();
        (options.exclude, options.tolerance) = (self.exclude.clone(), self.tolerance);
        let bar = progress_bar(0, "{msg} {wide_bar} {pos}/{len}");
        let quantized = checkpoint.quantize_with(samples, &options, |stage, done, total| {
            bar.set_message(stage.to_owned());
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        });
        bar.finish_and_clear();
        let quantized = quantized?;

        let (symbol, params) = Checkpoint::paths_of(&self.out, 0);
        let mut staged = Vec::from_iter(info.as_ref().map(|info| info.stage(&self.out)).transpose()?);
        staged.extend(quantized.checkpoint.stage(&symbol, &params, &Default::default())?);
        commit_group(Group::Model, staged)?;
        describe(out, &checkpoint, &quantized)?;
        let mut written = [symbol, params].into_iter().chain(info.map(|_| ClassifierInfo::path_of(&self.out)));
        Ok(written.try_for_each(|path| writeln!(out, "{}", printable(path.display())))?)
    }

    /// For an ONNX model: the size of the photos, or the shapes of one sample.
    fn sizes(&self, info: Option<&ClassifierInfo>) -> Result<Sizes> {
        let Some(model) = self.model.onnx()?.filter(|_| self.data.is_none() && self.photos.paths().is_empty()) else {
            return Ok(self.photos.sizes(info));
        };
        let one = |(name, array): (String, Array)| {
            let mut shape = array.shape().clone();
            shape.iter_mut().take(1).for_each(|batch| *batch = 1);
            (name, shape)
        };
        let is_batched = |name: &str| {
            model
                .inputs()
                .iter()
                .any(|it| it.name == name && it.shape.as_ref().is_none_or(|it| it.first() == Some(&None)))
        };
        let shapes = onnx_arrays(&model, &self.input)?.into_iter().filter(|(name, _)| is_batched(name));
        Ok(Sizes::Shapes(shapes.map(one).collect()))
    }

    fn samples(
        &self,
        checkpoint: &mut Checkpoint,
        files: &[PathBuf],
        params: Option<&Path>,
    ) -> Result<Vec<(String, Array)>> {
        let PhotoSet { count: all, decode } =
            self.data.as_deref().map_or_else(|| Ok(self.photos.named()), photos_in)?;
        let (count, roles) = (all.min(self.samples.into()), Roles::of(checkpoint));
        let spread = PhotoSet { count, decode: Box::new(move |index| decode(index * all / count)) };
        let mut inputs = Inputs::new(checkpoint, files, &self.photos, spread)?;
        self.input.iter().try_for_each(|path| inputs.read(path, checkpoint))?;
        inputs.make_dense()?;
        let (_, feed) = inputs.add_to(checkpoint, params, false)?;
        let mut samples = feed.arrays(feed.all(), Context::default())?;
        samples.extend(checkpoint.arrays.extract_if(.., |name, _| roles.is_fed(name)));
        Ok(samples)
    }
}

fn describe(out: &mut impl Write, original: &Checkpoint, quantized: &Quantized) -> Result<()> {
    let Quantized { checkpoint, int8_layers, sensitive_layers, agreement, .. } = quantized;
    let [before, after] = [original, checkpoint].map(|checkpoint| bytes_of(checkpoint) / 1e6);
    writeln!(out, "int8 layers: {int8_layers}; weights: {after:.2} MB, from {before:.2} MB")?;
    if !sensitive_layers.is_empty() {
        writeln!(out, "too sensitive, and left in float32: {}", printable(sensitive_layers.join(", ")))?;
    }
    let &Agreement { samples, is_held_out, relative_error, same_best, .. } = agreement;
    let which = if is_held_out { "held out" } else { "calibrated on, since there are too few to hold any out" };
    let best = same_best.map(|share| format!(", the same best class for {:.1}%", 100.0 * share)).unwrap_or_default();
    writeln!(
        out,
        "against float32: relative error {:.2}%{best} (samples: {samples}, {which})",
        100.0 * relative_error
    )?;
    Ok(())
}
