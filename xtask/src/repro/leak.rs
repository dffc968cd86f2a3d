//! A loop records forward passes and drops them, and never waits for a result.

use anyhow::{Result, ensure};
use mxrs_gluon::data::{Cifar10, Split};
use mxrs_gluon::prelude::*;

use super::common::check;
use super::generated_cifar;
use super::options::{Repro, Scenario, WHOLE};
use crate::measure::{Memory, mib, spread};

const BATCH: usize = 256;
const PEAK_LIMIT_MIB: f64 = 900.0;

/// A pre-activation bottleneck.
struct Unit {
    body: nn::Sequential,
    shortcut: Option<nn::Conv2D>,
}

children!(Unit { body, shortcut });

impl Unit {
    fn new(width: usize, stride: usize, changes_shape: bool) -> Self {
        let mut body = nn::Sequential::new();
        for (channels, kernel, stride) in [(width / 4, 1, 1), (width / 4, 3, stride), (width, 1, 1)] {
            let conv = nn::Conv2D::new(channels, kernel).strides(stride).padding(kernel / 2);
            body = body.add(nn::BatchNorm::new()).add(nn::Activation::relu()).add(conv);
        }
        Self { body, shortcut: changes_shape.then(|| nn::Conv2D::new(width, 1).strides(stride)) }
    }
}

impl Block for Unit {
    fn forward(&self, x: &NDArray) -> mxrs_gluon::Result<NDArray> {
        self.body.forward(x)? + self.shortcut.forward(x)?
    }
}

fn network() -> nn::Sequential {
    let units = [(64, 1, true), (128, 2, true), (128, 1, false), (256, 2, true), (256, 1, false)];
    let units = units
        .into_iter()
        .fold(nn::Sequential::new(), |net, (width, stride, changes)| net.add(Unit::new(width, stride, changes)));
    units.add(nn::BatchNorm::new()).add(nn::Activation::relu()).add(nn::GlobalAvgPool2D::new()).add(nn::Dense::new(10))
}

pub(super) fn run(options: &Repro, part: &str) -> Result<()> {
    if part != WHOLE {
        return run_loop(options, part == "train");
    }
    for part in ["record", "train"] {
        let status = options.process(Scenario::Leak, part)?.status()?;
        ensure!(status.success(), "the {part} loop failed: {status}");
    }
    Ok(())
}

fn run_loop(options: &Repro, trains: bool) -> Result<()> {
    let (context, generated) = (options.ctx, tempfile::tempdir()?);
    if options.cifar.is_none() {
        generated_cifar::write(generated.path())?;
    }
    let cifar = Cifar10::open(options.cifar.as_deref().unwrap_or(generated.path()), Split::Train)?;
    let (images, data_mib) = (cifar.len(), mib(cifar.len() * (1 + 3 * 32 * 32)));
    let cifar = cifar.transform_first(|image: &NDArray| image.astype(DType::F32)?.transpose([2, 0, 1]));
    let loader = DataLoader::new(cifar, BATCH).shuffle(true);

    let net = network();
    net.initialize(init::Xavier::default().magnitude(2.24), context)?;
    let mut trainer = Trainer::new(net.parameters(), optim::Adam::new(1e-3));
    let loss_of = loss::SoftmaxCrossEntropyLoss::new();
    let (memory, mut samples, mut epoch_losses) = (Memory(context), Vec::new(), Vec::new());
    for epoch in 0..options.epochs {
        let total = NDArray::zeros([1], context)?;
        for batch in &loader {
            let (x, y) = batch?;
            let (x, y) = (x.as_in_context(context)?, y.as_in_context(context)?);
            let loss = autograd::record(|| loss_of.forward(&net.forward(&x)?, &y))?;
            if trains {
                loss.backward()?;
                trainer.step(x.shape()[0])?;
                total.accumulate(&loss.sum()?)?;
            }
            drop(loss);
            samples.extend((epoch > 0).then(|| memory.now()).transpose()?);
        }
        epoch_losses.push(total);
    }
    wait_all()?;

    let (what, iterations) = (if trains { "with backward and step" } else { "recording only" }, samples.len());
    let (drift, peak) = (spread(&samples), memory.peak()? - if context.is_gpu() { 0.0 } else { data_mib });
    let measure = memory.name();
    println!(
        "  {what}: {} epochs of {images} images, the last batch of each {}",
        options.epochs,
        (images - 1) % BATCH + 1
    );
    check!(
        drift <= 0.02,
        "  {measure} after the first epoch is flat within {:.2}% over {iterations} iterations",
        100.0 * drift
    );
    if !trains {
        check!(peak < PEAK_LIMIT_MIB, "  peak {measure}, less the data set, is {peak:.0} MiB (limit {PEAK_LIMIT_MIB})");
        return Ok(());
    }
    let losses =
        epoch_losses.iter().map(|total| Ok(total.to_scalar::<f32>()? / images as f32)).collect::<Result<Vec<_>>>()?;
    let (first, last) = (losses[0], losses[losses.len() - 1]);
    check!(last < 0.9 * first, "  the loss falls from {first:.3} to {last:.3}, with a peak {measure} of {peak:.0} MiB");
    Ok(())
}
