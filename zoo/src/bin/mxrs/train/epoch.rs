//! One pass over the training images, and one over those that are held out.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};
use mxrs_gluon::data::LastBatch;
use mxrs_gluon::data::transforms::{Compose, RandomCrop, RandomFlipLeftRight, RandomResizedCrop};
use mxrs_gluon::prelude::*;
use mxrs_gluon::schedule::Schedule;
use mxrs_zoo::Preprocessing;

use super::calibration::recalibrate;
use super::examples::Examples;
use super::examples::Loader;
use super::history::{Epoch, Pace};
use super::network::Network;
use super::ranks::{gather, with_own_random_numbers};
use super::settings::{Augmentation, Settings};
use crate::terminal::{self, report};

/// The parts of an epoch whose losses are plotted.
const COURSE_POINTS: usize = 20;
/// The least share of a photo that a random crop keeps.
const LEAST_CROP: f64 = 0.35;

/// The run has left the finite numbers.
#[derive(Debug)]
pub struct Diverged(String);

impl std::fmt::Display for Diverged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Diverged {}

/// What a batch gave. It is read one step late, so that the engine always has the next step to go on with.
struct Outcome {
    scores: NDArray,
    classes: NDArray,
    losses: NDArray,
}

impl Outcome {
    fn of(network: &Network, (images, classes): &(NDArray, NDArray)) -> mxrs_gluon::Result<Self> {
        let scores = network.scores(images)?;
        let classes = classes.as_in_context(scores.context())?;
        Ok(Self { losses: loss::SoftmaxCrossEntropyLoss::new().forward(&scores, &classes)?, scores, classes })
    }
}

#[derive(Default)]
struct Tally {
    /// The sum of the losses and the number of images of each batch.
    batches: Vec<(f64, usize)>,
    images: usize,
    loss: f64,
    correct: usize,
}

impl Tally {
    fn add(&mut self, outcome: Option<Outcome>, stage: &str) -> Result<()> {
        let Some(Outcome { scores, classes, losses }) = outcome else {
            self.batches.push((0.0, 0));
            return Ok(());
        };
        let loss: f64 = losses.to_vec::<f32>()?.into_iter().map(f64::from).sum();
        if !loss.is_finite() {
            let value = if loss.is_nan() { "NaN" } else { "infinite, on its way to NaN," };
            return Err(
                Diverged(format!("the loss became {value} in batch {} of {stage}", self.batches.len() + 1)).into()
            );
        }
        let (rows, classes) = (scores.to_vec::<f32>()?, classes.to_vec::<i32>()?);
        let best = |row: &[f32]| (0..row.len()).rev().max_by(|&a, &b| row[a].total_cmp(&row[b]));
        let answers = rows.chunks(scores.shape()[1]).map(best).zip(&classes);
        self.correct += answers.filter(|&(best, &class)| best == Some(class as usize)).count();
        (self.images, self.loss) = (self.images + classes.len(), self.loss + loss);
        self.batches.push((loss, classes.len()));
        Ok(())
    }

    /// The tally of all the ranks, without the batches of which no image was left.
    fn summed(self, kvstore: &KVStore) -> Result<Self> {
        let batches = self.batches.iter().flat_map(|&(loss, images)| [loss, images as f64]);
        let mut numbers: Vec<_> = [self.correct as f64].into_iter().chain(batches).collect();
        kvstore.allreduce(&mut numbers)?;
        let batches = numbers[1..].chunks(2).map(|batch| (batch[0], batch[1] as usize));
        let batches: Vec<_> = batches.filter(|&(_, images)| images > 0).collect();
        let (loss, images) = batches.iter().fold((0.0, 0), |sum, batch| (sum.0 + batch.0, sum.1 + batch.1));
        Ok(Self { batches, images, loss, correct: numbers[0] as usize })
    }

    fn mean(&self, total: f64) -> Option<f64> {
        (self.images > 0).then(|| total / self.images as f64)
    }

    fn course(&self) -> Vec<f64> {
        let mean = |part: &[(f64, usize)]| {
            part.iter().map(|batch| batch.0).sum::<f64>() / part.iter().map(|batch| batch.1).sum::<usize>() as f64
        };
        self.batches.chunks(self.batches.len().div_ceil(COURSE_POINTS).max(1)).map(mean).collect()
    }
}

pub struct Learner {
    pub network: Network,
    pub trainer: Trainer,
    kvstore: KVStore,
    training: Loader,
    held_out: Loader,
    schedule: Box<dyn Schedule>,
    base_rate: f64,
    calibration_batches: usize,
    /// The damaged images that have been named.
    reported: HashSet<String>,
}

impl Learner {
    pub fn new(
        network: Network,
        examples: Examples,
        preprocessing: Preprocessing,
        settings: &Settings,
        skip_damaged: bool,
        kvstore: &KVStore,
    ) -> Result<Self> {
        let ([_, height, width], mut augment, mut last) = (preprocessing.shape(), Compose::new(), preprocessing);
        if settings.augments(Augmentation::Crop) {
            augment = if examples.shape.is_some_and(|own| own[..2] == [height, width]) {
                augment.add(RandomCrop::new((width, height)).pad(height.min(width) / 8))
            } else {
                augment.add(RandomResizedCrop::new((width, height)).scale(LEAST_CROP, 1.0))
            };
            last = preprocessing.with_shorter_side(height.min(width));
        }
        if settings.augments(Augmentation::Flip) {
            augment = augment.add(RandomFlipLeftRight);
        }
        let batch_size = settings.batch_size().min(examples.training.len());
        // A last batch of one or two images would upset BatchNorm, and the order is new in each epoch.
        let training = DataLoader::new(examples.training.transform_first(augment.add(last)), batch_size);
        let training = training.shuffle(true).last_batch(LastBatch::Discard).skip_damaged(skip_damaged);
        let held_out =
            DataLoader::new(examples.held_out.transform_first(preprocessing), batch_size).skip_damaged(skip_damaged);
        let [training, held_out] = [training, held_out].map(|loader| loader.shard(kvstore));
        describe_parts(&network, batch_size, kvstore.num_workers())?;

        if let Some(pattern) = settings.frozen() {
            let frozen = network.parameters().matching(pattern)?;
            anyhow::ensure!(!frozen.is_empty(), "--freeze {pattern:?} matches no parameter; `mxrs inspect` lists them");
            frozen.set_grad_req(GradReq::Null)?;
        }
        let learns = network.parameters().iter().any(|(_, parameter)| parameter.grad_req() != GradReq::Null);
        anyhow::ensure!(learns, "the model has no parameter that is free to learn");
        let trainer = Trainer::new(network.parameters(), settings.optimizer()?).kvstore(kvstore)?;
        let is_narrow = network.parameters().iter().any(|(_, parameter)| parameter.dtype() == DType::F16);
        let trainer = if is_narrow { trainer.scale_losses() } else { trainer };
        let (schedule, base_rate) = (settings.schedule(training.batches() as u64)?, trainer.learning_rate());
        let (calibration_batches, reported) = (settings.calibration_batches(), HashSet::new());
        let kvstore = kvstore.clone();
        Ok(Self { network, trainer, kvstore, training, held_out, schedule, base_rate, calibration_batches, reported })
    }

    pub fn run_epoch(&mut self, epoch: u32, epochs: u32) -> Result<(Epoch, Pace)> {
        let started = Instant::now();
        let training = self.train(epoch, epochs)?;
        let training = self.close(training, &self.training)?;
        recalibrate(&self.network, &self.training, self.calibration_batches, &self.kvstore)?;
        self.check_weights(epoch)?;
        let seconds = started.elapsed().as_secs_f64();

        let held_out = self.evaluate(epoch)?;
        for (name, message) in [self.skipped(&self.training)?, self.skipped(&self.held_out)?].concat() {
            if self.reported.insert(name) {
                report(format_args!("skipping {message}"));
            }
        }
        let figures = Epoch {
            epoch,
            loss: training.mean(training.loss).unwrap_or_default(),
            training_accuracy: training.mean(training.correct as f64).unwrap_or_default(),
            course: training.course(),
            held_out_loss: held_out.mean(held_out.loss),
            accuracy: held_out.mean(held_out.correct as f64),
        };
        Ok((figures, Pace { images: training.images, seconds, skipped: self.reported.len() }))
    }

    /// Whether the held-out images give the figures of this epoch, which the weights are from.
    pub fn reproduces(&self, figures: &Epoch) -> Result<bool> {
        let held_out = self.evaluate(figures.epoch)?;
        Ok(match (held_out.mean(held_out.loss), figures.held_out_loss) {
            // Another processor rounds otherwise.
            (Some(now), Some(then)) => (now - then).abs() <= 1e-3 * then + 1e-8,
            (now, then) => now == then,
        })
    }

    fn evaluate(&self, epoch: u32) -> Result<Tally> {
        let (mut held_out, bar) = (Tally::default(), progress_bar("held out".into(), self.held_out.batches()));
        for batch in &self.held_out {
            let outcome = batch?.map(|batch| Outcome::of(&self.network, &batch)).transpose()?;
            held_out.add(outcome, &format!("the held-out images after epoch {epoch}"))?;
            bar.inc(1);
        }
        drop(bar);
        self.close(held_out, &self.held_out)
    }

    fn train(&mut self, epoch: u32, epochs: u32) -> Result<Tally> {
        let (steps, stage, started) = (self.training.batches(), format!("epoch {epoch}"), Instant::now());
        let (mut tally, mut last, bar) = (Tally::default(), None, progress_bar(format!("{stage}/{epochs}"), steps));
        let batches = (u64::from(epoch - 1) * steps as u64 + 1..).zip(&self.training);
        with_own_random_numbers(&self.kvstore, || {
            for (update, batch) in batches {
                let outcome =
                    batch?.map(|batch| autograd::record(|| Outcome::of(&self.network, &batch))).transpose()?;
                self.trainer.set_learning_rate(self.schedule.learning_rate(self.base_rate, update));
                if let Some(Outcome { losses, .. }) = &outcome {
                    self.trainer.backward(losses)?;
                    self.trainer.step(losses.shape()[0])?;
                } else if self.kvstore.num_workers() > 1 {
                    self.trainer.step(0)?;
                }
                if let Some(earlier) = last.replace(outcome) {
                    tally.add(earlier, &stage)?;
                    let speed = (tally.images * self.kvstore.num_workers()) as f64 / started.elapsed().as_secs_f64();
                    bar.set_message(format!("{speed:.0} images/s, loss {:.4}, ", tally.loss / tally.images as f64));
                    bar.inc(1);
                }
            }
            last.map_or(Ok(()), |outcome| tally.add(outcome, &stage))
        })?;
        Ok(tally)
    }

    /// The tally of a whole pass, on all ranks.
    fn close(&self, tally: Tally, loader: &Loader) -> Result<Tally> {
        let tally = tally.summed(&self.kvstore)?;
        if tally.images == 0
            && let Some((_, message)) = self.skipped(loader)?.first()
        {
            anyhow::bail!("every image is damaged; the first is {message}");
        }
        Ok(tally)
    }

    /// The name and the error of each image that any rank has left out.
    fn skipped(&self, loader: &Loader) -> Result<Vec<(String, String)>> {
        let own: Vec<_> = loader.skipped().iter().map(|it| (it.name().to_owned(), it.message().to_owned())).collect();
        Ok(gather(&self.kvstore, &own)?.concat())
    }

    /// The last step's loss says nothing of the weights that the step made.
    fn check_weights(&self, epoch: u32) -> Result<()> {
        for (name, parameter) in self.network.parameters().iter() {
            if (parameter.data()? * 0.0)?.sum()?.astype(DType::F32)?.to_scalar::<f32>()?.is_nan() {
                return Err(Diverged(format!("parameter {name:?} became NaN or infinite in epoch {epoch}")).into());
            }
        }
        Ok(())
    }
}

/// Says how several ranks share a batch, and warns if that leaves them too little.
fn describe_parts(network: &Network, batch_size: usize, ranks: usize) -> Result<()> {
    if ranks == 1 {
        return Ok(());
    }
    report(format_args!("{ranks} ranks share each batch of {batch_size}"));
    if batch_size < ranks {
        report("some ranks have no image, and stay idle; see --batch-size");
    }
    if batch_size < 2 * ranks && network.keeps_statistics() {
        report("BatchNorm takes its statistics from each rank's part, and one image is too few; see --batch-size");
    }
    Ok(())
}

/// It clears itself when it is dropped.
fn progress_bar(title: String, batches: usize) -> ProgressBar {
    let bar = terminal::progress_bar(batches as u64, "{prefix} {wide_bar} {pos}/{len}  {msg}{eta} left");
    bar.with_prefix(title).with_finish(ProgressFinish::AndClear)
}
