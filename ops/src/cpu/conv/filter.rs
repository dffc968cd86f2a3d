//! Packs weights into the panels that the micro-kernel reads, zeroing denormals on the way.
//!
//! The packed order is group, panel, tap, source channel, column. A depthwise filter's is tap, channel.

use mxrs_engine::parallel_for;

use super::geometry::Direction;
use crate::cpu::layout::transpose_with;
use crate::cpu::memory::Disjoint;
use crate::cpu::simd::{Simd, for_vectors};

/// Rows of a weight matrix that one task packs.
const ROWS_PER_TASK: usize = 16;

/// The shape of a convolution's weights, which users hold as filter, channel in the group, row, column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Filter {
    pub(crate) channels: usize,
    pub(crate) filters: usize,
    pub(crate) groups: usize,
    pub(crate) kernel: (usize, usize),
}

/// The columns of one group that the micro-kernel computes at once.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    pub(super) group: usize,
    /// The first column, counted within the group.
    pub(super) first: usize,
    pub(super) columns: usize,
    /// The columns, rounded up to whole vectors.
    pub(super) width: usize,
    /// Where it starts among the packed weights.
    pub(super) offset: usize,
}

impl Filter {
    pub(super) fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.channels && self.groups == self.filters
    }

    pub(super) fn taps(&self) -> usize {
        self.kernel.0 * self.kernel.1
    }

    /// The weights of one filter.
    pub(super) fn depth(&self) -> usize {
        self.taps() * self.channels / self.groups
    }

    /// The channels that one group reads and writes.
    pub(super) fn group_size(&self, direction: Direction) -> (usize, usize) {
        let (channels, filters) = (self.channels / self.groups, self.filters / self.groups);
        if direction == Direction::Forward { (channels, filters) } else { (filters, channels) }
    }

    pub(super) fn panel_count<S: Simd>(&self, direction: Direction) -> usize {
        self.groups * self.group_size(direction).1.div_ceil(S::PANEL)
    }

    pub(super) fn panel<S: Simd>(&self, direction: Direction, index: usize) -> Panel {
        let (reads, writes) = self.group_size(direction);
        let per_group = writes.div_ceil(S::PANEL);
        let (group, first) = (index / per_group, index % per_group * S::PANEL);
        let columns = S::PANEL.min(writes - first);
        let offset = (group * writes.next_multiple_of(S::LANES) + first) * reads * self.taps();
        Panel { group, first, columns, width: columns.next_multiple_of(S::LANES), offset }
    }

    pub(crate) fn packed_len<S: Simd>(&self, direction: Direction) -> usize {
        let (reads, writes) = self.group_size(direction);
        let width = if self.is_depthwise() { 1 } else { writes.next_multiple_of(S::LANES) };
        self.groups * width * reads * self.taps()
    }

    /// Packs for the forward pass, multiplying each filter by its `scale`.
    pub(crate) fn pack<S: Simd>(&self, s: S, weights: &[S::T], scale: Option<&[S::T]>, packed: &mut [S::T]) {
        let (taps, depth, packed) = (self.taps(), self.depth(), Disjoint::new(packed));
        let (reads, writes) = self.group_size(Direction::Forward);
        let whole = Panel { group: 0, first: 0, columns: self.filters, width: self.filters, offset: 0 };
        let panels = if self.is_depthwise() { 1 } else { self.panel_count::<S>(Direction::Forward) };
        let packed_rows: Vec<_> =
            (0..reads).flat_map(|channel| (0..taps).map(move |tap| tap * reads + channel)).collect();
        let part_len = ROWS_PER_TASK * 32;
        let parts = depth.div_ceil(part_len);
        parallel_for(panels * parts, |task| {
            let panel = if self.is_depthwise() { whole } else { self.panel::<S>(Direction::Forward, task / parts) };
            let (first, start) = (panel.group * writes + panel.first, task % parts * part_len);
            let (weights, packed_rows) = (&weights[first * depth + start..], &packed_rows[start..]);
            s.vectorize(
                #[inline(always)]
                || {
                    transpose_with(
                        s,
                        (panel.columns, part_len.min(depth - start)),
                        #[inline(always)]
                        |filter, at, count| s.flush(s.load(&weights[filter * depth + at..][..count])),
                        #[inline(always)]
                        |at, filter, count, mut vector| {
                            if let Some(scale) = scale {
                                vector = s.flush(s.mul(vector, s.load(&scale[first + filter..][..count])));
                            }
                            let place = panel.offset + packed_rows[at] * panel.width + filter;
                            // SAFETY: each task has its own rows of its own panel.
                            s.store(vector, unsafe { packed.slice(place, S::LANES.min(panel.width - filter)) });
                        },
                    )
                },
            );
        });
    }

    /// Packs for the backward-data pass: filters are summed over, channels are the columns, and taps are in `order`.
    pub(super) fn pack_transposed<S: Simd>(&self, s: S, order: &[usize], weights: &[S::T], packed: &mut [S::T]) {
        let (taps, depth, packed) = (self.taps(), self.depth(), Disjoint::new(packed));
        let (filters, _) = self.group_size(Direction::Backward);
        // A stride longer than the image leaves some taps in no phase.
        let mut ranks = vec![None; taps];
        order.iter().enumerate().for_each(|(rank, &tap)| ranks[tap] = Some(rank));
        let parts = filters.div_ceil(ROWS_PER_TASK);
        parallel_for(self.panel_count::<S>(Direction::Backward) * parts, |task| {
            let (panel, start) = (self.panel::<S>(Direction::Backward, task / parts), task % parts * ROWS_PER_TASK);
            s.vectorize(
                #[inline(always)]
                || {
                    for filter in start..filters.min(start + ROWS_PER_TASK) {
                        let weights = &weights[(panel.group * filters + filter) * depth + panel.first * taps..];
                        let place = |rank: usize, channel: usize| {
                            // SAFETY: each task has its own filters' rows of its own panel.
                            unsafe {
                                packed.slice(panel.offset + (rank * filters + filter) * panel.width + channel, S::LANES)
                            }
                        };
                        if taps == 1 {
                            for_vectors::<S>(
                                panel.columns,
                                #[inline(always)]
                                |channel, count| {
                                    s.store(s.flush(s.load(&weights[channel..][..count])), place(0, channel));
                                },
                            );
                            continue;
                        }
                        transpose_with(
                            s,
                            (panel.columns, taps),
                            #[inline(always)]
                            |channel, tap, count| s.load(&weights[channel * taps + tap..][..count]),
                            #[inline(always)]
                            |tap, channel, _, vector| {
                                if let Some(rank) = ranks[tap] {
                                    s.store(s.flush(vector), place(rank, channel));
                                }
                            },
                        );
                    }
                },
            );
        });
    }
}
