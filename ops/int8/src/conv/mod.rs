//! Convolution, as a task for each band of pixels and block of filters. A dense layer's rows are its pixels.

mod depthwise;
mod stage;
mod tile;

use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::geometry::Geometry;
use mxrs_cpu::machine::cache_bytes;
use mxrs_cpu::memory::{even_part, parallel_with_scratch};
use mxrs_engine::parallelism;
use mxrs_storage::Context;

use self::stage::Reading;
pub use self::stage::Source;
use self::tile::{Ahead, CHUNK, Product};
use crate::finish::{BLOCK, Ending, Finish, Target};
use crate::grid::{Grid, Grids};
use crate::isa::Isa;
use crate::weights::{Filter, Packed};

/// A band has a multiple of this many pixels, which tiles of any height divide.
const BAND_UNIT: usize = 12;
/// Sums start as if this were the zero level, where each row has its own.
const MIDDLE: f32 = 128.0;

/// A forward pass along two axes, to a target whose channels come last.
#[derive(Clone, Copy)]
pub struct Convolution<'a> {
    pub geometry: &'a Geometry,
    pub filter: Filter,
    pub source: Source<'a>,
    pub packed: Packed<'a>,
    pub ending: Ending<'a>,
}

/// What a thread knows of the band that it has worked on last.
#[derive(Default)]
struct Prepared {
    band: Option<usize>,
    /// Where each pixel's window starts.
    starts: Vec<usize>,
    grids: Vec<Grid>,
}

struct Bands {
    pixels: usize,
    unit: usize,
    count: usize,
}

impl Bands {
    fn get(&self, band: usize) -> Range<usize> {
        let units = even_part(self.pixels.div_ceil(self.unit), self.count, band);
        units.start * self.unit..self.pixels.min(units.end * self.unit)
    }
}

impl Convolution<'_> {
    fn bands(&self, blocks: usize) -> Bands {
        let (Geometry { batch, channels, filters, height, width, .. }, threads) = (*self.geometry, parallelism());
        let pixels = batch * height.output * width.output;
        let unit = if self.filter.is_depthwise() { width.output } else { BAND_UNIT };
        // The rows that two bands both copy must stay a small part.
        let fewest = CHUNK.max((4 * (height.extent() - 1) / height.stride).saturating_mul(width.output).min(2048));
        let most = (cache_bytes() / 4 / channels).min(1024).max(fewest);
        let units = pixels.div_ceil(unit);
        let mut count = pixels.div_ceil(most).min(units);
        // Threads that share a band each read all of it, and threads with bands of their own each read all the weights.
        let own_bands = self.filter.taps * filters / self.filter.groups * threads < 4 * pixels;
        let balanced = |tasks: usize| tasks >= 8 * threads || tasks.is_multiple_of(threads);
        while count < units && !balanced(count * if own_bands { 1 } else { blocks }) {
            count += 1;
        }
        Bands { pixels, unit, count }
    }

    fn prepare(&self, reading: &Reading, band: &Range<usize>, copy: &mut [u8], prepared: &mut Prepared) {
        reading.prepare(band, self.source, copy, &mut prepared.starts);
        if let Grids::Many(grids) = self.source.grids {
            let each = reading.pixels() / grids.len();
            prepared.grids.clear();
            let centred = |grid: Grid| Grid { zero: grid.zero - MIDDLE, ..grid };
            prepared.grids.extend(band.clone().map(|pixel| centred(grids[pixel / each])));
        }
    }

    pub(crate) fn run<S: Isa>(&self, s: S, context: Context, target: Target<'_>) -> Result<()> {
        let Self { geometry, filter, source, packed, .. } = *self;
        let (reading, (groups, width)) = (Reading::new(geometry, &filter), filter.columns());
        let (pitch, runs) = (geometry.filters + geometry.gaps.1, reading.runs::<S>(&filter));
        let (finish, in_group) = (Finish::new(self.ending, target, pitch), width.div_ceil(BLOCK));
        let (blocks, bands) = (groups * in_group, self.bands(groups * in_group));
        let Grid { scale, zero } = match source.grids {
            Grids::One(grid) => grid,
            Grids::Many(_) => Grid { scale: 1.0, zero: MIDDLE },
        };
        let zero = zero as i32 - if filter.is_depthwise() { 0 } else { S::LEVEL_BIAS };
        let weights_of = |block: usize| {
            let (group, first) = (block / in_group, block % in_group * BLOCK);
            let end = width.next_multiple_of(S::LANES).min(first + BLOCK);
            &packed.weights[filter.offset::<S>(group, first)..filter.offset::<S>(group, end)]
        };

        let copied = (0..bands.count).map(|band| reading.copied_bytes(&bands.get(band))).max().unwrap_or(0);
        // Blocks vary fastest, so a thread's next task usually finds its band already prepared.
        let compute = |prepared: &mut Prepared, copy: &mut [u8], task: usize| {
            let (band, block) = (bands.get(task / blocks), task % blocks);
            if prepared.band.replace(task / blocks) != Some(task / blocks) {
                self.prepare(&reading, &band, copy, prepared);
            }
            let (group, first) = (block / in_group, block % in_group * BLOCK);
            let own = group * width + first..group * width + width.min(first + BLOCK);
            let affine = packed.scales[own.clone()].iter().zip(&packed.bias[own.clone()]);
            let mut columns = finish.columns(own.len(), affine.map(|(own, &bias)| (own * scale, bias)));
            columns.sums[..own.len()].copy_from_slice(&packed.sums[own.clone()]);
            let levels = if reading.is_staged { &*copy } else { source.levels };
            let grids = matches!(source.grids, Grids::Many(_)).then_some(&prepared.grids[..]);
            let product = Product {
                levels: &levels[if filter.is_depthwise() { first } else { group * filter.reads() }..],
                runs: &runs,
                weights: weights_of(block),
                start: columns.sums.map(|sum| -zero * sum as i32),
                vectors: own.len().div_ceil(S::LANES),
                sink: finish.sink((band.start * pitch + own.start, band.len()), &columns, grids),
            };
            // SAFETY: no other task has these filters of this band.
            unsafe {
                if filter.is_depthwise() {
                    return depthwise::compute(s, &product, &reading, &prepared.starts);
                }
                let mut ahead = Ahead::over::<S>(weights_of((block + 1) % blocks), band.len(), product.vectors);
                product.compute(s, &prepared.starts, &mut ahead);
            }
        };
        // A depthwise block takes less time than another thread would to copy its band.
        let together = if filter.is_depthwise() && bands.count.is_multiple_of(parallelism()) { blocks } else { 1 };
        parallel_with_scratch(context, bands.count * blocks / together, [copied], |prepared, [copy], group| {
            (group * together..(group + 1) * together).for_each(|task| compute(prepared, copy, task));
        })
    }
}
