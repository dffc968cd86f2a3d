//! The forward and backward-data passes, as one product for each band of pixels and panel of channels.

use mxrs_base::Result;
use mxrs_base::geometry::{Direction, Geometry, Layout};
use mxrs_engine::parallelism;
use mxrs_storage::Context;

use super::bands::{Band, Bands, band_pixels};
use super::filter::Panel;
use super::geometry::{End, Pitches, Slide, Traversal};
use super::stage::Region;
use super::{Method, Operands, Weights};
use crate::layout::transpose_with;
use crate::machine::cache_bytes;
use crate::matmul::{
    BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, Upcoming, apply_gating, multiply, multiply_pairs,
};
use crate::memory::{Disjoint, parallel_with_scratch, shares_by_pixels};
use crate::simd::Simd;

/// Bands are not cut below this to balance the threads.
const FEWEST_PIXELS: usize = 24;
/// Nor below this to feed threads that would have nothing to do.
const TILE_PIXELS: usize = 6;

/// Whether a pointwise filter's panels are best packed one by one, each by the task that multiplies by it.
///
/// With one band, each is needed once. It then never leaves that core's cache, and the next is fetched meanwhile.
pub(super) fn packs_in_passing<S: Simd>(geometry: &Geometry, (direction, method): (Direction, Method)) -> bool {
    let filter = geometry.filter();
    let is_plain = (direction, method) == (Direction::Forward, Method::Direct) && filter.taps() == 1;
    is_plain && !filter.is_depthwise() && {
        let (reads, writes) = filter.group_size(direction);
        let pass = Pass::new(geometry, direction, reads, false);
        pass.bands(geometry.batch, filter.panel_count::<S>(direction), writes).count() == 1
    }
}

/// Plain weights need a pass that [`packs_in_passing`].
pub(super) fn convolve<S: Simd>(
    s: S,
    context: Context,
    geometry: &Geometry,
    (direction, method): (Direction, Method),
    operands: Operands<'_, S::T>,
    target: &mut [S::T],
) -> Result<()> {
    let (filter, is_paired) = (method.packed_filter(&geometry.filter()), method.is_paired::<S>());
    let (panels, (channels, writes)) = (filter.panel_count::<S>(direction), filter.group_size(direction));
    let reads = filter.steps(direction);
    let pass = Pass::new(geometry, direction, reads, is_paired || operands.source.prologue.is_some());
    let bands = pass.bands(geometry.batch, panels, filter.taps() * writes);
    let (largest, planar) = (bands.get(0), pass.to.layout == Layout::ChannelsFirst);
    assert!(!planar || operands.epilogue.residual.is_none());
    let scratch = [
        if pass.staged { pass.region(&largest).len() } else { 0 },
        if planar { largest.images.len() * pass.result_pitches::<S>(&largest).image } else { 0 },
        if is_paired { pass.region(&largest).staged_len() } else { 0 },
        if matches!(operands.weights, Weights::Plain(_)) { reads * filter.panel::<S>(direction, 0).width } else { 0 },
    ];
    let target = Disjoint::new(target);

    // Panels vary fastest, so a thread's next task usually finds its band already prepared.
    parallel_with_scratch(
        context,
        bands.count() * panels,
        scratch,
        |prepared: &mut Prepared, [copy, result, wide, own_panel], task| {
            let (index, panel) = (task / panels, filter.panel::<S>(direction, task % panels));
            if prepared.index.replace(index) != Some(index) {
                let band = bands.get(index);
                if is_paired {
                    pass.region(&band).copy_pairs(s, (&pass.from, channels), operands.source, [copy, wide]);
                } else if pass.staged {
                    pass.region(&band).copy(s, &pass.from, operands.source, copy);
                }
                pass.prepare::<S>(&band, reads, prepared);
                let next = (index + 1 < bands.count()).then(|| pass.upcoming(&bands.get(index + 1), &operands, target));
                (prepared.starts, prepared.next) = (pass.starts(&band), next.unwrap_or_default());
            }
            let column = panel.group * writes + panel.first;
            let ((a, c), mut next) = (prepared.starts, prepared.next.map(|next| next.part(panels, task % panels)));
            let mut b = match operands.weights {
                Weights::Packed(packed) => &packed[panel.offset..],
                Weights::Plain(weights) => {
                    filter.pack_panel(s, &panel, weights, own_panel);
                    let own = filter.weights_of(&panel);
                    next[0] = Upcoming::of(weights.as_ptr(), weights.len(), own.end..own.end + own.len());
                    &own_panel[..reads * panel.width]
                }
            };
            for (phase, (rows, runs)) in prepared.phases.iter().enumerate() {
                let product = Product {
                    a: &(if pass.staged { &*copy } else { operands.source.values })[a + panel.group * reads..],
                    rows,
                    runs,
                    step: 1,
                    b,
                    b_is_cached: matches!(operands.weights, Weights::Plain(_)),
                    columns: panel.columns,
                    c: if planar { Disjoint::new(result) } else { target.skip(c + column) },
                    start: operands.bias.map_or(Start::Zero, |bias| Start::Bias(&bias[column..])),
                    epilogue: BoundEpilogue {
                        residual: operands.epilogue.residual.map(|all| &all[c + column..]),
                        ..operands.epilogue
                    },
                    upcoming: next.map(|next| next.part(prepared.phases.len(), phase)),
                    repeat: Repeat::ONCE,
                };
                // SAFETY: no other task has this band and this panel.
                unsafe {
                    if is_paired {
                        multiply_pairs(s, &product)
                    } else {
                        multiply(s, &product)
                    }
                    apply_gating(s, &product);
                }
                b = &b[runs.iter().map(|run| run.len).sum::<usize>() * panel.width..];
            }
            if planar {
                // SAFETY: as above.
                unsafe { pass.scatter_to_planes(s, &bands.get(index), (&panel, column), result, target) };
            }
        },
    )
}

/// What the tasks of one band share.
#[derive(Default)]
struct Prepared {
    index: Option<usize>,
    starts: (usize, usize),
    /// What the band after it needs.
    next: [Upcoming; 2],
    /// The images, rows and target rows that the phases are for. Most bands have the same.
    size: [usize; 3],
    /// The micro-kernel's rows and runs for each phase.
    phases: Vec<(Rows, Vec<Run>)>,
}

struct Pass {
    from: End,
    to: End,
    down: Slide,
    across: Slide,
    /// Whether the source is copied first, for its padding, its layout, a prologue or its rounding.
    staged: bool,
    /// The elements of a pixel in that copy.
    pitch: usize,
}

impl Pass {
    /// Each group `reads` so many elements of a pixel. `changed` says that those are not the source's own values.
    fn new(geometry: &Geometry, direction: Direction, reads: usize, changed: bool) -> Self {
        let ((from, [down, across]), to) = (geometry.reading(direction), geometry.ends(direction).1);
        let mut pass = Self { from, to, down, across, staged: true, pitch: geometry.groups * reads };
        let everything = pass.region(&Band { images: 0..1, rows: 0..pass.down.count });
        pass.staged = changed || from.layout == Layout::ChannelsFirst || everything.has_padding(&from);
        pass
    }

    /// A panel is one of `panels`, and each source channel has `weights` weights.
    fn bands(&self, batch: usize, panels: usize, weights: usize) -> Bands {
        let (threads, width) = (parallelism(), self.across.count);
        let mut bands =
            Bands::new(batch, self.down.count, (band_pixels(self.from.channels) / width).max(self.down.halo()));
        // With few tasks, every thread must get the same number of them.
        let balanced = |tasks: usize| tasks >= 8 * threads || tasks.is_multiple_of(threads);
        let own_bands = shares_by_pixels(weights, batch * self.down.count * width);
        let fewest_pixels = |bands: &Bands| if bands.count() * panels < threads { TILE_PIXELS } else { FEWEST_PIXELS };
        while !balanced(bands.count() * if own_bands { 1 } else { panels })
            && let Some(finer) = bands.finer().filter(|finer| finer.get(0).lines() * width >= fewest_pixels(&bands))
        {
            bands = finer;
        }
        bands
    }

    /// What a band reads.
    fn region(&self, band: &Band) -> Region {
        let (rows, columns) = (self.down.reach(&band.rows), self.across.reach(&(0..self.across.count)));
        Region { images: band.images.clone(), rows, columns, channels: 0..self.from.channels, pitch: self.pitch }
    }

    /// The rows of the target that a band writes.
    fn target_rows(&self, band: &Band) -> std::ops::Range<usize> {
        band.rows.start * self.down.phases.len()..self.to.height.min(band.rows.end * self.down.phases.len())
    }

    /// The layout of a band's result in scratch memory, on its way to a channels-first target.
    fn result_pitches<S: Simd>(&self, band: &Band) -> Pitches {
        Pitches::new(self.target_rows(band).len(), self.to.width, S::PANEL)
    }

    /// The memory that a band reads, and what it writes or adds if that leaves the cache room.
    fn upcoming<T>(&self, band: &Band, operands: &Operands<'_, T>, target: Disjoint<'_, T>) -> [Upcoming; 2] {
        let (rows, at) = (self.target_rows(band), self.to.pitches);
        let written = at.at(band.images.start, rows.start, 0)..at.at(band.images.end - 1, rows.end, 0);
        let dense = self.to.layout == Layout::ChannelsLast && at.pixel == self.to.channels;
        let array = operands.epilogue.residual.map_or(target.as_ptr().cast_const(), <[_]>::as_ptr);
        let len = if dense && written.len() * size_of::<T>() <= cache_bytes() / 4 { target.len() } else { 0 };
        [self.region(band).upcoming(&self.from, operands.source.values), Upcoming::of(array, len, written)]
    }

    /// Where a band starts in what the micro-kernel reads, and in what it writes.
    fn starts(&self, band: &Band) -> (usize, usize) {
        let (region, [from, to]) = (self.region(band), [self.from, self.to].map(|end| end.pitches));
        let a = if self.staged {
            0
        } else {
            from.at(band.images.start, region.rows.start as usize, region.columns.start as usize)
        };
        (a, to.at(band.images.start, self.target_rows(band).start, 0))
    }

    fn prepare<S: Simd>(&self, band: &Band, reads: usize, prepared: &mut Prepared) {
        let (Self { from, to, down, across, .. }, target_rows) = (self, self.target_rows(band));
        let size = [band.images.len(), band.rows.len(), target_rows.len()];
        if std::mem::replace(&mut prepared.size, size) == size {
            return;
        }
        let a = if self.staged { self.region(band).pitches() } else { from.pitches };
        let planar = to.layout == Layout::ChannelsFirst;
        let c = if planar { self.result_pitches::<S>(band) } else { to.pitches };

        let phases = (down.phases.len(), across.phases.len());
        prepared.phases.resize_with(phases.0 * phases.1, Default::default);
        for (phase, (rows, runs)) in prepared.phases.iter_mut().enumerate() {
            let (top, left) = (phase / phases.1, phase % phases.1);
            let step = Row { a: across.step * a.pixel, c: phases.1 * c.pixel };
            let width = (to.width - left).div_ceil(phases.1);
            let height = target_rows.len().saturating_sub(top).div_ceil(phases.0);
            rows.reset(band.images.len() * height * width);
            for image in 0..band.images.len() {
                let first =
                    |j: usize| Row { a: a.at(image, j * down.step, 0), c: c.at(image, top + j * phases.0, left) };
                if width == 1 {
                    rows.push_line(first(0), Row { a: down.step * a.row, c: phases.0 * c.row }, height);
                } else {
                    (0..height).for_each(|j| rows.push_line(first(j), step, width));
                }
            }
            runs.clear();
            for &row in &down.phases[top] {
                for &column in &across.phases[left] {
                    Run { a: a.at(0, down.distance(row), across.distance(column)), len: reads }.append_to(runs, 1);
                }
            }
        }
    }

    /// # Safety
    /// No other thread may use this band's rows of the panel's planes, which start at plane `column`.
    unsafe fn scatter_to_planes<S: Simd>(
        &self,
        s: S,
        band: &Band,
        (panel, column): (&Panel, usize),
        result: &[S::T],
        target: Disjoint<'_, S::T>,
    ) {
        let (rows, plane) = (self.target_rows(band), self.to.height * self.to.width);
        for (image, result) in band.images.clone().zip(result.chunks(self.result_pitches::<S>(band).image)) {
            let target = target.skip((image * self.to.channels + column) * plane + rows.start * self.to.width);
            s.vectorize(
                #[inline(always)]
                || {
                    transpose_with(
                        s,
                        (rows.len() * self.to.width, panel.columns),
                        #[inline(always)]
                        |pixel, channel, _| s.load(&result[pixel * S::PANEL + channel..][..S::LANES]),
                        #[inline(always)]
                        |channel, pixel, count, vector| {
                            // SAFETY: the caller's promise.
                            s.store(vector, unsafe { target.slice(channel * plane + pixel, count) })
                        },
                    )
                },
            );
        }
    }
}
