//! Stages pixels and packs weights as pairs of bfloat16.

use mxrs_base::Result;
use mxrs_base::geometry::{Direction, Layout};
use mxrs_engine::sequentially;
use mxrs_storage::Context;

use super::filter::{Adjacent, Filter};
use super::geometry::End;
use super::stage::Region;
use crate::matmul::{Halves, Neighbours, TwoRows};
use crate::memory::{Disjoint, parallel_with_scratch};
use crate::norm::Source;
use crate::simd::Simd;

/// About how many elements are staged before they are rounded, so that they are still in the first cache.
const STAGED: usize = if cfg!(test) { 64 } else { 4 << 10 };
/// The filters that one task packs for the backward-data pass.
const FILTERS_PER_TASK: usize = 16;

/// Each task packs a part of a filter in f32, as a filter of its own, and then pairs its rows.
impl Filter {
    pub(super) fn pack_pairs<S: Simd>(
        &self,
        s: S,
        context: Context,
        (weights, scale): (&[S::T], Option<&[S::T]>),
        packed: &mut [S::T],
    ) -> Result<()> {
        let (forward, depth, packed) = (Direction::Forward, self.depth(), Disjoint::new(packed));
        let ((reads, writes), steps) = (self.group_size(forward), self.steps(forward));
        let scratch = [depth.saturating_mul(self.panel::<S>(forward, 0).width)];
        parallel_with_scratch(context, self.panel_count::<S>(forward), scratch, |(): &mut (), [wide], index| {
            let panel = self.panel::<S>(forward, index);
            let (first, width) = (panel.group * writes + panel.first, panel.width);
            let part = Self { channels: reads, filters: panel.columns, groups: 1, is_paired: false, ..*self };
            let (weights, scale) = (&weights[first * depth..], scale.map(|all| &all[first..]));
            sequentially(|| part.pack(s, Adjacent::Channels, weights, scale, wide));
            for (tap, rows) in wide[..depth * width].chunks(reads * width).enumerate() {
                // SAFETY: each task has its own panel.
                let pairs = unsafe { packed.slice(panel.offset + tap * steps * width, steps * width) };
                s.with_pairs(TwoRows { rows, width, pairs });
            }
        })
    }

    pub(super) fn pack_transposed_pairs<S: Simd>(
        &self,
        s: S,
        context: Context,
        (order, weights): (&[usize], &[S::T]),
        packed: &mut [S::T],
    ) -> Result<()> {
        let (backward, packed) = (Direction::Backward, Disjoint::new(packed));
        let ((filters, channels), steps) = (self.group_size(backward), self.steps(backward));
        let (parts, panels) = (filters.div_ceil(FILTERS_PER_TASK), self.panel_count::<S>(backward) / self.groups);
        let largest = Self { channels, filters: FILTERS_PER_TASK, groups: 1, is_paired: false, ..*self };
        let scratch = [largest.packed_len::<S>(backward)];
        parallel_with_scratch(context, self.groups * parts, scratch, |(): &mut (), [wide], task| {
            let (group, first) = (task / parts, task % parts * FILTERS_PER_TASK);
            let part = Self { filters: FILTERS_PER_TASK.min(filters - first), ..largest };
            let weights = &weights[(group * filters + first) * self.depth()..];
            sequentially(|| part.pack_transposed(s, (Adjacent::Channels, order), weights, wide));
            for index in 0..panels {
                let (from, to) = (part.panel::<S>(backward, index), self.panel::<S>(backward, group * panels + index));
                let (width, len) = (to.width, part.filters.div_ceil(2) * to.width);
                for (rank, rows) in wide[from.offset..].chunks(part.filters * width).take(order.len()).enumerate() {
                    // SAFETY: each task has its own filters' rows of each panel.
                    let pairs = unsafe { packed.slice(to.offset + (rank * steps + first / 2) * width, len) };
                    s.with_pairs(TwoRows { rows, width, pairs });
                }
            }
        })
    }
}

/// Pairs each of the first `half` elements with the one `half` further on, which is zero from `filled` on.
pub(super) fn pair_halves<S: Simd>(s: S, values: &mut [S::T], (half, filled): (usize, usize)) {
    values[filled..2 * half].fill(S::T::default());
    let (low, high) = values.split_at_mut(half);
    s.with_pairs(Halves(low, high));
}

/// Copies of every channel of a region, whose pitch is a pair for each two channels of a group.
impl Region {
    fn rows_at_once(&self) -> usize {
        (STAGED / self.columns.len().saturating_mul(self.channels.len().max(4))).clamp(1, self.rows.len())
    }

    /// The scratch memory that [`copy_pairs`](Self::copy_pairs) needs, for this region or a smaller one.
    pub(super) fn staged_len(&self) -> usize {
        self.columns.len().saturating_mul(self.channels.len().max(4)).max(STAGED)
    }

    /// Each group has `reads` channels.
    pub(super) fn copy_pairs<S: Simd>(
        &self,
        s: S,
        (end, reads): (&End, usize),
        source: Source<'_, S::T>,
        [pairs, staged]: [&mut [S::T]; 2],
    ) {
        let (mut channels, mut reads, at) = (self.channels.len(), reads, self.pitches());
        // Colours are staged with a fourth channel of zeros, so that whole rows can be rounded at once.
        if (channels, reads, end.layout) == (3, 3, Layout::ChannelsFirst) {
            (channels, reads) = (4, 4);
        }
        // Rounds pixels that lie `pitch` apart.
        let round = |values: &[S::T], (pixels, pitch): (usize, usize), pairs: &mut [S::T]| {
            let (lines, len, pitches) = match (reads % 2, pitch == channels) {
                (0, true) => (1, pixels * channels, (0, 0)),
                (0, false) => (pixels, channels, (pitch, at.pixel)),
                _ => (pixels * channels / reads, reads, (reads, reads.div_ceil(2))),
            };
            s.with_pairs(Neighbours { values, lines, len, pitches, pairs });
        };
        let is_plain = end.layout == Layout::ChannelsLast && source.prologue.is_none() && reads.is_multiple_of(2);
        for (image, pairs) in self.images.clone().zip(pairs.chunks_mut(at.image)) {
            if is_plain && !self.has_padding(end) {
                let (from, width) = (end.pitches, self.columns.len());
                let values = &source.values[from.at(image, self.rows.start as usize, self.columns.start as usize)..];
                if from.row == width * from.pixel {
                    round(values, (self.rows.len() * width, from.pixel), pairs);
                } else {
                    let rows = values.chunks(from.row).zip(pairs.chunks_mut(at.row));
                    rows.for_each(|(values, pairs)| round(values, (width, from.pixel), pairs));
                }
                continue;
            }
            let step = self.rows_at_once();
            for (first, pairs) in self.rows.clone().step_by(step).zip(pairs.chunks_mut(step * at.row)) {
                let rows = first..self.rows.end.min(first + step as isize);
                let part = Self { images: image..image + 1, rows, pitch: channels, ..self.clone() };
                part.copy(s, end, source, &mut staged[..part.len()]);
                round(staged, (part.rows.len() * self.columns.len(), channels), pairs);
            }
        }
    }
}
