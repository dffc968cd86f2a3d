//! Reads a data set in batches, ahead of the loop that uses them.

mod epoch;
mod shard;
mod source;
mod workers;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use mxrs_autograd::{NDArray, Result};
use mxrs_engine::fork::lock;
use source::{Batcher, Source};

use super::dataset::Dataset;
use super::sample::Batchify;
use super::sampler::{BatchSampler, LastBatch, RandomSampler, Sampler, SequentialSampler};
use crate::kvstore::KVStore;
pub use epoch::Batches;
pub use source::Skipped;

const MOST_DEFAULT_WORKERS: usize = 8;

/// Reads a data set in batches on `cpu(0)`. Each loop over it, or over a reference to it, is one epoch.
///
/// An epoch takes one random stream when it starts, and derives from it the order and the random numbers of each
/// sample's transforms. So [`random::seed`](mxrs_autograd::random::seed) fixes every batch, whatever the number of
/// workers and whatever else draws random numbers meanwhile.
///
/// A batch that fails is an error in its place, and the epoch can go on after it.
#[must_use]
pub struct DataLoader<B = (NDArray, NDArray)> {
    source: Arc<dyn Source<B>>,
    usual_sampler: BatchSampler,
    own_sampler: Option<Arc<dyn Sampler<Vec<usize>>>>,
    kvstore: KVStore,
    workers: Option<usize>,
    prefetch: Option<usize>,
    skip_damaged: bool,
    skipped: Arc<Mutex<BTreeMap<usize, Skipped>>>,
}

impl<B: Send + 'static> DataLoader<B> {
    /// In the data set's own order.
    pub fn new<D: Dataset<Sample: Batchify<Batch = B>>>(dataset: D, batch_size: usize) -> Self {
        Self::over(Batcher::new(dataset, D::Sample::batchify, D::Sample::mismatch), batch_size)
    }

    /// With a function of one's own that joins samples into a batch, for instance to pad them. It runs on the workers.
    pub fn with_batchify<D: Dataset>(
        dataset: D,
        batch_size: usize,
        batchify: impl Fn(Vec<D::Sample>) -> Result<B> + Send + Sync + 'static,
    ) -> Self {
        Self::over(Batcher::new(dataset, batchify, |_, _| None), batch_size)
    }

    fn over(source: impl Source<B>, batch_size: usize) -> Self {
        Self {
            usual_sampler: BatchSampler::new(SequentialSampler::new(source.samples()), batch_size),
            source: Arc::new(source),
            own_sampler: None,
            kvstore: KVStore::local(),
            workers: None,
            prefetch: None,
            skip_damaged: false,
            skipped: Arc::default(),
        }
    }

    /// Whether each epoch has every sample in a new random order, or in the data set's own.
    pub fn shuffle(self, shuffle: bool) -> Self {
        let len = self.source.samples();
        if shuffle { self.sampler(RandomSampler::new(len)) } else { self.sampler(SequentialSampler::new(len)) }
    }

    /// Chooses each epoch's samples, in place of [`shuffle`](Self::shuffle).
    pub fn sampler(mut self, sampler: impl Sampler) -> Self {
        self.usual_sampler.sampler = Arc::new(sampler);
        self
    }

    /// The default is to keep it.
    pub fn last_batch(self, last_batch: LastBatch) -> Self {
        Self { usual_sampler: self.usual_sampler.last_batch(last_batch), ..self }
    }

    /// Chooses whole batches. The batch size, `shuffle`, `sampler` and `last_batch` then count for nothing.
    pub fn batch_sampler(self, sampler: impl Sampler<Vec<usize>>) -> Self {
        Self { own_sampler: Some(Arc::new(sampler)), ..self }
    }

    /// The threads that read and transform: by default half the rank's cores, from 1 to 8. With 0 the caller does it.
    pub fn num_workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// The most batches that are ready or being made: at least one, and by default two for each worker.
    pub fn prefetch(self, batches: usize) -> Self {
        Self { prefetch: Some(batches), ..self }
    }

    /// Whether a [damaged](Dataset::is_damaged) sample is left out of its batch, which is then smaller. By default it
    /// is an error, as is an epoch in which every sample is damaged.
    pub fn skip_damaged(self, skip_damaged: bool) -> Self {
        Self { skip_damaged, ..self }
    }

    /// The samples left out of the batches that this loader and its clones have given, each once, by their numbers.
    pub fn skipped(&self) -> Vec<Skipped> {
        lock(&self.skipped).values().cloned().collect()
    }

    /// The number of batches in the next epoch. One whose samples are all skipped is counted, but not given.
    pub fn batches(&self) -> usize {
        self.batch_order().len()
    }

    fn workers(&self) -> usize {
        self.workers.unwrap_or_else(|| (self.kvstore.cores() / 2).clamp(1, MOST_DEFAULT_WORKERS))
    }

    fn batch_order(&self) -> &dyn Sampler<Vec<usize>> {
        self.own_sampler.as_deref().unwrap_or(&self.usual_sampler)
    }
}

impl<B> Clone for DataLoader<B> {
    fn clone(&self) -> Self {
        Self {
            source: self.source.clone(),
            usual_sampler: self.usual_sampler.clone(),
            own_sampler: self.own_sampler.clone(),
            kvstore: self.kvstore.clone(),
            skipped: self.skipped.clone(),
            ..*self
        }
    }
}

impl<B: Send + 'static> IntoIterator for &DataLoader<B> {
    type Item = Result<B>;
    type IntoIter = Batches<B>;

    fn into_iter(self) -> Batches<B> {
        Batches::start(self)
    }
}

impl<B: Send + 'static> IntoIterator for DataLoader<B> {
    type Item = Result<B>;
    type IntoIter = Batches<B>;

    fn into_iter(self) -> Batches<B> {
        Batches::start(&self)
    }
}
