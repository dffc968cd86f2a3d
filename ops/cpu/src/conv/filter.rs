//! Packs weights into the panels that the micro-kernel reads, zeroing denormals on the way.
//!
//! The packed order is group, panel, row, column, where a row is one tap of one source channel. A depthwise filter's
//! is tap, channel. In bfloat16 a row holds two neighbouring source channels, as pairs.

use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::geometry::{Direction, Geometry};
use mxrs_base::number::Float;
use mxrs_engine::{parallel_chunks, parallel_for};
use mxrs_storage::Context;

use crate::layout::{transpose_from, transpose_with};
use crate::matmul::Panels;
use crate::memory::{Disjoint, Workspace};
use crate::simd::{Simd, for_vectors};

/// Rows of a weight matrix that one task packs.
const ROWS_PER_TASK: usize = 16;

/// The shape of a convolution's weights, which users hold as filter, channel in the group, row, column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Filter {
    pub channels: usize,
    pub filters: usize,
    pub(crate) groups: usize,
    pub(crate) kernel: (usize, usize),
    /// Whether it is packed as pairs of bfloat16.
    pub(crate) is_paired: bool,
}

/// Which of a panel's rows follow each other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Adjacent {
    /// The source channels of one tap, as the micro-kernel reads them.
    Channels,
    /// The taps of one source channel, as Winograd's transform reads them.
    Taps,
}

impl Adjacent {
    /// The smallest weight that is kept. A denormal would cost a hundred cycles in each multiplication, and
    /// Winograd's transform would turn weights that are nearly as small into denormals.
    fn least<T: Float>(self) -> T {
        T::min_positive_value() * T::from_f64(if self == Self::Taps { 1024.0 } else { 1.0 })
    }

    fn row(self, (channel, channels): (usize, usize), (tap, taps): (usize, usize)) -> usize {
        if self == Self::Channels { tap * channels + channel } else { channel * taps + tap }
    }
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
    pub fn of(geometry: &Geometry) -> Self {
        let Geometry { channels, filters, groups, height, width, .. } = *geometry;
        Self { channels, filters, groups, kernel: (height.kernel, width.kernel), is_paired: false }
    }

    pub(crate) fn is_depthwise(&self) -> bool {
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

    /// The packed rows of one tap, and so the elements that one group takes of a staged pixel.
    pub(super) fn steps(&self, direction: Direction) -> usize {
        self.group_size(direction).0.div_ceil(1 + usize::from(self.is_paired))
    }

    pub(super) fn panel_count<S: Simd>(&self, direction: Direction) -> usize {
        self.groups * self.group_size(direction).1.div_ceil(S::PANEL)
    }

    pub(super) fn panel<S: Simd>(&self, direction: Direction, index: usize) -> Panel {
        let (reads, writes) = (self.steps(direction), self.group_size(direction).1);
        let panels = Panels::of::<S>(writes);
        let (group, within) = (index / panels.count, index % panels.count);
        let own = panels.columns(&(within..within + 1));
        let (first, columns) = (own.start, own.len());
        let offset = (group * writes.next_multiple_of(S::LANES) + first) * reads * self.taps();
        Panel { group, first, columns, width: columns.next_multiple_of(S::LANES), offset }
    }

    pub(crate) fn packed_len<S: Simd>(&self, direction: Direction) -> usize {
        let (reads, writes) = (self.steps(direction), self.group_size(direction).1);
        let width = if self.is_depthwise() { 1 } else { writes.next_multiple_of(S::LANES) };
        self.groups * width * reads * self.taps()
    }

    /// Packs for the forward pass, multiplying each filter by its `scale`.
    pub(super) fn pack<S: Simd>(
        &self,
        s: S,
        adjacent: Adjacent,
        weights: &[S::T],
        scale: Option<&[S::T]>,
        packed: &mut [S::T],
    ) {
        let (taps, depth, least, packed) = (self.taps(), self.depth(), adjacent.least(), Disjoint::new(packed));
        let (reads, writes) = self.group_size(Direction::Forward);
        let whole = Panel { group: 0, first: 0, columns: self.filters, width: self.filters, offset: 0 };
        let panels = if self.is_depthwise() { 1 } else { self.panel_count::<S>(Direction::Forward) };
        let packed_rows: Vec<_> = (0..reads)
            .flat_map(|channel| (0..taps).map(move |tap| adjacent.row((channel, reads), (tap, taps))))
            .collect();
        let part_len = ROWS_PER_TASK * 32;
        let parts = depth.div_ceil(part_len);
        parallel_for(panels * parts, |task| {
            let panel = if self.is_depthwise() { whole } else { self.panel::<S>(Direction::Forward, task / parts) };
            let (first, start) = (panel.group * writes + panel.first, task % parts * part_len);
            let (weights, packed_rows) = (&weights[first * depth + start..], &packed_rows[start..]);
            s.vectorize(
                #[inline(always)]
                || {
                    transpose_from(
                        s,
                        (panel.columns, part_len.min(depth - start)),
                        (weights, depth),
                        #[inline(always)]
                        |at, filter, count, vector| {
                            let mut vector = s.flush(vector, least);
                            if let Some(scale) = scale {
                                vector = s.flush(s.mul(vector, s.load(&scale[first + filter..][..count])), least);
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

    /// Packs one panel of a pointwise filter for the forward pass, into a `target` of its own.
    pub(super) fn pack_panel<S: Simd>(&self, s: S, panel: &Panel, weights: &[S::T], target: &mut [S::T]) {
        assert!(self.taps() == 1);
        let (depth, width, least) = (self.depth(), panel.width, Adjacent::Channels.least());
        let (weights, target) = (&weights[self.weights_of(panel)], &mut target[..depth * width]);
        assert!(weights.len() == panel.columns * depth && width >= panel.columns.next_multiple_of(S::LANES));
        s.vectorize(
            #[inline(always)]
            move || {
                transpose_with(
                    s,
                    (panel.columns, depth),
                    #[inline(always)]
                    |filter, at, count| {
                        // SAFETY: the transposition stays within its sizes, which the assertion has checked.
                        s.load(unsafe { weights.get_unchecked(filter * depth + at..).get_unchecked(..count) })
                    },
                    #[inline(always)]
                    |at, filter, _, vector| {
                        // SAFETY: as above, and the width is whole vectors.
                        let place =
                            unsafe { target.get_unchecked_mut(at * width + filter..).get_unchecked_mut(..S::LANES) };
                        s.store(s.flush(vector, least), place);
                    },
                )
            },
        );
    }

    /// Where the filters of a forward panel lie among the weights.
    pub(super) fn weights_of(&self, panel: &Panel) -> Range<usize> {
        let first = panel.group * self.filters / self.groups + panel.first;
        first * self.depth()..(first + panel.columns) * self.depth()
    }

    /// A copy of the weights in which those of each channel are multiplied by its `scale`.
    pub(super) fn with_scaled_channels<T: Float>(
        &self,
        context: Context,
        weights: &[T],
        scale: &[T],
    ) -> Result<Workspace<T>> {
        let ((channels, filters), taps) = (self.group_size(Direction::Forward), self.taps());
        let mut scaled = Workspace::new(context, weights.len())?;
        parallel_chunks(&mut scaled, self.depth(), |filter, scaled| {
            let (weights, scale) = (&weights[filter * scaled.len()..], &scale[filter / filters * channels..]);
            for ((scaled, weights), &scale) in scaled.chunks_mut(taps).zip(weights.chunks(taps)).zip(scale) {
                scaled.iter_mut().zip(weights).for_each(|(scaled, &weight)| *scaled = weight.flushed() * scale);
            }
        });
        Ok(scaled)
    }

    /// Packs for the backward-data pass: filters are summed over, channels are the columns, and taps are in `order`.
    pub(super) fn pack_transposed<S: Simd>(
        &self,
        s: S,
        (adjacent, order): (Adjacent, &[usize]),
        weights: &[S::T],
        packed: &mut [S::T],
    ) {
        let (taps, depth, least, packed) = (self.taps(), self.depth(), adjacent.least(), Disjoint::new(packed));
        let (filters, _) = self.group_size(Direction::Backward);
        // A stride longer than the image leaves some taps in no phase.
        let mut ranks = vec![None; taps];
        order.iter().enumerate().for_each(|(rank, &tap)| ranks[tap] = Some(rank));
        let panels: Vec<_> = (0..self.panel_count::<S>(Direction::Backward))
            .map(|index| self.panel::<S>(Direction::Backward, index))
            .collect();
        let (parts, per_group) = (filters.div_ceil(ROWS_PER_TASK), panels.len() / self.groups);
        // A task takes whole filters, so it reads one stretch of memory.
        parallel_for(self.groups * parts, |task| {
            let (panels, start) = (&panels[task / parts * per_group..][..per_group], task % parts * ROWS_PER_TASK);
            let own = start..filters.min(start + ROWS_PER_TASK);
            if taps == 1 {
                for &Panel { group, first, columns, width, offset } in panels {
                    // SAFETY: each task has its own filters' rows of each panel.
                    let rows = unsafe { packed.slice(offset + start * width, own.len() * width) };
                    let weights = &weights[(group * filters + start) * depth + first..];
                    copy_flushed(s, (weights, depth), (columns, least), rows);
                }
                return;
            }
            s.vectorize(
                #[inline(always)]
                || {
                    for (filter, panel) in own.flat_map(|filter| panels.iter().map(move |panel| (filter, panel))) {
                        let weights = &weights[(panel.group * filters + filter) * depth + panel.first * taps..];
                        let place = |rank: usize, channel: usize| {
                            // SAFETY: each task has its own filters' rows of each panel.
                            unsafe {
                                packed.slice(
                                    panel.offset
                                        + adjacent.row((filter, filters), (rank, taps)) * panel.width
                                        + channel,
                                    S::LANES,
                                )
                            }
                        };
                        transpose_with(
                            s,
                            (panel.columns, taps),
                            #[inline(always)]
                            |channel, tap, count| s.load(&weights[channel * taps + tap..][..count]),
                            #[inline(always)]
                            |tap, channel, _, vector| {
                                if let Some(rank) = ranks[tap] {
                                    s.store(s.flush(vector, least), place(rank, channel));
                                }
                            },
                        );
                    }
                },
            );
        });
    }
}

/// Fills `rows` of a panel with so many `columns` of rows that lie `pitch` apart. What is below `least` becomes zero.
pub(crate) fn copy_flushed<S: Simd>(
    s: S,
    (weights, pitch): (&[S::T], usize),
    (columns, least): (usize, S::T),
    rows: &mut [S::T],
) {
    s.vectorize(
        #[inline(always)]
        move || {
            for (from, to) in weights.chunks(pitch).zip(rows.chunks_exact_mut(columns.next_multiple_of(S::LANES))) {
                let from = &from[..columns];
                if columns == S::PANEL {
                    for at in (0..S::TILE_VECTORS).map(|vector| vector * S::LANES) {
                        s.store(s.flush(s.load(&from[at..]), least), &mut to[at..S::PANEL]);
                    }
                    continue;
                }
                for_vectors::<S>(
                    columns,
                    #[inline(always)]
                    |at, lanes| s.store(s.flush(s.load(&from[at..at + lanes]), least), &mut to[at..]),
                );
            }
        },
    );
}
