//! One pass over a data set.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use mxrs_autograd::internal::untraced;
use mxrs_autograd::{Error, Result};
use mxrs_base::random::Stream;
use mxrs_engine::fork::lock;

use super::DataLoader;
use super::shard::own_parts;
use super::source::{Request, Skipped, unpanicked};
use super::workers::Workers;

/// The uses of an epoch's random stream.
const ORDER: u64 = 0;
const SAMPLES: u64 = 1;
const BATCHES: u64 = 2;

type Loaded<B> = (Result<Option<B>>, Vec<Skipped>);

/// One epoch of a [`DataLoader`]. Dropping it stops its threads, each after the sample that it is at.
pub struct Batches<B = (mxrs_autograd::NDArray, mxrs_autograd::NDArray)> {
    /// Why the epoch could not start, until that is reported.
    workers: Result<Workers<Loaded<B>>, Option<Error>>,
    skipped: Arc<Mutex<BTreeMap<usize, Skipped>>>,
    gave_any: bool,
    first_damage: Option<Skipped>,
}

impl<B: Send + 'static> Batches<B> {
    pub(super) fn start(loader: &DataLoader<B>) -> Self {
        let workers = start_workers(loader).map_err(Some);
        Self { workers, skipped: loader.skipped.clone(), gave_any: false, first_damage: None }
    }
}

fn start_workers<B: Send + 'static>(loader: &DataLoader<B>) -> Result<Workers<Loaded<B>>> {
    let stream = Stream::next();
    let batches = loader.kvstore.or_abort(|| loader.order_of_rank_zero(stream.derive(ORDER)))?;
    let batches = own_parts(batches, &loader.kvstore);
    let (source, skip_damaged, count) = (loader.source.clone(), loader.skip_damaged, batches.len());
    let load = move |number: usize, abandoned: &AtomicBool| {
        let (indices, position) = &batches[number];
        let request = Request { indices, position: *position, stream: stream.derive(SAMPLES), skip_damaged, abandoned };
        let mut skipped = Vec::new();
        let load = || unpanicked(|| untraced(|| source.load(request, &mut skipped)));
        (stream.derive(BATCHES).derive(number as u64).scope(load), skipped)
    };
    let workers = loader.workers();
    Ok(Workers::start(count, workers, loader.prefetch.unwrap_or(workers.saturating_mul(2)), load))
}

impl<B: Send + 'static> Iterator for Batches<B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        let workers = match &mut self.workers {
            Ok(workers) => workers,
            Err(error) => return error.take().map(Err),
        };
        for loaded in workers {
            let (batch, skipped) = loaded.unwrap_or_else(|error| (Err(error), Vec::new()));
            for sample in skipped {
                self.first_damage.get_or_insert_with(|| sample.clone());
                lock(&self.skipped).insert(sample.index(), sample);
            }
            if let Some(batch) = batch.transpose() {
                self.gave_any = true;
                return Some(batch);
            }
        }
        let damage = self.first_damage.take().filter(|_| !self.gave_any)?;
        Some(Err(Error::Invalid(format!("every sample is damaged; the first is {}", damage.message()))))
    }
}
