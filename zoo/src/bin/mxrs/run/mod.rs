//! `mxrs run`

mod feed;
pub mod inputs;
pub mod onnx_inputs;
pub mod photos;
mod picture;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use mxrs_gluon::autograd::sparse::SparseArray;
use mxrs_gluon::graph::{Array, Bindings, Checkpoint, Executor};
use mxrs_gluon::prelude::*;

use self::feed::{Batches, Feed};
use self::inputs::Inputs;
use self::onnx_inputs::onnx_arrays;
use self::photos::{PhotoOptions, Photos};
use crate::options::{Compute, ModelFiles, Products};
use crate::outputs::{Format, Outputs, is_picture};
use crate::pixels::Pixels;
use crate::side_file::info_beside;

/// Runs a graph on named arrays, and writes out:0, out:1 and so on
#[derive(Args)]
#[command(mut_group("ImageOptions", |options| options.requires("image")))]
#[command(mut_arg("bgr", |bgr| bgr.requires("image")))]
#[command(mut_arg("size", |size| size.help("Scales the photos and cuts out their centres: one number, or HEIGHTxWIDTH")))]
pub struct Run {
    #[command(flatten)]
    model: ModelFiles,
    /// The inputs, by name or in order: a .params, .npy, .npz or .safetensors file. Give it once for each file
    #[arg(long, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// Where the results go. Its ending picks the format, and with .png or .jpg the first output is a picture
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    /// How the pixels of that picture are scaled [default: as those of the photos]
    #[arg(long, value_name = "KIND", ignore_case = true, hide_possible_values = true)]
    output_pixels: Option<Pixels>,
    /// Runs in training mode, and also writes each updated state as aux:NAME
    #[arg(long)]
    train: bool,
    /// Reads head:0, head:1 and so on, and also writes grad:NAME for every floating-point argument
    #[arg(long, value_name = "HEADS")]
    backward: Option<PathBuf>,
    /// Runs operator by operator on the tape, and not as a compiled plan
    #[arg(long)]
    imperative: bool,
    /// Fixes the random numbers, such as those of dropout
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    compute: Compute,
    #[command(flatten)]
    products: Products,
    #[command(flatten)]
    photos: PhotoOptions,
}

type Named = Vec<(String, Array)>;

/// A graph with the arrays that are the same for each batch.
struct Model {
    symbol: Symbol,
    arrays: BTreeMap<String, Array>,
    sparse: Vec<(String, SparseArray)>,
    context: Context,
}

impl Model {
    fn new(checkpoint: Checkpoint, sparse: Vec<(String, SparseArray)>, context: Context) -> Result<Self> {
        let Checkpoint { symbol, mut arrays, .. } = checkpoint;
        for array in arrays.values_mut().filter(|array| array.context() != context) {
            *array = array.copy_to(context)?;
        }
        Ok(Self { symbol, arrays, sparse, context })
    }
}

impl Run {
    pub fn run(self) -> Result<()> {
        self.products.refuse_for_imperative(self.imperative)?;
        let context = self.compute.start()?;
        self.seed.into_iter().for_each(random::seed);
        let files = self.model.files()?;
        let outputs = Outputs::default().reading(&files).reading(&self.input).reading(&self.backward);
        let format = if is_picture(&self.output) { Format::Picture } else { Format::Arrays };
        ensure!(
            is_picture(&self.output) || self.output_pixels.is_none(),
            "--output-pixels is for a picture, such as .png"
        );
        outputs.reading(self.photos.paths()).check_result(&self.output, format)?;
        if self.photos.paths().is_empty()
            && let Some(onnx) = self.model.onnx()?
        {
            Outputs::default().reading(onnx.data_files()).check([&self.output])?;
            let inputs = onnx_arrays(&onnx, &self.input)?;
            let mut checkpoint = self.model.changes().apply(onnx.import_for_arrays(inputs.clone())?)?;
            checkpoint.arrays.extend(inputs);
            drop(onnx);
            return self.save(self.pass(&Model::new(checkpoint, Vec::new(), context)?, Vec::new(), true)?, None);
        }
        let (mut checkpoint, params) = self.model.load_unchecked(&self.photos.sizes(info_beside(&files)?.as_ref()))?;
        let mut inputs = Inputs::new(&checkpoint, &files, &self.photos, self.photos.named())?;
        self.input.iter().try_for_each(|path| inputs.read(path, &checkpoint))?;
        if self.imperative || self.backward.is_some() {
            inputs.make_dense()?;
        }
        let (sparse, feed) = inputs.add_to(&mut checkpoint, params.as_deref(), self.backward.is_some())?;
        let model = Model::new(checkpoint, sparse, context)?;
        // Gradients and updated states are those of the whole batch.
        let results = match (!self.train && self.backward.is_none()).then(|| feed.batches()).flatten() {
            Some(batches) => self.in_batches(&model, &feed, batches)?,
            None => self.pass(&model, feed.arrays(feed.all(), context)?, true)?,
        };
        self.save(results, feed.photos.as_ref().map(|(_, photos, _)| photos))
    }

    fn save(&self, results: Named, photos: Option<&Photos>) -> Result<()> {
        let mut results: Vec<_> = results.into_iter().map(|(name, array)| (name, array.into())).collect();
        if is_picture(&self.output) {
            return picture::write(&self.output, results.swap_remove(0).1, self.output_pixels, photos);
        }
        Ok(autograd::save(&self.output, &results)?)
    }

    fn in_batches(&self, model: &Model, feed: &Feed, Batches { ranges, joins }: Batches) -> Result<Named> {
        let mut outputs = vec![(String::new(), Vec::new()); joins.len()];
        for range in ranges {
            let results = self.pass(model, feed.arrays(range, model.context)?, false)?;
            for (((name, parts), result), &joins) in outputs.iter_mut().zip(results).zip(&joins) {
                let part = NDArray::from(result.1);
                // So that no more than one batch of photos is held.
                part.wait()?;
                *name = result.0;
                parts.extend((joins || parts.is_empty()).then_some(part));
            }
        }
        let join = |(name, parts): (String, Vec<NDArray>)| match &parts[..] {
            [only] => Ok((name, only.array()?.clone())),
            _ => Ok((name, NDArray::concat(&parts.iter().collect::<Vec<_>>(), 0)?.array()?.clone())),
        };
        outputs.into_iter().map(join).collect()
    }

    /// The outputs, gradients and states for one batch.
    fn pass(&self, model: &Model, batch: Named, is_the_only_one: bool) -> Result<Named> {
        let (symbol, context, mut arrays) = (&model.symbol, model.context, model.arrays.clone());
        arrays.extend(batch);
        let heads = self.backward.as_deref().map(|path| read_heads(path, symbol, context)).transpose()?;

        let mut gradients = Named::new();
        for name in symbol.list_arguments().into_iter().filter(|_| heads.is_some()) {
            if let Some(array) = arrays.get(&name).filter(|array| array.dtype().is_float()) {
                gradients.push((name, Array::empty(array.shape(), array.dtype(), context)?));
            }
        }
        // Binding checks every array against the graph, whichever way it then runs.
        let bindings = Bindings::new().arguments(arrays.clone()).auxiliary_states(arrays.clone());
        let bindings = bindings.sparse_arguments(model.sparse.clone());
        let executor = symbol.bind(context, bindings.gradients(gradients.clone()))?.precision(self.products.precision);
        let outputs = if self.imperative {
            self.on_tape(symbol, context, &arrays, heads.as_deref(), &mut gradients)?
        } else {
            self.as_plan(if is_the_only_one { executor.for_one_pass() } else { executor }, heads.as_deref())?
        };

        let outputs = outputs.into_iter().enumerate().map(|(index, array)| (format!("out:{index}"), array));
        let gradients = gradients.into_iter().map(|(name, array)| (format!("grad:{name}"), array));
        let states = symbol.list_auxiliary_states().into_iter().filter(|_| self.train);
        let states = states.map(|name| (format!("aux:{name}"), arrays[&name].clone()));
        Ok(outputs.chain(gradients).chain(states).collect())
    }

    fn as_plan(&self, mut executor: Executor, heads: Option<&[Array]>) -> Result<Vec<Array>> {
        let outputs = executor.forward(self.train)?;
        if let Some(heads) = heads {
            executor.backward(&heads.iter().collect::<Vec<_>>())?;
        }
        Ok(outputs)
    }

    fn on_tape(
        &self,
        symbol: &Symbol,
        context: Context,
        arrays: &BTreeMap<String, Array>,
        heads: Option<&[Array]>,
        gradients: &mut Named,
    ) -> Result<Vec<Array>> {
        let symbol = symbol.without_labels(|label| !arrays.contains_key(label))?;
        let arrays: BTreeMap<_, _> =
            arrays.iter().map(|(name, array)| (name.as_str(), NDArray::from(array.clone()))).collect();
        gradients.iter().try_for_each(|(name, _)| arrays[name.as_str()].attach_grad(GradReq::Write))?;
        let forward = || autograd::evaluate(&symbol, context, |name| Ok(arrays[name].clone()));
        let outputs = autograd::record(|| if self.train { forward() } else { autograd::predict_mode(forward) })?;
        if let Some(heads) = heads {
            let heads: Vec<_> = heads.iter().cloned().map(NDArray::from).collect();
            // Integer outputs have no history, and leave the gradients at zero.
            if outputs.iter().any(NDArray::is_recorded) {
                autograd::backward(&outputs.iter().zip(&heads).collect::<Vec<_>>())?;
            }
            for (name, gradient) in gradients {
                *gradient = arrays[name.as_str()].grad()?.array()?.clone();
            }
        }
        Ok(outputs.iter().map(|output| output.array().cloned()).collect::<Result<_, _>>()?)
    }
}

fn read_heads(path: &Path, symbol: &Symbol, context: Context) -> Result<Vec<Array>> {
    let (arrays, outputs) = (Checkpoint::load_arrays(path)?, symbol.list_outputs().len());
    ensure!(
        arrays.len() == outputs,
        "{}: it has {} heads, but the graph has {outputs} outputs",
        path.display(),
        arrays.len()
    );
    let head = |index: usize| {
        let array = arrays.get(&format!("head:{index}")).or_else(|| arrays.get(&index.to_string()));
        Ok(array.with_context(|| format!("{}: it has no array head:{index}", path.display()))?.copy_to(context)?)
    };
    (0..outputs).map(head).collect()
}
