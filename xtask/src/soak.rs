//! Runs one kind of work for a long time, and checks that memory stays flat and the answers right.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use mxrs_gluon::data::ArrayDataset;
use mxrs_gluon::prelude::*;

use crate::measure::{Memory, are_telling, relative_error};
use crate::process::joined;

const CPU: Context = Context::cpu(0);
const SERVERS: usize = 8;
/// More than a hybridized block keeps plans for.
const SIZES: usize = 24;
/// Memory is compared between so many parts of the run. The first is the warm-up.
const PARTS: u32 = 5;
const MOST_GROWTH: f64 = 0.02;

/// Trains, or serves from eight threads, for a long time
#[derive(Args)]
pub struct Soak {
    work: Work,
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Work {
    /// The same short run again and again, which must end with the same bits
    Train,
    /// One model at changing input sizes, against answers computed operator by operator
    Serve,
}

impl Soak {
    pub fn run(self) -> Result<()> {
        let part = Duration::from_secs(60) * self.minutes / PARTS;
        let end = Instant::now() + part * PARTS;
        let (done, levels) = thread::scope(|scope| {
            let worker = scope.spawn(|| if let Work::Train = self.work { train(end) } else { serve(end) });
            let levels: Result<Vec<_>> = (0..PARTS).map(|_| median_rss(part, || worker.is_finished())).collect();
            anyhow::Ok((joined(worker)?, levels?))
        })?;
        println!("{done}; the median RSS in each fifth is {levels:.1?} MiB");
        let growth = levels[1..].iter().fold(0.0f64, |most, level| most.max(level / levels[1] - 1.0));
        ensure!(growth <= MOST_GROWTH, "RSS grew by {:.1}% after the warm-up", 100.0 * growth);
        Ok(())
    }
}

fn median_rss(length: Duration, has_ended: impl Fn() -> bool) -> Result<f64> {
    let (start, mut samples) = (Instant::now(), vec![Memory(CPU).now()?]);
    while start.elapsed() < length && !has_ended() {
        thread::sleep(Duration::from_millis(250));
        samples.push(Memory(CPU).now()?);
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}

fn train(end: Instant) -> Result<String> {
    let labels = NDArray::from_slice(&Vec::from_iter((0..200).map(|image| image % 4)), [200], CPU)?;
    let shade = labels.astype(DType::F32)?.reshape([200, 1, 1, 1])?;
    let images = (NDArray::normal(0.0, 1.0, [200, 3, 32, 32], CPU)? + shade)?;
    let loader = DataLoader::new(ArrayDataset::new(images, labels)?, 32).shuffle(true);
    let (net, loss) = (mxrs_zoo::Model::new("resnet18_v1", 4)?.hybridize(), loss::SoftmaxCrossEntropyLoss::new());
    net.initialize(init::Xavier::default(), CPU)?;
    net.forward(&NDArray::zeros([1, 3, 32, 32], CPU)?)?;
    let start = tempfile::NamedTempFile::new()?;
    net.save_parameters(start.path())?;

    let (mut expected, mut steps) = (None, 0);
    while Instant::now() < end {
        random::seed(1);
        net.load_parameters(start.path(), CPU)?;
        let (mut trainer, mut course) = (Trainer::new(net.parameters(), optim::Adam::new(1e-3)), Vec::new());
        for batch in (0..4).flat_map(|_| &loader) {
            let (x, y) = batch?;
            let losses = autograd::record(|| loss.forward(&net.forward(&x)?, &y))?;
            losses.backward()?;
            trainer.step(x.shape()[0])?;
            course.push(losses.mean()?);
        }
        let course: Vec<f32> = course.iter().map(NDArray::to_scalar).collect::<Result<_, _>>()?;
        // The last batch is short, and so noisy.
        ensure!(course[course.len() - 2] < course[0] / 2.0, "the loss does not fall: {course:?}");
        ensure!(*expected.get_or_insert(course.clone()) == course, "the losses change after {steps} steps");
        steps += course.len();
    }
    Ok(format!("{steps} steps gave the same losses in every run"))
}

fn serve(end: Instant) -> Result<String> {
    let net = crate::repro::lively("resnet18_v1", CPU)?.hybridize();
    let request = |size: usize| {
        let x = NDArray::normal(0.0, 1.0, [1 + size % 2, 3, 32 + 5 * size, 140 - 4 * size], CPU)?;
        let answer = net.block().forward(&x)?.to_vec::<f32>()?;
        ensure!(are_telling(&answer), "the answer is constant or not finite");
        Ok((x, answer))
    };
    let requests: Vec<_> = (0..SIZES).map(request).collect::<Result<_>>()?;
    let server = |number: usize| {
        let mut calls = 0;
        while Instant::now() < end {
            let (x, expected) = &requests[(calls * (2 * number + 1) + number) % SIZES];
            let error = relative_error(&net.forward(x)?.to_vec()?, expected);
            ensure!(error < 1e-4, "the answer for {} is off by {error:.1e}", x.shape());
            calls += 1;
        }
        Ok(calls)
    };
    let calls = thread::scope(|scope| {
        let servers: Vec<_> = (0..SERVERS).map(|number| scope.spawn(move || server(number))).collect();
        servers.into_iter().map(joined).sum::<Result<usize>>()
    })?;
    Ok(format!("{calls} calls at {SIZES} sizes gave the right answers"))
}
