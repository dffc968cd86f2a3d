//! The forward and backward-data passes, as one product for each band of pixels and panel of channels.

use mxrs_engine::parallelism;
use mxrs_storage::Context;

use super::Operands;
use super::bands::{Band, Bands, band_pixels};
use super::filter::Panel;
use super::geometry::{Direction, End, Geometry, Slide};
use super::stage::{Pitches, Region};
use crate::cpu::layout::{Layout, transpose_with};
use crate::cpu::matmul::{Finish, Product, Row, Run, Start, Upcoming, multiply};
use crate::cpu::memory::{Disjoint, parallel_with_scratch};
use crate::cpu::simd::Simd;
use crate::error::Result;

/// Bands are not cut below this to feed more threads.
const FEWEST_PIXELS: usize = 24;

pub(super) fn convolve<S: Simd>(
    s: S,
    context: Context,
    geometry: &Geometry,
    direction: Direction,
    packed: &[S::T],
    operands: Operands<'_, S::T>,
    target: &mut [S::T],
) -> Result<()> {
    let (filter, pass) = (geometry.filter(), Pass::new(geometry, direction));
    let (panels, (reads, writes)) = (filter.panel_count::<S>(direction), filter.group_size(direction));
    let bands = pass.bands(geometry.batch, panels);
    let (largest, planar) = (bands.get(0), pass.to.layout == Layout::ChannelsFirst);
    assert!(!planar || operands.finish.residual.is_none());
    let scratch = [
        if pass.staged { pass.region(&largest).len() } else { 0 },
        if planar { largest.images.len() * pass.result_pitches::<S>(&largest).image } else { 0 },
    ];
    let target = Disjoint::new(target);

    // Panels vary fastest, so a thread's next task usually finds its band already prepared.
    parallel_with_scratch(context, bands.count() * panels, scratch, |prepared: &mut Prepared, [copy, result], task| {
        let (band, panel) = (bands.get(task / panels), filter.panel::<S>(direction, task % panels));
        if prepared.band.replace(task / panels) != Some(task / panels) {
            if pass.staged {
                pass.region(&band).copy(s, &pass.from, operands.source, copy);
            }
            pass.prepare::<S>(&band, reads, prepared);
        }
        let column = panel.group * writes + panel.first;
        let mut b = &packed[panel.offset..];
        let next = (task / panels + 1 < bands.count()).then(|| pass.region(&bands.get(task / panels + 1)));
        let next =
            next.map(|next| next.upcoming(&pass.from, operands.source).part(panels, task % panels)).unwrap_or_default();
        for (phase, (rows, runs)) in prepared.phases.iter().enumerate() {
            let product = Product {
                a: &(if pass.staged { &*copy } else { operands.source })[panel.group * reads..],
                rows,
                runs,
                step: 1,
                b,
                columns: panel.columns,
                c: if planar { Disjoint::new(result) } else { target.skip(column) },
                start: operands.bias.map_or(Start::Zero, |bias| Start::Bias(&bias[column..])),
                finish: Finish { residual: operands.finish.residual.map(|all| &all[column..]), ..operands.finish },
                upcoming: [next.part(prepared.phases.len(), phase), Upcoming::default()],
            };
            // SAFETY: no other task has this band and this panel.
            unsafe { multiply(s, &product) };
            b = &b[runs.iter().map(|run| run.len).sum::<usize>() * panel.width..];
        }
        if planar {
            // SAFETY: as above.
            unsafe { pass.scatter_to_planes(s, &band, (&panel, column), result, target) };
        }
    })
}

/// The micro-kernel's rows and runs for each phase of one band.
#[derive(Default)]
struct Prepared {
    band: Option<usize>,
    phases: Vec<(Vec<Row>, Vec<Run>)>,
}

struct Pass {
    from: End,
    to: End,
    down: Slide,
    across: Slide,
    /// Whether the source is copied first, for its padding or its layout.
    staged: bool,
}

impl Pass {
    fn new(geometry: &Geometry, direction: Direction) -> Self {
        let (from, to) = geometry.ends(direction);
        let (down, across) = (Slide::new(&geometry.height, direction), Slide::new(&geometry.width, direction));
        let mut pass = Self { from, to, down, across, staged: true };
        let everything = pass.region(&Band { images: 0..1, rows: 0..pass.down.count });
        pass.staged = from.layout == Layout::ChannelsFirst || everything.has_padding(&from);
        pass
    }

    fn bands(&self, batch: usize, panels: usize) -> Bands {
        let (threads, width) = (parallelism(), self.across.count);
        let mut bands =
            Bands::new(batch, self.down.count, (band_pixels(self.from.channels) / width).max(self.down.halo()));
        // With few tasks, every thread must get the same number of them.
        let balanced = |tasks: usize| tasks >= 8 * threads || tasks.is_multiple_of(threads);
        while !balanced(bands.count() * panels)
            && let Some(finer) = bands.finer().filter(|finer| finer.get(0).lines() * width >= FEWEST_PIXELS)
        {
            bands = finer;
        }
        bands
    }

    /// What a band reads.
    fn region(&self, band: &Band) -> Region {
        let (rows, columns) = (self.down.reach(&band.rows), self.across.reach(&(0..self.across.count)));
        Region {
            images: band.images.clone(),
            rows,
            columns,
            channels: 0..self.from.channels,
            pitch: self.from.channels,
        }
    }

    /// The rows of the target that a band writes.
    fn target_rows(&self, band: &Band) -> std::ops::Range<usize> {
        band.rows.start * self.down.phases.len()..self.to.height.min(band.rows.end * self.down.phases.len())
    }

    /// The layout of a band's result in scratch memory, on its way to a channels-first target.
    fn result_pitches<S: Simd>(&self, band: &Band) -> Pitches {
        Pitches::new(self.target_rows(band).len(), self.to.width, S::PANEL)
    }

    fn prepare<S: Simd>(&self, band: &Band, reads: usize, prepared: &mut Prepared) {
        let Self { from, to, down, across, .. } = self;
        let (region, target_rows) = (self.region(band), self.target_rows(band));
        let (a, a_start) = if self.staged {
            (region.pitches(), 0)
        } else {
            let a = Pitches::new(from.height, from.width, from.channels);
            (a, a.at(band.images.start, region.rows.start as usize, region.columns.start as usize))
        };
        let (c, c_start) = if to.layout == Layout::ChannelsFirst {
            (self.result_pitches::<S>(band), 0)
        } else {
            let c = Pitches::new(to.height, to.width, to.channels);
            (c, c.at(band.images.start, target_rows.start, 0))
        };

        let phases = (down.phases.len(), across.phases.len());
        prepared.phases.resize_with(phases.0 * phases.1, Default::default);
        for (phase, (rows, runs)) in prepared.phases.iter_mut().enumerate() {
            let (top, left) = (phase / phases.1, phase % phases.1);
            let width = (to.width - left).div_ceil(phases.1);
            rows.clear();
            for image in 0..band.images.len() {
                for (j, row) in (top..target_rows.len()).step_by(phases.0).enumerate() {
                    let (a_line, c_line) = (a_start + a.at(image, j * down.step, 0), c_start + c.at(image, row, left));
                    let (a_step, c_step) = (across.step * a.pixel, phases.1 * c.pixel);
                    rows.extend((0..width).map(|i| Row { a: a_line + i * a_step, c: c_line + i * c_step }));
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
