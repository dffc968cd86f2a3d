//! The kernels of position-sensitive pooling. A bin's weights are those of its rows times those of its columns.

use mxrs_engine::parallel_chunks;

use crate::op::prelude::*;

#[derive(Clone, Copy, Debug)]
pub(super) struct SensitiveGrid {
    pub(super) scale: f64,
    /// Of the output.
    pub(super) channels: usize,
    /// The bins along each axis.
    pub(super) side: usize,
    pub(super) groups: usize,
    /// Without it, a bin covers whole pixels.
    pub(super) sampling: Option<Sampling>,
    pub(super) moves: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sampling {
    pub(super) samples: usize,
    pub(super) parts: usize,
    pub(super) reach: f64,
}

/// A row or a column that a bin reads.
#[derive(Clone, Copy)]
struct Tap<T> {
    index: usize,
    weight: T,
    /// The weight's derivative by the bin's move.
    slope: T,
}

/// Rows, then columns.
type Taps<T> = [Vec<Tap<T>>; 2];

pub(super) struct Bins<'a, T> {
    grid: SensitiveGrid,
    data: &'a [T],
    size: [usize; 2],
    regions: &'a [[T; 5]],
    moves: &'a [T],
    classes: usize,
}

impl<'a, T: Float> Bins<'a, T> {
    pub(super) fn of(grid: SensitiveGrid, call: &Call<'_, 'a>) -> Result<Self> {
        let (shape, regions) = (call.shape(0), call.input::<T>(1).as_chunks::<5>().0);
        for (index, region) in regions.iter().enumerate() {
            let (image, batch) = (region[0].as_f64().trunc(), shape[0]);
            ensure!(image < batch as f64, "region {index} is of image {image}, but there are {batch} images");
        }
        let (moves, classes) = if grid.moves { (call.input(2), call.shape(2)[1] / 2) } else { (&[][..], 1) };
        Ok(Self { grid, data: call.input(0), size: [shape[2], shape[3]], regions, moves, classes })
    }

    fn image(&self, region: usize) -> Option<usize> {
        usize::try_from(self.regions[region][0].as_i64()).ok()
    }

    /// Which of `count` even shares of each axis a bin starts in, as a place in their square.
    fn share(&self, bin: usize, count: usize) -> usize {
        let side = self.grid.side;
        bin / side * count / side * count + bin % side * count / side
    }

    /// Where a bin's move along an axis is, among those of its region.
    fn move_place(&self, class: usize, bin: usize, axis: usize) -> usize {
        let (parts, side) = (self.grid.sampling.map_or(1, |sampling| sampling.parts), self.grid.side);
        // Rounded as MXNet rounds it, since a trained bin must find its own move.
        let part = |at: usize| (T::from_i64(at as i64) / T::from_i64(side as i64) * T::from_i64(parts as i64)).as_i64();
        ((2 * class + 1 - axis) * parts + part(bin / side) as usize) * parts + part(bin % side) as usize
    }

    fn axis_taps(&self, region: usize, class: usize, bin: usize, axis: usize) -> Vec<Tap<T>> {
        let (SensitiveGrid { scale, side, sampling, .. }, len) = (self.grid, self.size[axis]);
        let (whole, half) = (|count: usize| T::from_i64(count as i64), T::from_f64(0.5));
        let (corners, at) = (&self.regions[region], whole([bin / side, bin % side][axis]));
        let edges = [corners[2 - axis].round(), corners[4 - axis].round() + T::one()];
        let [start, end] = edges.map(|edge| edge * T::from_f64(scale) - sampling.map_or(T::zero(), |_| half));
        let extent = (end - start).max(T::from_f64(0.1));
        let step = extent / whole(side);
        let Some(Sampling { samples, reach, .. }) = sampling else {
            let ends = [(at * step + start).floor(), ((at + T::one()) * step + start).ceil()];
            let [first, past] = ends.map(|edge| edge.as_i64().clamp(0, len as i64) as usize);
            let tap = |index| Tap { index, weight: whole(past - first).recip(), slope: T::zero() };
            return (first..past).map(tap).collect();
        };
        let own = &self.moves[region * (self.moves.len() / self.regions.len())..];
        let moved = own.get(self.move_place(class, bin, axis)).map_or(T::zero(), |&by| by * T::from_f64(reach));
        let first = at * step + start + moved * extent;
        let positions = (0..samples).map(|sample| first + whole(sample) * (step / whole(samples)));
        let inside = positions.filter(|&position| position >= -half && position <= whole(len) - half);
        let share = whole(inside.clone().count()).recip();
        let slope = share * T::from_f64(reach) * extent;
        let neighbours = |position: T| {
            let position = position.at_least(T::zero()).at_most(whole(len - 1));
            let [low, high] = [position.floor(), position.ceil()].map(|it| (it.as_i64() as usize).min(len - 1));
            let (beyond, slope) = (position.fract(), if low == high { T::zero() } else { slope });
            [
                Tap { index: low, weight: share * (T::one() - beyond), slope: -slope },
                Tap { index: high, weight: share * beyond, slope },
            ]
        };
        inside.flat_map(neighbours).collect()
    }

    fn taps(&self, region: usize, class: usize, bin: usize) -> Taps<T> {
        [0, 1].map(|axis| self.axis_taps(region, class, bin, axis))
    }

    /// With `along`, the derivative by the move along that axis.
    fn blend(&self, plane: &[T], [rows, columns]: &Taps<T>, along: Option<usize>) -> T {
        let factor = |tap: &Tap<T>, axis| if along == Some(axis) { tap.slope } else { tap.weight };
        rows.iter().fold(T::zero(), |sum, row| {
            let pixels = &plane[row.index * self.size[1]..];
            sum + factor(row, 0) * columns.iter().fold(T::zero(), |sum, tap| sum + factor(tap, 1) * pixels[tap.index])
        })
    }

    /// Calls `body(place in the region's output, class, plane, taps)`. A region of no image has no calls.
    fn for_outputs(&self, region: usize, mut body: impl FnMut(usize, usize, &[T], &Taps<T>)) {
        let (SensitiveGrid { channels, side, groups, .. }, Some(image)) = (self.grid, self.image(region)) else {
            return;
        };
        let (bins, per_class) = (side * side, channels / self.classes);
        for (class, bin) in (0..self.classes * bins).map(|at| (at / bins, at % bins)) {
            let (taps, group) = (self.taps(region, class, bin), self.share(bin, groups));
            for channel in class * per_class..(class + 1) * per_class {
                let plane = (image * channels + channel) * groups * groups + group;
                body(channel * bins + bin, class, &self.data[plane * self.size[0] * self.size[1]..], &taps);
            }
        }
    }

    pub(super) fn forward(&self, y: &mut [T]) {
        parallel_chunks(y, y.len() / self.regions.len(), |region, y| {
            y.fill(T::zero());
            self.for_outputs(region, |at, _, plane, taps| y[at] = self.blend(plane, taps, None));
        });
    }

    pub(super) fn move_gradient(&self, head: &[T], gradient: &mut [T]) {
        let (bins, per_region) = (self.grid.side.pow(2), head.len() / self.regions.len());
        parallel_chunks(gradient, gradient.len() / self.regions.len(), |region, gradient| {
            gradient.fill(T::zero());
            self.for_outputs(region, |at, class, plane, taps| {
                for axis in 0..2 {
                    let sum = &mut gradient[self.move_place(class, at % bins, axis)];
                    *sum = *sum + head[region * per_region + at] * self.blend(plane, taps, Some(axis));
                }
            });
        });
    }

    /// Each task owns the groups of one channel of one image.
    pub(super) fn data_gradient(&self, head: &[T], gradient: &mut [T]) {
        let (SensitiveGrid { channels, side, groups, .. }, area) = (self.grid, self.size[0] * self.size[1]);
        parallel_chunks(gradient, groups * groups * area, |task, planes| {
            planes.fill(T::zero());
            let (image, channel, bins) = (task / channels, task % channels, side * side);
            for region in (0..self.regions.len()).filter(|&region| self.image(region) == Some(image)) {
                for (bin, &head) in head[(region * channels + channel) * bins..][..bins].iter().enumerate() {
                    let [rows, columns] = self.taps(region, channel / (channels / self.classes), bin);
                    let plane = &mut planes[self.share(bin, groups) * area..];
                    for (row, column) in rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column))) {
                        let sum = &mut plane[row.index * self.size[1] + column.index];
                        *sum = *sum + head * row.weight * column.weight;
                    }
                }
            }
        });
    }
}
