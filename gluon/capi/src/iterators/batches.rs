//! Goes through numbered samples batch by batch, and ends an epoch as MXNet's iterators do.

use std::ops::Range;
use std::sync::Mutex;

use mxrs_autograd::{NDArray, random};
use mxrs_base::{Error, Result, ensure};
use mxrs_engine::fork::lock;

use crate::attributes::Attributes;

/// The data, the labels and the ids of these samples. It draws its random numbers from the calling thread's.
pub type Load = dyn Fn(&[usize]) -> Result<(NDArray, NDArray, Vec<u64>)> + Send + Sync;

#[derive(Clone)]
pub struct Batch {
    pub data: NDArray,
    pub label: NDArray,
    pub ids: Vec<u64>,
    /// How many of its last samples only fill it up.
    pub pad: usize,
}

/// What becomes of a last batch that is not full.
#[derive(Clone, Copy, PartialEq)]
pub enum Rest {
    Dropped,
    /// It is filled from the start of the data.
    Padded,
    /// The same, and the next epoch goes on after those samples.
    RolledOver,
}

pub struct Batches {
    load: Box<Load>,
    size: usize,
    rest: Rest,
    shuffles: bool,
    position: Mutex<Position>,
}

struct Position {
    order: Vec<usize>,
    next: usize,
    /// Whether the last batch has taken samples of the next epoch.
    has_rolled_over: bool,
    /// Counts up from the seed, for each use of random numbers.
    draws: u64,
    batch: Option<Batch>,
}

/// The share of `len` samples that `part_index` and `num_parts` give this reader.
fn own_part(settings: &Attributes, len: usize) -> Result<Range<usize>> {
    let (index, parts): (usize, usize) = (settings.or("part_index", 0)?, settings.or("num_parts", 1)?);
    ensure!(index < parts, "its part_index {index} is not below its num_parts {parts}");
    let edge = |index: usize| (len as u128 * index as u128 / parts as u128) as usize;
    Ok(edge(index)..edge(index + 1))
}

impl Position {
    fn seed(&mut self) -> u64 {
        self.draws = self.draws.wrapping_add(1);
        self.draws
    }

    fn start_epoch(&mut self, shuffles: bool) {
        self.next = 0;
        if shuffles {
            random::with_seed(self.seed(), || random::shuffle(&mut self.order));
        }
    }
}

impl Batches {
    pub fn new(
        settings: &Attributes,
        len: usize,
        size: usize,
        rest: Rest,
        shuffles: bool,
        load: Box<Load>,
    ) -> Result<Self> {
        let (order, seed): (Vec<_>, i64) = (own_part(settings, len)?.collect(), settings.or("seed", 0)?);
        ensure!(size > 0, "its batch_size must be at least 1");
        ensure!(!order.is_empty(), "it has no samples");
        let mut position =
            Position { order, next: 0, has_rolled_over: false, draws: seed.cast_unsigned() << 32, batch: None };
        position.start_epoch(shuffles);
        Ok(Self { load, size, rest, shuffles, position: Mutex::new(position) })
    }

    /// As `batch_size`, `round_batch` and `shuffle` say.
    pub fn as_set(settings: &Attributes, len: usize, load: Box<Load>) -> Result<Self> {
        let rest = if settings.or("round_batch", true)? { Rest::RolledOver } else { Rest::Padded };
        Self::new(settings, len, settings.require("batch_size")?, rest, settings.or("shuffle", false)?, load)
    }

    pub fn reset(&self) {
        let mut position = lock(&self.position);
        if !std::mem::take(&mut position.has_rolled_over) {
            position.start_epoch(self.shuffles);
        }
    }

    /// The next batch's samples, how many of them are padding, and a seed for it.
    fn take(&self) -> Option<(Vec<usize>, usize, u64)> {
        let position = &mut *lock(&self.position);
        let mut samples: Vec<_> = position.order[position.next..].iter().copied().take(self.size).collect();
        let pad = self.size - samples.len();
        if position.has_rolled_over || samples.is_empty() || (pad > 0 && self.rest == Rest::Dropped) {
            return None;
        }
        position.next += samples.len();
        if pad > 0 && self.rest == Rest::RolledOver {
            position.start_epoch(self.shuffles);
            (position.next, position.has_rolled_over) = (pad % position.order.len(), true);
        }
        samples.extend(position.order.iter().cycle().take(pad));
        Some((samples, pad, position.seed()))
    }

    /// Loads the next batch, unless the epoch has ended.
    pub fn advance(&self) -> Result<bool> {
        let Some((samples, pad, seed)) = self.take() else { return Ok(false) };
        let (data, label, ids) = random::with_seed(seed, || (self.load)(&samples))?;
        lock(&self.position).batch = Some(Batch { data, label, ids, pad });
        Ok(true)
    }

    pub fn batch(&self) -> Result<Batch> {
        lock(&self.position).batch.clone().ok_or_else(|| Error::Invalid("the iterator has not read a batch yet".into()))
    }
}
