//! One share of a pool: its free blocks, and the rules by which it keeps and releases them.

use std::collections::{BTreeMap, VecDeque};

use crate::block::{Block, Purpose};
use crate::context::Context;

const DEFAULT_CACHE_LIMIT: usize = 1 << 30;

/// What a pool may hold beyond its allowance over the peak, so that small programs never evict.
const FOOTPRINT_SLACK: usize = 32 << 20;

/// A pool's memory, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// What the live buffers were asked to hold.
    pub live: usize,
    /// The highest `live` since the start or the last [`Pool::reset_peak`](crate::Pool::reset_peak), with the loaders' highest added.
    pub peak: usize,
    /// Free blocks that are kept for reuse.
    pub cached: usize,
    /// Every block that the pool holds, live or cached, at its full size.
    pub reserved: usize,
}

pub(super) struct Share {
    context: Context,
    pub(super) stats: PoolStats,
    pub(super) cache_limit: usize,
    /// The peak that `reset_peak` leaves alone.
    high_water: usize,
    /// What the last eviction released beyond its need, since blocks go whole.
    surplus: usize,
    /// Free blocks by capacity, oldest first, each with the tick at which it was freed.
    free: BTreeMap<usize, VecDeque<(u64, Block)>>,
    tick: u64,
}

impl Share {
    pub(super) fn new(context: Context) -> Self {
        Self {
            context,
            stats: PoolStats::default(),
            // Releasing a GPU's memory waits for all its work, and one arena may well pass the host's limit.
            cache_limit: if context.is_gpu() { usize::MAX } else { DEFAULT_CACHE_LIMIT },
            high_water: 0,
            surplus: 0,
            free: BTreeMap::new(),
            tick: 0,
        }
    }

    /// A block of this class, of which `bytes` count as live.
    pub(super) fn lend(&mut self, bytes: usize, class: usize, purpose: Purpose) -> Option<Block> {
        let block = self.find(class, purpose)?;
        self.stats.live += bytes;
        self.stats.peak = self.stats.peak.max(self.stats.live);
        self.high_water = self.high_water.max(self.stats.live);
        Some(block)
    }

    pub(super) fn take_back(&mut self, block: Block, bytes: usize) {
        self.stats.live -= bytes;
        if block.capacity() > self.cache_limit || !block.is_worth_keeping() {
            self.stats.reserved -= block.capacity();
            return;
        }
        self.stats.cached += block.capacity();
        self.tick += 1;
        self.free.entry(block.capacity()).or_default().push_back((self.tick, block));
        self.shrink_cache_to(self.cache_limit);
    }

    fn find(&mut self, class: usize, purpose: Purpose) -> Option<Block> {
        if let Some(block) = self.reuse(class, 2) {
            return Some(block);
        }
        let peak = self.high_water.max(self.stats.live.saturating_add(class));
        // With less, every training step would evict blocks of one size to fault in those of another.
        let room = peak.saturating_add(peak / 2 + FOOTPRINT_SLACK).saturating_sub(class);
        // A short last batch borrows the blocks of a full one. Evicting them would make every epoch fault them in,
        // and growing into the surplus would lead to the next eviction. A small request that may not borrow a large
        // block evicts it, and bringing that back evicts the small ones.
        if self.stats.reserved + self.surplus > room
            && let Some(block) = self.reuse(class, 16)
        {
            return Some(block);
        }
        if self.stats.reserved > room {
            self.shrink_cache_to(room.saturating_sub(self.stats.reserved - self.stats.cached));
            self.surplus = room.saturating_sub(self.stats.reserved);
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

    pub(super) fn shrink_cache_to(&mut self, bytes: usize) {
        while self.stats.cached > bytes {
            let oldest = self.free.values_mut().min_by_key(|free| free.front().map_or(u64::MAX, |(tick, _)| *tick));
            let Some((_, block)) = oldest.and_then(VecDeque::pop_front) else { return };
            self.stats.cached -= block.capacity();
            self.stats.reserved -= block.capacity();
        }
    }
}

/// Rounds up to one of eight sizes between two powers of two, and to whole cache lines.
pub(super) fn size_class(bytes: usize) -> Option<usize> {
    let step = (bytes.checked_next_power_of_two()? / 16).max(64);
    bytes.max(1).checked_next_multiple_of(step)
}
