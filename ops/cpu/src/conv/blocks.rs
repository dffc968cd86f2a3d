//! Shares out a weight gradient. Each task owns a block of it, which stays in its cache while the pixels stream by.

use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::geometry::Direction;
use mxrs_engine::parallelism;
use mxrs_storage::Context;

use super::filter::Filter;
use crate::layout::transpose_with;
use crate::memory::{even_part, parallel_with_scratch};
use crate::partial_sums::PartialSums;
use crate::simd::Simd;

/// How the gradient is cut into blocks. If those are too few for the threads, the pixels are cut into shares too,
/// whose sums are added at the end.
pub(super) struct Blocks {
    filter: Filter,
    /// The size of a whole block.
    pub(super) channels: usize,
    pub(super) filters: usize,
    units: usize,
    shares: usize,
}

/// One task's work.
pub(super) struct Block {
    pub(super) channels: Range<usize>,
    pub(super) filters: Range<usize>,
    /// Its share of the pixels, in the caller's units.
    pub(super) units: Range<usize>,
}

/// Given a block and scratch memory, it fills the sums in the order panel, channel, tap, and `Simd::PANEL` columns.
type Body<'a, T> = dyn Fn(&Block, [&mut [T]; 3], &mut [T]) + Sync + 'a;

impl Block {
    pub(super) fn panels<S: Simd>(&self) -> impl Iterator<Item = Range<usize>> + use<S> {
        let end = self.filters.end;
        self.filters.clone().step_by(S::PANEL).map(move |first| first..end.min(first + S::PANEL))
    }
}

impl Blocks {
    /// `most_channels` is told how many filters a block has.
    pub(super) fn new<S: Simd>(
        filter: Filter,
        most_filters: usize,
        most_channels: impl Fn(usize) -> usize,
        units: usize,
    ) -> Self {
        let (reads, writes) = filter.group_size(Direction::Forward);
        let evenly =
            |len: usize, most: usize, unit: usize| len.div_ceil(len.div_ceil(most.max(1))).next_multiple_of(unit);
        let filters = evenly(writes, most_filters, S::PANEL);
        let channels = evenly(reads, most_channels(filters), 16).min(reads);
        let mut blocks = Self { filter, channels, filters, units, shares: 1 };
        let threads = parallelism();
        while threads > 1
            && blocks.count() * units < 2 * threads
            && let Some(smaller) = blocks.halved::<S>()
        {
            blocks = smaller;
        }
        let count = blocks.count();
        let balanced = |shares: &usize| count * shares >= 8 * threads || (count * shares).is_multiple_of(threads);
        blocks.shares = (1..units).find(balanced).unwrap_or(units);
        blocks
    }

    fn halved<S: Simd>(&self) -> Option<Self> {
        if self.filters > S::PANEL.max(self.channels / 2) {
            Some(Self { filters: self.filters.div_ceil(2).next_multiple_of(S::PANEL), ..*self })
        } else {
            (self.channels > 16).then(|| Self { channels: self.channels.div_ceil(2).next_multiple_of(16), ..*self })
        }
    }

    fn count(&self) -> usize {
        self.counts().iter().product()
    }

    /// Groups, and in each the blocks along the channels and along the filters.
    fn counts(&self) -> [usize; 3] {
        let (reads, writes) = self.filter.group_size(Direction::Forward);
        [self.filter.groups, reads.div_ceil(self.channels), writes.div_ceil(self.filters)]
    }

    pub(super) fn sum<S: Simd>(
        &self,
        s: S,
        context: Context,
        scratch: [usize; 3],
        dw: &mut [S::T],
        body: &Body<'_, S::T>,
    ) -> Result<()> {
        let (taps, (reads, writes)) = (self.filter.taps(), self.filter.group_size(Direction::Forward));
        let [groups, down, across] = self.counts();
        let (count, [first, second, third]) = (groups * down * across, scratch);
        let mut partial = PartialSums::new(context, self.shares, dw)?;
        let targets = partial.targets();

        let scratch = [first, second, third, self.channels * taps * self.filters];
        parallel_with_scratch(
            context,
            count * self.shares,
            scratch,
            |(): &mut (), [first, second, third, sums], task| {
                let (share, group) = (task / count, task % count / (down * across));
                let span = |index: usize, each: usize, all: usize| {
                    group * all + index * each..group * all + all.min((index + 1) * each)
                };
                let block = Block {
                    channels: span(task / across % down, self.channels, reads),
                    filters: span(task % across, self.filters, writes),
                    units: even_part(self.units, self.shares, share),
                };
                body(&block, [first, second, third], sums);

                let target = targets(share);
                let depth = block.channels.len() * taps;
                for (panel, sums) in block.panels::<S>().zip(sums.chunks(depth * S::PANEL)) {
                    let target = target.skip((panel.start * reads + block.channels.start % reads) * taps);
                    s.vectorize(
                        #[inline(always)]
                        || {
                            transpose_with(
                                s,
                                (depth, panel.len()),
                                #[inline(always)]
                                |weight, column, _| s.load(&sums[weight * S::PANEL + column..][..S::LANES]),
                                #[inline(always)]
                                |column, weight, count, vector| {
                                    // SAFETY: no other task has this block of this share.
                                    s.store(vector, unsafe { target.slice(column * reads * taps + weight, count) })
                                },
                            )
                        },
                    );
                }
            },
        )?;
        partial.add_up();
        Ok(())
    }
}
