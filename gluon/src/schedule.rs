//! Schedules for the learning rate, with MXNet's formulas and defaults.
//!
//! A schedule starts from the optimizer's own rate, and depends on nothing but the number of the update, so a resumed
//! run gets the same rates. As in MXNet, the first update has number 1. A closure is a schedule too.
//!
//! ```
//! use mxrs_gluon::prelude::*;
//!
//! let trainer = || Trainer::new(nn::Dense::new(1).parameters(), optim::Sgd::new(0.5));
//! let warming = trainer().schedule(schedule::Cosine::new(1000).warmup_steps(100));
//! assert_eq!(warming.learning_rate(), 0.005);
//! let inverse = trainer().schedule(|base: f64, update: u64| base / (1.0 + update as f64));
//! assert_eq!(inverse.learning_rate(), 0.25);
//! ```

use std::f64::consts::PI;

use mxrs_autograd::Result;
use mxrs_base::ensure;

/// Gives the learning rate of each update.
pub trait Schedule: Send + Sync + 'static {
    /// The rate of the update with this number, where the optimizer's own is `base`.
    fn learning_rate(&self, base: f64, update: u64) -> f64;

    /// Refuses settings that make no sense. A trainer asks before it changes anything.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

impl<F: Fn(f64, u64) -> f64 + Send + Sync + 'static> Schedule for F {
    fn learning_rate(&self, base: f64, update: u64) -> f64 {
        self(base, update)
    }
}

impl Schedule for Box<dyn Schedule> {
    fn learning_rate(&self, base: f64, update: u64) -> f64 {
        (**self).learning_rate(base, update)
    }

    fn check(&self) -> Result<()> {
        (**self).check()
    }
}

/// What the rate does during a warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WarmupMode {
    /// It rises evenly to the base rate.
    #[default]
    Linear,
    /// It stays where it begins.
    Constant,
}

#[derive(Clone, Copy, Debug, Default)]
struct Warmup {
    steps: u64,
    begin_lr: f64,
    mode: WarmupMode,
}

impl Warmup {
    fn learning_rate(&self, base: f64, update: u64) -> Option<f64> {
        (update < self.steps).then(|| match self.mode {
            WarmupMode::Linear => self.begin_lr + (base - self.begin_lr) * update as f64 / self.steps as f64,
            WarmupMode::Constant => self.begin_lr,
        })
    }

    /// How far `update` is on the way from the warm-up's end to `max_update`, from 0 to 1.
    fn progress(&self, update: u64, max_update: u64) -> f64 {
        if update >= max_update { 1.0 } else { (update - self.steps) as f64 / (max_update - self.steps) as f64 }
    }

    fn check_descent(&self, max_update: u64, final_lr: f64) -> Result<()> {
        let steps = self.steps;
        ensure!(
            steps < max_update,
            "a schedule that ends at update {max_update} has none left after {steps} of warm-up"
        );
        not_negative("final_lr", final_lr)
    }
}

fn not_negative(setting: &str, value: f64) -> Result<()> {
    ensure!(
        value >= 0.0 && value.is_finite(),
        "a schedule's {setting} is {value}, but must be finite and not negative"
    );
    Ok(())
}

fn check_factor(factor: f64) -> Result<()> {
    ensure!((0.0..=1.0).contains(&factor), "a schedule's factor is {factor}, but must be from 0 to 1");
    Ok(())
}

/// Gives a warm-up to schedules that have `after_warmup` and `check_own`.
macro_rules! warming_up {
    ($($type:ty),*) => {$(
        impl $type {
            /// The number of the first update after the warm-up. The default is no warm-up.
            pub fn warmup_steps(mut self, steps: u64) -> Self {
                self.warmup.steps = steps;
                self
            }

            /// The rate that the warm-up begins at. The default is 0.
            pub fn warmup_begin_lr(mut self, rate: f64) -> Self {
                self.warmup.begin_lr = rate;
                self
            }

            /// The default is linear.
            pub fn warmup_mode(mut self, mode: WarmupMode) -> Self {
                self.warmup.mode = mode;
                self
            }
        }

        impl Schedule for $type {
            fn learning_rate(&self, base: f64, update: u64) -> f64 {
                self.warmup.learning_rate(base, update).unwrap_or_else(|| self.after_warmup(base, update))
            }

            fn check(&self) -> Result<()> {
                not_negative("warmup_begin_lr", self.warmup.begin_lr)?;
                self.check_own()
            }
        }
    )*};
}

warming_up!(Factor, MultiFactor, Poly, Cosine);

/// Multiplies the rate by a factor at even intervals.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Factor {
    step: u64,
    factor: f64,
    stop_factor_lr: f64,
    warmup: Warmup,
}

impl Factor {
    /// Updates 1 to `step` have the base rate, and the next `step` have it times `factor`. A warm-up is among them.
    pub fn new(step: u64, factor: f64) -> Self {
        Self { step, factor, stop_factor_lr: 1e-8, warmup: Warmup::default() }
    }

    /// The rate at which it stops falling. The default is 1e-8.
    pub fn stop_factor_lr(self, stop_factor_lr: f64) -> Self {
        Self { stop_factor_lr, ..self }
    }

    fn after_warmup(&self, base: f64, update: u64) -> f64 {
        match update.saturating_sub(1) / self.step.max(1) {
            0 => base,
            falls => (base * self.factor.powf(falls as f64)).max(self.stop_factor_lr),
        }
    }

    fn check_own(&self) -> Result<()> {
        ensure!(self.step > 0, "a schedule's step must be at least one update");
        not_negative("stop_factor_lr", self.stop_factor_lr)?;
        check_factor(self.factor)
    }
}

/// Multiplies the rate by a factor after each of some updates.
#[derive(Clone, Debug)]
#[must_use]
pub struct MultiFactor {
    steps: Vec<u64>,
    factor: f64,
    warmup: Warmup,
}

impl MultiFactor {
    /// Each of the rising `steps` is the last update at its rate. With none, the rate stays the same after the warm-up.
    pub fn new(steps: impl IntoIterator<Item = u64>, factor: f64) -> Self {
        Self { steps: steps.into_iter().collect(), factor, warmup: Warmup::default() }
    }

    fn after_warmup(&self, base: f64, update: u64) -> f64 {
        self.steps.iter().filter(|&&step| update > step).fold(base, |rate, _| rate * self.factor)
    }

    fn check_own(&self) -> Result<()> {
        let rising = self.steps.first() != Some(&0) && self.steps.is_sorted_by(|a, b| a < b);
        ensure!(rising, "a schedule's steps must rise from 1 or more, and {:?} do not", self.steps);
        check_factor(self.factor)
    }
}

/// Lowers the rate along a power of the share of updates that is left.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Poly {
    max_update: u64,
    power: f64,
    final_lr: f64,
    warmup: Warmup,
}

impl Poly {
    /// It reaches its final rate at `max_update`, and stays there.
    pub fn new(max_update: u64) -> Self {
        Self { max_update, power: 2.0, final_lr: 0.0, warmup: Warmup::default() }
    }

    /// MXNet's `pwr`. The default is 2, and 1 gives a straight line.
    pub fn power(self, power: f64) -> Self {
        Self { power, ..self }
    }

    /// The default is 0.
    pub fn final_lr(self, final_lr: f64) -> Self {
        Self { final_lr, ..self }
    }

    fn after_warmup(&self, base: f64, update: u64) -> f64 {
        self.final_lr + (base - self.final_lr) * (1.0 - self.warmup.progress(update, self.max_update)).powf(self.power)
    }

    fn check_own(&self) -> Result<()> {
        not_negative("power", self.power)?;
        self.warmup.check_descent(self.max_update, self.final_lr)
    }
}

/// Lowers the rate along half a wave of a cosine.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Cosine {
    max_update: u64,
    final_lr: f64,
    warmup: Warmup,
}

impl Cosine {
    /// It reaches its final rate at `max_update`, and stays there.
    pub fn new(max_update: u64) -> Self {
        Self { max_update, final_lr: 0.0, warmup: Warmup::default() }
    }

    /// The default is 0.
    pub fn final_lr(self, final_lr: f64) -> Self {
        Self { final_lr, ..self }
    }

    fn after_warmup(&self, base: f64, update: u64) -> f64 {
        let wave = (PI * self.warmup.progress(update, self.max_update)).cos();
        self.final_lr + (base - self.final_lr) * (1.0 + wave) / 2.0
    }

    fn check_own(&self) -> Result<()> {
        self.warmup.check_descent(self.max_update, self.final_lr)
    }
}
