//! Parts each batch among the ranks of a job.

use std::sync::Arc;

use mxrs_autograd::{Error, Result};
use mxrs_base::random::Stream;

use super::DataLoader;
use super::source::{Request, Skipped, Source};
use crate::devices::share;
use crate::kvstore::KVStore;

impl<B: Send + 'static> DataLoader<B> {
    /// Gives this rank its part of each batch, or `None` where it has no sample, so that all ranks take as many steps.
    ///
    /// The batch size stays that of all ranks together. They must start each epoch together, and all follow the order
    /// that rank 0 draws. If they have one seed, their parts make up the very batches of a single process.
    pub fn shard(self, kvstore: &KVStore) -> DataLoader<Option<B>> {
        let Self { source, usual_sampler, own_sampler, workers, prefetch, skip_damaged, skipped, kvstore: _ } = self;
        let (source, kvstore) = (Arc::new(EvenIfEmpty(source)), kvstore.clone());
        DataLoader { source, usual_sampler, own_sampler, kvstore, workers, prefetch, skip_damaged, skipped }
    }

    /// The samples of each whole batch of the next epoch.
    pub(super) fn order_of_rank_zero(&self, stream: Stream) -> Result<Vec<Vec<usize>>> {
        let own = stream.scope(|| self.batch_order().epoch())?;
        if self.kvstore.num_workers() == 1 {
            return Ok(own);
        }
        let facts = [format!("{} samples", self.source.samples()), format!("{} batches", own.len())];
        self.kvstore.check_same("data loaders", &facts)?;
        let unreadable = |error| Error::Invalid(format!("the order of an epoch cannot be sent: {error}"));
        let sent = self.kvstore.broadcast_bytes(serde_json::to_vec(&own).map_err(unreadable)?)?;
        serde_json::from_slice(&sent).map_err(unreadable)
    }
}

/// This rank's samples of each batch, with the place of their first in the whole epoch.
pub(super) fn own_parts(batches: Vec<Vec<usize>>, kvstore: &KVStore) -> Vec<(Vec<usize>, u64)> {
    let part = |passed: &mut usize, batch: Vec<usize>| {
        let own = share(batch.len(), kvstore.rank(), kvstore.num_workers());
        let position = std::mem::replace(passed, *passed + batch.len()) + own.start;
        Some((batch[own].to_vec(), position as u64))
    };
    batches.into_iter().scan(0, part).collect()
}

/// Gives a batch that has no sample too, which a loader otherwise passes over.
struct EvenIfEmpty<B>(Arc<dyn Source<B>>);

impl<B: 'static> Source<Option<B>> for EvenIfEmpty<B> {
    fn samples(&self) -> usize {
        self.0.samples()
    }

    fn load(&self, request: Request<'_>, skipped: &mut Vec<Skipped>) -> Result<Option<Option<B>>> {
        self.0.load(request, skipped).map(Some)
    }
}
