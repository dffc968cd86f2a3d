mod share;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, RwLock};

use mxrs_engine::fork::{self, Held};

pub use self::share::PoolStats;
use self::share::{Share, size_class};
use crate::block::{Block, Purpose};
use crate::context::Context;
use crate::cuda::{DeviceMemory, Gpu};
use crate::error::{Error, Result};

/// The allocator of one device. It keeps freed blocks by size class and hands them out again.
///
/// Two rules bound what it keeps, and both release the blocks that have been idle longest: cached bytes stay under
/// the [limit](Self::set_cache_limit), and the cache gives way whenever the pool would grow past 1.5 times the most that
/// was ever in use, plus 32 MiB.
///
/// The threads of data loaders have a share of their own, under the same rules. They ask at moments that differ from
/// epoch to epoch, and would otherwise keep evicting the blocks that a training step has settled into.
pub struct Pool {
    pub(crate) context: Context,
    /// That of most threads, and that of the loaders.
    shares: [Mutex<Share>; 2],
}

thread_local! {
    /// Which of each pool's shares this thread allocates from.
    pub(crate) static SHARE: Cell<usize> = const { Cell::new(0) };
}

impl Pool {
    /// The pool of a device.
    pub fn of(context: Context) -> &'static Self {
        // Pools are never destroyed, so that jobs still running at exit can go on using them.
        static POOLS: RwLock<BTreeMap<Context, &'static Pool>> = RwLock::new(BTreeMap::new());
        if let Some(pool) = fork::read(&POOLS).get(&context) {
            return pool;
        }
        fork::write(&POOLS).entry(context).or_insert_with(|| {
            Box::leak(Box::new(Self { context, shares: [(); 2].map(|()| Mutex::new(Share::new(context))) }))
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

    fn lock(&self, share: usize) -> Held<MutexGuard<'_, Share>> {
        fork::lock(&self.shares[share])
    }

    fn each_share(&self) -> impl Iterator<Item = Held<MutexGuard<'_, Share>>> {
        (0..self.shares.len()).map(|share| self.lock(share))
    }

    pub(crate) fn take(&self, share: usize, bytes: usize, purpose: Purpose) -> Result<Block> {
        self.context.check()?;
        // Rounding serves reuse, and would only add to what a loaded model takes.
        let class =
            if purpose.is_worth_keeping(bytes) { size_class(bytes) } else { bytes.checked_next_multiple_of(64) };
        self.insisting(bytes, || class.and_then(|class| self.lock(share).lend(bytes, class, purpose)))
    }

    /// Releases the cache and tries again if `find` gives nothing.
    pub(crate) fn insisting<T>(&self, bytes: usize, find: impl Fn() -> Option<T>) -> Result<T> {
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

    pub(crate) fn give_back(&self, share: usize, block: Block, bytes: usize) {
        self.lock(share).take_back(block, bytes);
    }
}

impl DeviceMemory {
    /// Memory that the pool does not count, for a library to keep. The pool gives way if there is none.
    pub fn outside_pool(gpu: &'static Gpu, bytes: usize) -> Result<Self> {
        Pool::of(gpu.context()).insisting(bytes, || Self::allocate(gpu, bytes))
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({}, {:?})", self.context, self.stats())
    }
}
