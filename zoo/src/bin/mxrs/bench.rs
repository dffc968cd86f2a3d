//! `mxrs bench`

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use clap::Args;
use mxrs_engine::Profile;
use mxrs_gluon::graph::{Array, Predictor};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::{HostArray, Pool};
use serde_json::json;

use crate::onnx::Sizes;
use crate::options::{Compute, ModelFiles, NamedShape, Products};
use crate::outputs::{Format, Outputs};
use crate::profile;

const WARM_UP_CALLS: usize = 2;
const FEWEST_CALLS: usize = 3;

/// Times whole calls on random input, each awaited, from a host array to a host array
#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    model: ModelFiles,
    /// An input's shape, such as data=1,3,224,224. Give it once for each input
    #[arg(long, required_unless_present = "input", value_name = "NAME=SHAPE")]
    shape: Vec<NamedShape>,
    /// A file of named arrays to use instead, for a model that needs real values, such as tokens and lengths
    #[arg(long, conflicts_with = "shape", value_name = "FILE")]
    input: Option<PathBuf>,
    /// Times forward, softmax cross-entropy, backward and an SGD-momentum update
    #[arg(long)]
    train: bool,
    /// Runs operator by operator, and not as a compiled plan
    #[arg(long)]
    imperative: bool,
    /// How long to go on after the warm-up
    #[arg(long, default_value = "2", value_parser = seconds)]
    seconds: Duration,
    /// Prints one line of JSON
    #[arg(long)]
    json: bool,
    /// Then profiles a few more calls: writes a Chrome trace, and prints time and GFLOP/s by layer
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    compute: Compute,
    #[command(flatten)]
    products: Products,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("it must be a number of seconds")
}

enum Model {
    Fixed(Predictor),
    Block(Box<dyn Block>, Option<Trainer>),
}

struct Workload {
    model: Model,
    inputs: Vec<HostArray>,
    context: Context,
}

impl Workload {
    fn call(&mut self) -> Result<()> {
        let inputs = self.inputs.iter().map(|input| Ok(Array::from_view(input.view(), self.context)?));
        let inputs: Vec<Array> = inputs.collect::<Result<_>>()?;
        let fetch = |outputs: Vec<NDArray>| outputs.iter().try_for_each(|output| to_host(output).map(drop));
        let (net, trainer) = match &mut self.model {
            Model::Fixed(predictor) => return fetch(wrapped(predictor.forward(&inputs.iter().collect::<Vec<_>>())?)),
            Model::Block(net, None) => return fetch(net.forward_many(&wrapped(inputs))?),
            Model::Block(net, Some(trainer)) => (net, trainer),
        };
        let inputs = wrapped(inputs);
        let loss = autograd::record(|| {
            let scores = net.forward_many(&inputs)?.swap_remove(0).flatten()?;
            loss::SoftmaxCrossEntropyLoss::new().forward(&scores, &NDArray::zeros([scores.shape()[0]], self.context)?)
        })?;
        loss.backward()?;
        trainer.step(loss.shape().size())?;
        to_host(&loss)?;
        Ok(wait_all()?)
    }
}

fn wrapped(arrays: Vec<Array>) -> Vec<NDArray> {
    arrays.into_iter().map(NDArray::from).collect()
}

fn to_host(array: &NDArray) -> Result<HostArray> {
    Ok(Array::read_all(&[array.array()?], |views| Ok(views[0].to_owned(Context::default())?))?)
}

impl Bench {
    fn workload(&self) -> Result<Workload> {
        self.products.refuse_for_imperative(self.imperative)?;
        let context = self.compute.start()?;
        let drawn = |it: &NamedShape| Ok((it.name.clone(), NDArray::normal(0.0, 1.0, &it.shape, context)?));
        let given = match &self.input {
            Some(path) => autograd::load(path)?,
            None => self.shape.iter().map(drawn).collect::<Result<_>>()?,
        };
        let sizes = Sizes::Shapes(given.iter().map(|(name, array)| (name.clone(), array.shape().clone())).collect());
        let checkpoint = self.model.load(&sizes)?;
        let shapes = || given.iter().map(|(name, array)| (name, array.shape()));
        let arguments = checkpoint.symbol.infer_shape(shapes())?.arguments;
        let mut inputs = Vec::new();
        for (name, array) in &given {
            let (_, spec) = arguments
                .iter()
                .find(|(known, _)| known == name)
                .with_context(|| format!("{name:?} is not an input"))?;
            // Integers are tokens or masks, and ones are valid as both.
            let is_drawn_whole = self.input.is_none() && !spec.dtype().is_float() && spec.dtype().size() > 1;
            let array = if is_drawn_whole { NDArray::ones(array.shape(), context)? } else { array.clone() };
            inputs.push(to_host(&array.astype(spec.dtype())?)?);
        }
        if !self.train && !self.imperative {
            let predictor = Predictor::with_precision(checkpoint, shapes(), context, self.products.precision)?;
            return Ok(Workload { model: Model::Fixed(predictor), inputs, context });
        }
        let names: Vec<_> = given.iter().map(|(name, _)| name.as_str()).collect();
        let block = SymbolBlock::from_checkpoint(checkpoint, &names, context)?;
        let trainer = self.train.then(|| Trainer::new(block.parameters(), optim::Sgd::new(1e-4).momentum(0.9)));
        let net: Box<dyn Block> = if self.imperative {
            Box::new(block)
        } else {
            Box::new(block.hybridize().static_alloc(true).precision(self.products.precision))
        };
        Ok(Workload { model: Model::Block(net, trainer), inputs, context })
    }

    pub fn run(self, out: &mut impl Write) -> Result<()> {
        if let Some(path) = &self.profile {
            Outputs::default().reading(self.model.files()?).reading(&self.input).check_result(path, Format::Trace)?;
        }
        let mut workload = self.workload()?;
        let warm_up = Profile::start();
        (0..WARM_UP_CALLS).try_for_each(|_| workload.call())?;
        let gflop = warm_up.finish().iter().map(|span| span.flops).sum::<f64>() / WARM_UP_CALLS as f64 / 1e9;
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < FEWEST_CALLS || start.elapsed() < self.seconds {
            let call = Instant::now();
            workload.call()?;
            times.push(call.elapsed().as_secs_f64() * 1e3);
        }
        times.sort_by(f64::total_cmp);
        let (calls, fastest) = (times.len(), times[0]);
        let median = (times[(calls - 1) / 2] + times[calls / 2]) / 2.0;
        let peak = Pool::of(workload.context).stats().peak as f64 / f64::from(1 << 20);
        let (isa, threads) = (autograd::instruction_set()?, mxrs_engine::Engine::global()?.threads());
        let peak_gflops = autograd::internal::peak_flops()? / 1e9;

        if let Some(path) = &self.profile {
            let (recording, calls) = (Profile::start(), calls.min(20));
            (0..calls).try_for_each(|_| workload.call())?;
            let spans = recording.finish();
            profile::write_trace(path, &spans)?;
            // With --json, standard output stays one line.
            let table = profile::table(&spans, calls);
            if self.json { write!(std::io::stderr(), "{table}")? } else { write!(out, "{table}")? }
        }
        if self.json {
            let report = json!({"median_ms": median, "min_ms": fastest, "calls": calls, "pool_peak_mib": peak, "threads": threads, "isa": isa, "gflop": gflop, "peak_gflops": peak_gflops});
            writeln!(out, "{report}")?;
        } else {
            writeln!(out, "median {median:.2} ms, fastest {fastest:.2} ms, over {calls} calls")?;
            let rate = gflop / median * 1e3;
            writeln!(
                out,
                "{rate:.0} GFLOP/s counted as direct convolution, where multiply-adds alone reach {peak_gflops:.0}"
            )?;
            writeln!(out, "{threads} threads, {isa}, pool peak {peak:.0} MiB")?;
        }
        Ok(())
    }
}
