//! Keeps the replicas of a trainer's parameters alike, on all devices and ranks.

use mxrs_autograd::Result;

use super::Trainer;
use super::trainee::{Sharing, Trainee, is_new, versions};
use crate::kvstore::{KVStore, copy_first};

impl Trainer {
    /// Trains together with the other ranks of a store, which must all call this.
    ///
    /// It refuses ranks whose parameters differ, and gives every rank the values of rank 0. A parameter that is waiting
    /// for its shape gets them in the first step, too late for that step's gradient, so call the block once before.
    pub fn kvstore(mut self, kvstore: &KVStore) -> Result<Self> {
        self.kvstore = kvstore.clone();
        self.trainees.iter_mut().for_each(|trainee| trainee.sharing = Sharing::default());
        self.broadcast_new_parameters()?;
        Ok(self)
    }

    fn broadcast_new_parameters(&mut self) -> Result<()> {
        let facts: Vec<_> = self.trainees.iter().map(Trainee::description).collect();
        self.kvstore.check_same("models", &facts)?;
        for Trainee { parameter, sharing, .. } in self.trainees.iter_mut().filter(|trainee| is_new(trainee)) {
            self.kvstore.broadcast(&[parameter.replicas()])?;
            (sharing.is_broadcast, sharing.versions) = (true, versions(parameter)?);
        }
        Ok(())
    }

    /// The first half of a [`step`](Self::step): sums each new gradient over the devices and ranks, into
    /// [`Parameter::grad`](crate::Parameter::grad), and averages the states that have moved, such as BatchNorm's
    /// statistics.
    ///
    /// The sums may then be changed, as by [`clip_global_norm`](crate::optim::clip_global_norm), before
    /// [`update`](Self::update).
    pub fn allreduce_grads(&mut self) -> Result<()> {
        self.sum_with_samples(0).map(drop)
    }

    /// Also returns the sum of every rank's `samples`, which saves a meeting.
    pub(super) fn sum_with_samples(&mut self, samples: usize) -> Result<f64> {
        self.kvstore.clone().or_abort(|| {
            let news: Vec<_> = self.trainees.iter().map(Trainee::take_news).collect::<Result<_>>()?;
            let count = |news: &Vec<bool>| news.iter().filter(|&&is_new| is_new).count() as f64;
            let mut counts: Vec<_> = news.iter().map(count).collect();
            counts.extend([samples as f64, f64::from(self.trainees.iter().any(is_new))]);
            if self.kvstore.num_workers() > 1 {
                self.kvstore.allreduce_about("trainers", &self.settings(), &mut counts)?;
            }
            let (samples, any_is_new) = (counts[news.len()], counts[news.len() + 1] > 0.0);
            if any_is_new && self.kvstore.num_workers() > 1 {
                self.broadcast_new_parameters()?;
            }
            self.sum(&news, &counts)?;
            Ok(samples)
        })
    }

    /// What must be the same on every rank for the weights to stay so.
    fn settings(&self) -> [String; 4] {
        [
            format!("{} parameters", self.trainees.len()),
            format!("optimizer {}", self.optimizer.name()),
            format!("made {} updates", self.num_update()),
            format!("a learning rate of {}", self.learning_rate() as f32),
        ]
    }

    /// `counts` says for each parameter how many replicas have news, on all ranks.
    fn sum(&mut self, news: &[Vec<bool>], counts: &[f64]) -> Result<()> {
        let (mut summed, mut terms) = (Vec::new(), Vec::new());
        for &at in &self.sending_order {
            let trainee = &mut self.trainees[at];
            trainee.sharing.is_due = counts[at] > 0.0 && !trainee.parameter.is_state();
            if counts[at] > 0.0 && (news[at].len() > 1 || self.kvstore.num_workers() > 1) {
                terms.push(trainee.terms(&news[at])?);
                summed.push(at);
            }
        }
        self.kvstore.reduce(&terms)?;
        for (at, terms) in summed.into_iter().zip(terms) {
            let Trainee { parameter, sharing, .. } = &mut self.trainees[at];
            if parameter.is_state() {
                let replicas = parameter.replicas();
                replicas[0].assign(&(&terms[0] / counts[at])?)?;
                copy_first(&replicas)?;
                sharing.versions = versions(parameter)?;
            }
        }
        Ok(())
    }
}
