//! Makes one batch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use mxrs_autograd::{Error, Result};
use mxrs_base::random::Stream;
use mxrs_base::{bail, ensure};
use mxrs_engine::fork::Errands;

use crate::data::dataset::{Dataset, check_index};

/// A damaged sample that a loader left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    index: usize,
    name: String,
    message: String,
}

impl Skipped {
    /// Its number in the loader's data set.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its [name](Dataset::sample_name).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The error that it would have been, which names it too.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// What to make a batch of.
pub(super) struct Request<'a> {
    pub(super) indices: &'a [usize],
    /// The place of the first sample in the epoch.
    pub(super) position: u64,
    /// Each sample's random numbers are derived from this and its place.
    pub(super) stream: Stream,
    pub(super) skip_damaged: bool,
    pub(super) abandoned: &'a AtomicBool,
}

/// A data set and a way to batch it, without the type of its samples.
pub(super) trait Source<B>: Send + Sync + 'static {
    fn samples(&self) -> usize;

    /// Gives nothing if no sample is left.
    fn load(&self, request: Request<'_>, skipped: &mut Vec<Skipped>) -> Result<Option<B>>;
}

type Mismatch<S> = fn(&S, &S) -> Option<[String; 2]>;

pub(super) struct Batcher<D: Dataset, F> {
    dataset: D,
    batchify: F,
    mismatch: Mismatch<D::Sample>,
    errands: Errands,
}

impl<D: Dataset, F> Batcher<D, F> {
    pub(super) fn new(dataset: D, batchify: F, mismatch: Mismatch<D::Sample>) -> Self {
        Self { dataset, batchify, mismatch, errands: Errands::default() }
    }

    /// Runs the user's code, whose locks a fork may have left taken.
    fn errand<R>(&self, body: impl FnOnce() -> R) -> Result<R> {
        let cut_off = "this process was forked while the loader was reading a sample; open the data set again here";
        self.errands.run(body).ok_or_else(|| Error::Invalid(cut_off.into()))
    }
}

impl<D: Dataset, F: Fn(Vec<D::Sample>) -> Result<B> + Send + Sync + 'static, B> Source<B> for Batcher<D, F> {
    fn samples(&self) -> usize {
        self.dataset.len()
    }

    fn load(&self, request: Request<'_>, skipped: &mut Vec<Skipped>) -> Result<Option<B>> {
        let name = |index| self.dataset.sample_name(index);
        let (mut samples, mut first) = (Vec::with_capacity(request.indices.len()), None);
        for (position, &index) in (request.position..).zip(request.indices) {
            ensure!(!request.abandoned.load(Ordering::Relaxed), "the epoch was dropped");
            check_index(index, self.dataset.len())?;
            let get = || request.stream.derive(position).scope(|| unpanicked(|| self.dataset.get(index)));
            let sample = match self.errand(get)? {
                Ok(sample) => sample,
                Err(error) if request.skip_damaged && self.errand(|| self.dataset.is_damaged(index))? => {
                    let message = naming(&name(index), error).to_string();
                    skipped.push(Skipped { index, name: name(index), message });
                    continue;
                }
                Err(error) => return Err(naming(&name(index), error)),
            };
            let first = *first.get_or_insert(index);
            if let Some([this, that]) = samples.first().and_then(|other| (self.mismatch)(&sample, other)) {
                bail!("{} is {this}, but {} of its batch is {that}; give them one size", name(index), name(first));
            }
            samples.push(sample);
        }
        let Some(first) = first else { return Ok(None) };
        let batch = self.errand(|| unpanicked(|| (self.batchify)(samples)))?;
        batch.map(Some).map_err(|error| naming(&format!("the batch that starts with {}", name(first)), error))
    }
}

/// Turns a panic into an error.
pub(super) fn unpanicked<R>(body: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        bail!("loading data panicked: {}", text.unwrap_or("no message"))
    })
}

fn naming(name: &str, mut error: Error) -> Error {
    use mxrs_storage::Error::{File, Invalid, OutOfMemory};
    match &mut error {
        Error::Storage(File { path, .. }) if name.contains(&*path.to_string_lossy()) => {}
        Error::Storage(OutOfMemory { .. }) => {}
        Error::Invalid(reason)
        | Error::Operator { reason, .. }
        | Error::Storage(Invalid(reason) | File { reason, .. }) => {
            *reason += &format!(" (in {name})");
        }
        other => return Error::Invalid(format!("{other} (in {name})")),
    }
    error
}
