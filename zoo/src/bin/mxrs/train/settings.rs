//! The options that decide what a run learns. They are stored with its state, so that resuming need not repeat them.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use mxrs_gluon::prelude::*;
use mxrs_gluon::schedule::Schedule;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::terminal::report;

#[derive(Args, Clone, Debug, Default, Deserialize, Serialize)]
#[command(next_help_heading = "Training")]
#[serde(default)]
pub struct Settings {
    /// How many times to go through the images [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    epochs: Option<u32>,
    /// The images in each step, on all ranks together [default: 32]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    batch_size: Option<u32>,
    /// The learning rate [default: the optimizer's own, which is 0.01 for sgd]
    #[arg(long, value_name = "X", value_parser = not_negative)]
    lr: Option<f64>,
    /// [default: sgd; adam on downloaded weights, unless --lr or --momentum is given]
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = PossibleValuesParser::new(optim::names()))]
    optimizer: Option<String>,
    /// For sgd, nag, signum and lars [default: 0.9]
    #[arg(long, value_name = "X", value_parser = fraction)]
    momentum: Option<f64>,
    /// Weight decay [default: 0]
    #[arg(long, value_name = "X", value_parser = not_negative)]
    wd: Option<f64>,
    /// Bounds the size of each element of the gradient
    #[arg(long, value_name = "X", value_parser = not_negative)]
    clip_gradient: Option<f64>,
    /// How the learning rate falls [default: constant]
    #[arg(long, ignore_case = true)]
    schedule: Option<Decay>,
    /// The epochs over which the learning rate first rises from zero [default: 0]
    #[arg(long, value_name = "EPOCHS", value_parser = not_negative)]
    warmup: Option<f64>,
    /// Random changes to each training image, parted by commas [default: none]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    augment: Option<Vec<Augmentation>>,
    /// Leaves the parameters alone whose names start with a match of this regular expression
    #[arg(long, value_name = "PATTERN")]
    freeze: Option<String>,
    /// The batches on which BatchNorm's statistics are measured afresh after each epoch [default: 16 with --pretrained
    /// or a new last layer, and otherwise 0]
    #[arg(long, value_name = "BATCHES")]
    recalibrate: Option<u32>,
    /// The share of each class that is held out if the data has no held-out part [default: 0.1]
    #[arg(long, value_name = "SHARE", value_parser = fraction)]
    holdout: Option<f64>,
    /// Fixes the first weights, the order, the augmentation and dropout [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// What convolutions and dense layers multiply on a CPU: f32, or bf16 with sums and weights in f32 [default: f32]
    #[arg(long, value_parser = |text: &str| text.parse().map(|it: Precision| it.to_string()))]
    precision: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Decay {
    Constant,
    /// To zero along half a wave
    Cosine,
    /// To a tenth after half of the run, and to a hundredth after three quarters
    Step,
    /// To zero along a parabola
    Poly,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Augmentation {
    /// Mirrors half of the images
    Flip,
    /// Takes a random part of a photo, or shifts an image that has the model's size by up to an eighth
    Crop,
}

fn not_negative(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (0.0..f64::INFINITY).contains(number)).ok_or("it must be a number from 0 up")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (0.0..1.0).contains(number)).ok_or("it must be at least 0 and below 1")
}

impl Settings {
    /// Takes from an earlier run what is not given now, and says what changes.
    pub fn resuming(&self, earlier: &Self) -> Result<Self> {
        let (mut merged, earlier) = (serde_json::to_value(self)?, serde_json::to_value(earlier)?);
        for (key, value) in merged.as_object_mut().into_iter().flatten() {
            match (&*value, &earlier[key]) {
                (Value::Null, before) => *value = before.clone(),
                (now, before) if now != before => {
                    let before = if before.is_null() { "the default".into() } else { before.to_string() };
                    report(format_args!("--{} changes from {before} to {now}", key.replace('_', "-")));
                }
                _ => {}
            }
        }
        Ok(serde_json::from_value(merged)?)
    }

    /// Each option as it was given.
    pub fn describe(&self) -> Result<Vec<String>> {
        let describe = |(key, value): (&String, &Value)| match key.replace('_', "-") {
            option if value.is_null() => format!("no --{option}"),
            option => format!("--{option} {value}"),
        };
        Ok(serde_json::to_value(self)?.as_object().into_iter().flatten().map(describe).collect())
    }

    /// With an optimizer and a rate that suit the weights, as far as the options leave those open.
    pub fn preferring(&self, (name, rate): (&str, Option<f64>)) -> Self {
        let mut settings = self.clone();
        // Whoever gives a rate or a momentum means SGD's.
        if self.optimizer.is_none() && self.lr.is_none() && self.momentum.is_none() && name != self.optimizer_name() {
            let at = rate.map_or(String::new(), |rate| format!(" at a rate of {rate}"));
            report(format_args!("these weights learn best with {name}{at}; see --optimizer"));
            settings.optimizer = Some(name.into());
        }
        settings.lr = settings.lr.or(rate.filter(|_| name == settings.optimizer_name()));
        settings
    }

    /// With the defaults for weights that were trained for another task.
    pub fn for_fine_tuning(self) -> Self {
        Self { recalibrate: self.recalibrate.or(Some(16)), ..self }
    }

    fn optimizer_name(&self) -> &str {
        self.optimizer.as_deref().unwrap_or("sgd")
    }

    pub fn precision(&self) -> Result<Precision> {
        Ok(self.precision.as_deref().map(str::parse).transpose()?.unwrap_or_default())
    }

    pub fn calibration_batches(&self) -> usize {
        self.recalibrate.unwrap_or(0) as usize
    }

    pub fn epochs(&self) -> u32 {
        self.epochs.unwrap_or(10)
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size.unwrap_or(32) as usize
    }

    pub fn holdout(&self) -> f64 {
        self.holdout.unwrap_or(0.1)
    }

    pub fn given_holdout(&self) -> Option<f64> {
        self.holdout
    }

    pub fn augments(&self, augmentation: Augmentation) -> bool {
        self.augment.iter().flatten().any(|&chosen| chosen == augmentation)
    }

    pub fn frozen(&self) -> Option<&str> {
        self.freeze.as_deref()
    }

    /// Restarts the random numbers for an epoch, or for the first weights in epoch 0. So no epoch depends on what an
    /// earlier one drew, and a resumed run draws what an unbroken one does.
    pub fn seed_epoch(&self, epoch: u32) {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        random::seed(self.seed.unwrap_or(0).wrapping_add(u64::from(epoch).wrapping_mul(GOLDEN_RATIO)));
    }

    pub fn optimizer(&self) -> Result<Box<dyn optim::Optimizer>> {
        let options = optim::Options::new().learning_rate(self.lr).momentum(self.momentum.unwrap_or(0.9));
        let options = options.wd(self.wd.unwrap_or(0.0)).clip_gradient(self.clip_gradient);
        Ok(optim::create(self.optimizer_name(), options)?)
    }

    pub fn schedule(&self, steps_per_epoch: u64) -> Result<Box<dyn Schedule>> {
        let steps = steps_per_epoch * u64::from(self.epochs());
        let warmup = (self.warmup.unwrap_or(0.0) * steps_per_epoch as f64).round() as u64;
        anyhow::ensure!(warmup < steps, "--warmup must be shorter than the run's {} epochs", self.epochs());
        let mut drops = vec![steps.div_ceil(2), (3 * steps).div_ceil(4)];
        drops.dedup();
        Ok(match self.schedule.unwrap_or(Decay::Constant) {
            Decay::Constant => Box::new(schedule::MultiFactor::new([], 1.0).warmup_steps(warmup)),
            Decay::Cosine => Box::new(schedule::Cosine::new(steps).warmup_steps(warmup)),
            Decay::Step => Box::new(schedule::MultiFactor::new(drops, 0.1).warmup_steps(warmup)),
            Decay::Poly => Box::new(schedule::Poly::new(steps).warmup_steps(warmup)),
        })
    }
}
