//! The order in which an epoch visits a data set.

use std::sync::{Arc, Mutex};

use mxrs_autograd::{Error, Result, random};
use mxrs_base::ensure;
use mxrs_engine::fork::lock;

use super::dataset::{Dataset, accepted};

/// Chooses the samples of each epoch by their numbers. A `Sampler<Vec<usize>>` chooses whole batches.
pub trait Sampler<Item = usize>: Send + Sync + 'static {
    /// How many items the next epoch has.
    fn len(&self) -> usize;

    /// The items of the next epoch. Draw from [`random`], so that the seed fixes them.
    fn epoch(&self) -> Result<Vec<Item>>;

    /// Whether the next epoch has no items.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Collects `len` numbers, or fails where memory cannot hold them.
fn listed(len: usize, indices: impl Iterator<Item = usize>) -> Result<Vec<usize>> {
    let mut list = Vec::new();
    list.try_reserve_exact(len).map_err(|_| Error::Invalid(format!("an epoch of {len} samples is too long")))?;
    list.extend(indices);
    Ok(list)
}

/// Consecutive samples.
#[derive(Clone, Debug)]
#[must_use]
pub struct SequentialSampler {
    len: usize,
    start: usize,
}

impl SequentialSampler {
    /// The first `len` samples.
    pub fn new(len: usize) -> Self {
        Self { len, start: 0 }
    }

    /// Begins at another sample than the first.
    pub fn start(self, start: usize) -> Self {
        Self { start, ..self }
    }
}

impl Sampler for SequentialSampler {
    fn len(&self) -> usize {
        self.len
    }

    fn epoch(&self) -> Result<Vec<usize>> {
        listed(self.len, (0..self.len).map(|step| self.start.saturating_add(step)))
    }
}

/// Every sample once, in a new order each epoch.
#[derive(Clone, Debug)]
pub struct RandomSampler(SequentialSampler);

impl RandomSampler {
    /// Over `len` samples.
    pub fn new(len: usize) -> Self {
        Self(SequentialSampler::new(len))
    }
}

impl Sampler for RandomSampler {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn epoch(&self) -> Result<Vec<usize>> {
        let mut order = self.0.epoch()?;
        random::shuffle(&mut order);
        Ok(order)
    }
}

/// The samples that pass a test, in order.
#[derive(Clone, Debug)]
pub struct FilterSampler(Vec<usize>);

impl FilterSampler {
    /// Reads every sample now, and remembers those that `keep` accepts.
    pub fn new<D: Dataset + ?Sized>(dataset: &D, keep: impl FnMut(&D::Sample) -> Result<bool>) -> Result<Self> {
        accepted(dataset, keep).map(Self)
    }
}

impl Sampler for FilterSampler {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn epoch(&self) -> Result<Vec<usize>> {
        Ok(self.0.clone())
    }
}

/// Samples at a fixed distance from the first, then from the second, and so on.
#[derive(Clone, Debug)]
#[must_use]
pub struct IntervalSampler {
    len: usize,
    interval: usize,
    rollover: bool,
}

impl IntervalSampler {
    /// Over `len` samples. The interval is from 1 to `len`.
    pub fn new(len: usize, interval: usize) -> Self {
        Self { len, interval, rollover: true }
    }

    /// Whether it starts again at the first sample that it passed over, as it does by default.
    pub fn rollover(self, rollover: bool) -> Self {
        Self { rollover, ..self }
    }
}

impl Sampler for IntervalSampler {
    fn len(&self) -> usize {
        if self.rollover { self.len } else { self.len.div_ceil(self.interval.max(1)) }
    }

    fn epoch(&self) -> Result<Vec<usize>> {
        let Self { len, interval, rollover } = *self;
        ensure!((1..=len).contains(&interval), "a sampler's interval must be from 1 to {len}, not {interval}");
        let starts = 0..if rollover { interval } else { 1 };
        listed(self.len(), starts.flat_map(|start| (start..len).step_by(interval)))
    }
}

/// What becomes of the samples at the end that do not fill a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LastBatch {
    /// They are a smaller batch.
    #[default]
    Keep,
    /// They are left out.
    Discard,
    /// They start the next epoch.
    Rollover,
}

/// Cuts another sampler's epochs into batches.
#[must_use]
pub struct BatchSampler {
    pub(super) sampler: Arc<dyn Sampler>,
    batch_size: usize,
    last_batch: LastBatch,
    rolled_over: Mutex<Vec<usize>>,
}

impl BatchSampler {
    /// Keeps a short last batch.
    pub fn new(sampler: impl Sampler, batch_size: usize) -> Self {
        Self { sampler: Arc::new(sampler), batch_size, last_batch: LastBatch::Keep, rolled_over: Mutex::default() }
    }

    /// The default is to keep it.
    pub fn last_batch(self, last_batch: LastBatch) -> Self {
        Self { last_batch, ..self }
    }
}

impl Clone for BatchSampler {
    fn clone(&self) -> Self {
        Self { sampler: self.sampler.clone(), rolled_over: lock(&self.rolled_over).clone().into(), ..*self }
    }
}

impl Sampler<Vec<usize>> for BatchSampler {
    fn len(&self) -> usize {
        let samples = self.sampler.len().saturating_add(lock(&self.rolled_over).len());
        let size = self.batch_size.max(1);
        if self.last_batch == LastBatch::Keep { samples.div_ceil(size) } else { samples / size }
    }

    fn epoch(&self) -> Result<Vec<Vec<usize>>> {
        ensure!(self.batch_size > 0, "the batch size must not be zero");
        let fresh = self.sampler.epoch()?;
        let mut rolled_over = lock(&self.rolled_over);
        let mut order = [std::mem::take(&mut *rolled_over), fresh].concat();
        let whole = order.len() - order.len() % self.batch_size;
        match self.last_batch {
            LastBatch::Keep => {}
            LastBatch::Discard => order.truncate(whole),
            LastBatch::Rollover => *rolled_over = order.split_off(whole),
        }
        Ok(order.chunks(self.batch_size).map(<[usize]>::to_vec).collect())
    }
}
