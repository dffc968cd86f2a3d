//! Applies an optimizer to parameters.

mod loss_scale;
mod memory;
mod saving;
mod scaling;
mod sharing;
mod trainee;

use std::collections::HashMap;

use loss_scale::LossScale;
use memory::Memory;
use mxrs_autograd::{Result, pause};
use mxrs_base::ensure;
use trainee::{Sharing, Trainee};

use crate::kvstore::{KVStore, copy_first};
use crate::optim::{Optimizer, Update};
use crate::parameter::Parameter;
use crate::parameters::{Parameters, about};
use crate::schedule::Schedule;

/// Applies an optimizer to parameters, and keeps all that the optimizer remembers.
///
/// A float16 parameter is trained through a float32 master copy, as with MXNet's `multi_precision`. One that is on
/// several devices is updated on the first, by the sum of its gradients, and then copied to the others.
pub struct Trainer {
    optimizer: Box<dyn Optimizer>,
    schedule: Option<Box<dyn Schedule>>,
    progress: Progress,
    trainees: Vec<Trainee>,
    /// The trainees' positions, last layer first, which is about how their gradients become ready.
    sending_order: Vec<usize>,
    kvstore: KVStore,
}

/// What changes in training and belongs to no one parameter.
struct Progress {
    base_rate: f64,
    begin_num_update: u64,
    steps: u64,
    scalars: Vec<f64>,
    loss_scale: Option<LossScale>,
}

impl Trainer {
    /// The parameters need no values yet.
    pub fn new(parameters: Parameters, optimizer: impl Optimizer) -> Self {
        let trainee = |(name, parameter): (&str, &Parameter)| Trainee {
            name: name.into(),
            parameter: parameter.clone(),
            memory: None,
            sharing: Sharing::default(),
        };
        let mut trainees: Vec<_> = parameters.iter().map(trainee).collect();
        // Gluon's order, which shows in an optimizer that has scalars.
        let flat_names: HashMap<_, _> = parameters.named.iter().map(|named| (&named.name, &named.flat_name)).collect();
        trainees.sort_by_key(|trainee| flat_names.get(&trainee.name).copied());
        let positions: HashMap<_, _> = trainees.iter().enumerate().map(|(at, it)| (it.parameter.id(), at)).collect();
        let mut sending_order: Vec<_> = parameters.iter().map(|(_, parameter)| positions[&parameter.id()]).collect();
        sending_order.reverse();
        let (base_rate, scalars) = (optimizer.learning_rate(), optimizer.scalars());
        Self {
            optimizer: Box::new(optimizer),
            schedule: None,
            progress: Progress { base_rate, begin_num_update: 0, steps: 0, scalars, loss_scale: None },
            trainees,
            sending_order,
            kvstore: KVStore::local(),
        }
    }

    /// Has a schedule turn the optimizer's learning rate into that of each step.
    #[must_use]
    pub fn schedule(self, schedule: impl Schedule) -> Self {
        Self { schedule: Some(Box::new(schedule)), ..self }
    }

    /// Counts this many updates as done, for the schedule and for bias corrections, where there are no states to load.
    #[must_use]
    pub fn begin_num_update(mut self, updates: u64) -> Self {
        self.progress.begin_num_update = updates;
        self
    }

    /// The number of the last update: how many steps there have been.
    pub fn num_update(&self) -> u64 {
        self.progress.begin_num_update.saturating_add(self.progress.steps)
    }

    /// The learning rate of the next step.
    pub fn learning_rate(&self) -> f64 {
        let (base, next) = (self.progress.base_rate, self.num_update().saturating_add(1));
        self.schedule.as_ref().map_or(base, |schedule| schedule.learning_rate(base, next))
    }

    /// Changes the learning rate, or the one that the schedule starts from.
    pub fn set_learning_rate(&mut self, learning_rate: f64) {
        self.progress.base_rate = learning_rate;
    }

    /// Refuses settings of the optimizer or the schedule that make no sense. Each step does so first.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        self.optimizer.check()?;
        self.schedule.iter().try_for_each(|schedule| schedule.check())?;
        let rate = self.learning_rate();
        ensure!(rate >= 0.0 && rate.is_finite(), "the learning rate is {rate}, but must be finite and not negative");
        Ok(())
    }

    /// Updates each parameter that a backward pass has reached since the last step, by its gradient over `batch_size`.
    ///
    /// The gradients count as they are now, so on one device they may be changed first, as by
    /// [`clip_global_norm`](crate::optim::clip_global_norm). It returns at once. If the backward pass fails, the
    /// weights stay as they were, but the step is counted.
    ///
    /// With other [ranks](Self::kvstore), `batch_size` counts this rank's samples, and the ranks' counts are added. A
    /// rank that has none still takes the step, with 0, and if no rank has any, nothing changes. The call waits until
    /// the gradients are summed, and a backward pass that fails on one rank is an error on all.
    pub fn step(&mut self, batch_size: usize) -> Result<()> {
        self.check_batch_size(batch_size)?;
        let samples = self.sum_with_samples(batch_size)?;
        self.apply(samples)
    }

    /// The second half of a [`step`](Self::step), after [`allreduce_grads`](Self::allreduce_grads).
    pub fn update(&mut self, batch_size: usize) -> Result<()> {
        self.check_batch_size(batch_size)?;
        let mut samples = [batch_size as f64];
        self.kvstore.allreduce(&mut samples)?;
        self.apply(samples[0])
    }

    fn check_batch_size(&self, batch_size: usize) -> Result<()> {
        ensure!(batch_size > 0 || self.kvstore.num_workers() > 1, "a step's batch size must not be zero");
        self.check()
    }

    fn apply(&mut self, samples: f64) -> Result<()> {
        let (rate, rescale_grad) = (self.learning_rate(), 1.0 / samples / self.loss_scale());
        if samples == 0.0 || self.drops_overflow()? {
            return Ok(());
        }
        let Self { optimizer, progress, trainees, .. } = self;
        let _change = Parameter::change(trainees.iter().map(|trainee| &trainee.parameter));
        pause(|| {
            // Whatever can be refused is refused before any weight changes.
            let mut due = Vec::new();
            for Trainee { name, parameter, memory, sharing } in trainees {
                let replicas = if std::mem::take(&mut sharing.is_due) { parameter.replicas() } else { continue };
                let (lr_mult, wd_mult) = (parameter.lr_mult(), parameter.wd_mult());
                let finite = lr_mult.is_finite() && wd_mult.is_finite();
                ensure!(finite, "parameter {name:?} has an lr_mult of {lr_mult} and a wd_mult of {wd_mult}");
                let memory = Memory::fit(memory, optimizer, &replicas[0]).map_err(|error| about(name, error))?;
                due.push((&*name, replicas, memory, rate * lr_mult, wd_mult, parameter.has_sparse_grad()));
            }
            ensure!(
                !due.is_empty(),
                "no parameter has a new gradient; call backward on a recorded loss before each step, or follow \
                 allreduce_grads with update"
            );

            progress.steps += 1;
            for (name, replicas, memory, learning_rate, wd_mult, has_sparse_grad) in due {
                let last_learning_rate = if memory.steps == 0 { learning_rate } else { memory.last_rate };
                (memory.steps, memory.last_rate) = (memory.steps + 1, learning_rate);
                let outcome = memory.in_full_precision(&replicas[0], |weight, grad| {
                    optimizer.update(Update {
                        name,
                        weight,
                        grad,
                        states: &memory.states,
                        scalars: &mut progress.scalars,
                        count: progress.begin_num_update.saturating_add(memory.steps),
                        rescale_grad,
                        learning_rate,
                        last_learning_rate,
                        wd_mult,
                        has_sparse_grad,
                    })
                });
                outcome.and_then(|()| copy_first(&replicas)).map_err(|error| about(name, error))?;
            }
            Ok(())
        })
    }
}
