use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use crate::block::{Block, Purpose};
use crate::context::Context;
use crate::cuda::{DeviceMemory, Gpu};
use crate::error::{Error, Result};
use crate::poison;

const DEFAULT_CACHE_LIMIT: usize = 1 << 30;
/// What a pool may hold beyond its allowance over the peak, so that small programs never evict.
const FOOTPRINT_SLACK: usize = 32 << 20;

/// The allocator of one device. It keeps freed blocks by size class and hands them out again.
///
/// Two rules bound what it keeps, and both release the blocks that have been idle longest: cached bytes stay under
/// the [limit](Self::set_cache_limit), and the cache gives way whenever the pool would grow past 1.5 times the most that
/// was ever in use, plus 32 MiB.
///
/// The threads of data loaders have a share of their own, under the same rules. They ask at moments that differ from
/// epoch to epoch, and would otherwise keep evicting the blocks that a training step has settled into.
pub struct Pool {
    context: Context,
    /// That of most threads, and that of the loaders.
    shares: [Mutex<State>; 2],
}

thread_local! {
    /// Which of each pool's shares this thread allocates from.
    static SHARE: Cell<usize> = const { Cell::new(0) };
}

/// A pool's memory, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// What the live buffers were asked to hold.
    pub live: usize,
    /// The highest `live` since the start or the last [`Pool::reset_peak`], with the loaders' highest added.
    pub peak: usize,
    /// Free blocks that are kept for reuse.
    pub cached: usize,
    /// Every block that the pool holds, live or cached, at its full size.
    pub reserved: usize,
}

struct State {
    context: Context,
    stats: PoolStats,
    cache_limit: usize,
    /// The peak that `reset_peak` leaves alone.
    high_water: usize,
    /// Free blocks by capacity, oldest first, each with the tick at which it was freed.
    free: BTreeMap<usize, VecDeque<(u64, Block)>>,
    tick: u64,
}

impl Pool {
    /// The pool of a device.
    pub fn of(context: Context) -> &'static Self {
        // Pools are never destroyed, so that jobs still running at exit can go on using them.
        static POOLS: RwLock<BTreeMap<Context, &'static Pool>> = RwLock::new(BTreeMap::new());
        if let Some(pool) = POOLS.read().unwrap_or_else(PoisonError::into_inner).get(&context) {
            return pool;
        }
        POOLS.write().unwrap_or_else(PoisonError::into_inner).entry(context).or_insert_with(|| {
            let state = || State {
                context,
                stats: PoolStats::default(),
                // Releasing a GPU's memory waits for all its work, and one arena may well pass the host's limit.
                cache_limit: if context.is_gpu() { usize::MAX } else { DEFAULT_CACHE_LIMIT },
                high_water: 0,
                free: BTreeMap::new(),
                tick: 0,
            };
            Box::leak(Box::new(Self { context, shares: [state(), state()].map(Mutex::new) }))
        })
    }

    /// Has this thread allocate from the loaders' share of every pool.
    #[doc(hidden)]
    pub fn serve_as_loader() {
        SHARE.set(1);
    }

    /// What the pool holds now.
    pub fn stats(&self) -> PoolStats {
        self.each_share().map(|share| share.stats).fold(PoolStats::default(), |sum, own| PoolStats {
            live: sum.live + own.live,
            peak: sum.peak + own.peak,
            cached: sum.cached + own.cached,
            reserved: sum.reserved + own.reserved,
        })
    }

    /// Starts the `peak` statistic again from what is live now.
    pub fn reset_peak(&self) {
        self.each_share().for_each(|mut share| share.stats.peak = share.stats.live);
    }

    /// Gives every cached block back to the system.
    pub fn empty_cache(&self) {
        self.each_share().for_each(|mut share| share.shrink_cache_to(0));
    }

    /// Sets the most bytes that stay cached. The default is 1 GiB on a CPU, and no limit on a GPU.
    pub fn set_cache_limit(&self, bytes: usize) {
        for mut share in self.each_share() {
            share.cache_limit = bytes;
            share.shrink_cache_to(bytes);
        }
    }

    fn lock(&self, share: usize) -> MutexGuard<'_, State> {
        self.shares[share].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn each_share(&self) -> impl Iterator<Item = MutexGuard<'_, State>> {
        (0..self.shares.len()).map(|share| self.lock(share))
    }

    fn take(&self, share: usize, bytes: usize, purpose: Purpose) -> Result<Block> {
        self.context.check()?;
        // Rounding serves reuse, and would only add to what a loaded model takes.
        let class =
            if purpose.is_worth_keeping(bytes) { size_class(bytes) } else { bytes.checked_next_multiple_of(64) };
        self.insisting(bytes, || class.and_then(|class| self.lock(share).lend(bytes, class, purpose)))
    }

    /// Releases the cache and tries again if `find` gives nothing.
    fn insisting<T>(&self, bytes: usize, find: impl Fn() -> Option<T>) -> Result<T> {
        let after_releasing = || {
            self.empty_cache();
            find()
        };
        find().or_else(after_releasing).ok_or_else(|| self.refusal(bytes))
    }

    /// Why the device gave no memory.
    fn refusal(&self, requested: usize) -> Error {
        // A GPU that has failed refuses everything.
        let failure = self.context.is_gpu().then(|| Gpu::of(self.context).and_then(Gpu::synchronize).err()).flatten();
        failure.unwrap_or(Error::OutOfMemory { device: self.context.to_string(), requested, live: self.stats().live })
    }

    fn give_back(&self, share: usize, block: Block, bytes: usize) {
        let state = &mut *self.lock(share);
        state.stats.live -= bytes;
        if block.capacity() > state.cache_limit || !block.is_worth_keeping() {
            state.stats.reserved -= block.capacity();
            return;
        }
        state.stats.cached += block.capacity();
        state.tick += 1;
        state.free.entry(block.capacity()).or_default().push_back((state.tick, block));
        state.shrink_cache_to(state.cache_limit);
    }
}

impl DeviceMemory {
    /// Memory that the pool does not count, for a library to keep. The pool gives way if there is none.
    pub fn outside_pool(gpu: &'static Gpu, bytes: usize) -> Result<Self> {
        Pool::of(gpu.context()).insisting(bytes, || Self::allocate(gpu, bytes))
    }
}

impl State {
    /// A block of this class, of which `bytes` count as live.
    fn lend(&mut self, bytes: usize, class: usize, purpose: Purpose) -> Option<Block> {
        let block = self.find(class, purpose)?;
        self.stats.live += bytes;
        self.stats.peak = self.stats.peak.max(self.stats.live);
        self.high_water = self.high_water.max(self.stats.live);
        Some(block)
    }

    fn find(&mut self, class: usize, purpose: Purpose) -> Option<Block> {
        if let Some(block) = self.reuse(class, 2) {
            return Some(block);
        }
        let peak = self.high_water.max(self.stats.live.saturating_add(class));
        // With less, every training step would evict blocks of one size to fault in those of another.
        let room = peak.saturating_add(peak / 2 + FOOTPRINT_SLACK).saturating_sub(class);
        if self.stats.reserved > room {
            // A short last batch borrows the blocks of a full one. Evicting them would make every epoch fault them in.
            if let Some(block) = self.reuse(class, 8) {
                return Some(block);
            }
            self.shrink_cache_to(room.saturating_sub(self.stats.reserved - self.stats.cached));
        }
        self.grow(class, purpose)
    }

    /// The warmest block of this class, or else of the nearest that is at most `ratio` times as large.
    fn reuse(&mut self, class: usize, ratio: usize) -> Option<Block> {
        let (_, block) =
            self.free.range_mut(class..=class.saturating_mul(ratio)).find_map(|(_, free)| free.pop_back())?;
        self.stats.cached -= block.capacity();
        Some(block)
    }

    fn grow(&mut self, class: usize, purpose: Purpose) -> Option<Block> {
        let block = Block::allocate(self.context, class, purpose)?;
        self.stats.reserved += block.capacity();
        Some(block)
    }

    fn shrink_cache_to(&mut self, bytes: usize) {
        while self.stats.cached > bytes {
            let oldest = self.free.values_mut().min_by_key(|free| free.front().map_or(u64::MAX, |(tick, _)| *tick));
            let Some((_, block)) = oldest.and_then(VecDeque::pop_front) else { return };
            self.stats.cached -= block.capacity();
            self.stats.reserved -= block.capacity();
        }
    }
}

/// Rounds up to one of eight sizes between two powers of two, and to whole cache lines.
fn size_class(bytes: usize) -> Option<usize> {
    let step = (bytes.checked_next_power_of_two()? / 16).max(64);
    bytes.max(1).checked_next_multiple_of(step)
}

/// Bytes from a device's pool, aligned to 64. They go back to the pool when the buffer is dropped.
///
/// The host cannot read a GPU's memory, so as a slice such a buffer is empty.
pub struct Buffer {
    block: Block,
    len: usize,
    pool: &'static Pool,
    share: usize,
}

impl Buffer {
    /// A buffer whose contents are whatever its memory last held.
    ///
    /// When the system refuses, the pool releases its cache and tries once more.
    pub fn new(context: Context, len: usize) -> Result<Self> {
        Self::for_purpose(context, len, Purpose::Work)
    }

    pub(crate) fn for_purpose(context: Context, len: usize, purpose: Purpose) -> Result<Self> {
        let (pool, share) = (Pool::of(context), SHARE.get());
        let block = pool.take(share, len, purpose)?;
        poison::allow_only(block.bytes(), len);
        Ok(Self { block, len, pool, share })
    }

    /// The device that holds the bytes.
    pub fn context(&self) -> Context {
        self.pool.context
    }

    /// Its length, on any device.
    pub fn size(&self) -> usize {
        self.len
    }

    /// Where it starts in a GPU's memory, if it is there.
    ///
    /// All work on a GPU goes through one stream. So the pool may hand these bytes out again once the last work on
    /// them is queued, and need not wait until that is done.
    #[doc(hidden)]
    pub fn device_address(&self) -> Option<u64> {
        if let Block::Device(memory) = &self.block { Some(memory.address()) } else { None }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.block.bytes().get(..self.len).unwrap_or_default()
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.block.bytes_mut().get_mut(..self.len).unwrap_or_default()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        poison::allow_only(self.block.bytes(), 0);
        self.pool.give_back(self.share, std::mem::take(&mut self.block), self.len);
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes on {})", self.len, self.context())
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({}, {:?})", self.context, self.stats())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(asan)]
    #[test]
    #[ignore = "the sanitizer must stop it, which `cargo xtask sanitize` checks"]
    fn an_overrun_within_a_block() {
        let buffer = Buffer::new(Context::cpu(2), 100).unwrap();
        std::hint::black_box(std::hint::black_box(buffer.block.bytes())[buffer.len()]);
    }

    #[cfg(not(asan))]
    #[test]
    fn a_large_block_that_a_file_was_read_into_is_exact_and_is_released() {
        let context = Context::cpu(1);
        for (bytes, purpose, kept) in
            [(1 << 20, Purpose::Load, true), (2 << 20, Purpose::Load, false), (2 << 20, Purpose::Work, true)]
        {
            drop(Buffer::for_purpose(context, bytes, purpose).unwrap());
            let (stats, expected) = (Pool::of(context).stats(), if kept { bytes } else { 0 });
            assert_eq!((stats.cached, stats.reserved), (expected, expected), "{bytes} bytes");
            Pool::of(context).empty_cache();
        }
        let odd = Buffer::for_purpose(context, (4 << 20) + 64, Purpose::Load).unwrap();
        assert_eq!(Pool::of(context).stats().reserved, odd.len());
    }
}
