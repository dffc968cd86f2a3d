//! Sums, products and extremes over any set of axes.

use mxrs_base::geometry::{Channels, dense};
use mxrs_base::number::Number;
use mxrs_engine::parallel_chunks;

use super::elementwise::CHUNK;
use super::strided::Walk;

/// Totals that are kept side by side, so that the compiler can hold them in vectors.
const LANES: usize = 16;

/// Adds `len` steps along the innermost reduced axis, from an offset on, to a run of totals.
type AddRun<'a, Total> = dyn Fn(usize, usize, &mut [Total]) + Sync + 'a;

/// An array's axes, parted into those that stay and those that are summed away.
pub struct Reduction {
    kept: Walk<1>,
    summed: Walk<1>,
    /// The elements behind each result.
    pub population: usize,
}

impl Reduction {
    pub fn new(shape: &[usize], summed: &[bool]) -> Self {
        let strides = dense(shape);
        let walk = |wanted: bool| {
            let lengths: Vec<_> =
                shape.iter().zip(summed).map(|(&len, &s)| if s == wanted { len } else { 1 }).collect();
            (Walk::new(&lengths, [&strides]), lengths.iter().product())
        };
        let (summed, population) = walk(true);
        Self { kept: walk(false).0, summed, population }
    }

    /// The same sum as a sweep by channel, if the kept axes are adjacent and few enough for that to pay.
    pub fn as_channels(&self) -> Option<Channels> {
        match self.kept.axes[..] {
            [(count @ 2..=4096, [inner])] if self.population >= 16 => {
                Some(Channels { outer: self.population / inner, count, inner })
            }
            _ => None,
        }
    }

    /// Sums in the wider type `Total`, and stores `finish` of each sum.
    pub fn sum<T: Number, Total: Number>(&self, x: &[T], y: &mut [T], finish: impl Fn(Total) -> Total + Sync) {
        self.fold((x, y), Total::default(), T::convert, Total::plus, |sum| finish(sum).convert());
    }

    /// Merges `lift` of the elements behind each result, in an order that only the shape decides, and stores `finish`
    /// of that. Merging with `neutral` changes nothing.
    pub fn fold<T: Copy + Sync, U: Send, Total: Copy + Send + Sync>(
        &self,
        (x, y): (&[T], &mut [U]),
        neutral: Total,
        lift: impl Fn(T) -> Total + Sync,
        merge: impl Fn(Total, Total) -> Total + Sync,
        finish: impl Fn(Total) -> U + Sync,
    ) {
        let ([kept_step], [summed_step]) = (self.kept.steps(), self.summed.steps());
        let add = |totals: &mut [Total], x: &[T]| {
            totals.iter_mut().zip(x).for_each(|(total, &x)| *total = merge(*total, lift(x)));
        };
        // Whichever of the two innermost axes is contiguous gets the inner loop.
        let add_run = |offset: usize, len: usize, totals: &mut [Total]| {
            if kept_step == 1 {
                return (0..len).for_each(|row| add(totals, &x[offset + row * summed_step..]));
            }
            for (index, total) in totals.iter_mut().enumerate() {
                let (blocks, rest) = x[offset + index * kept_step..][..len].as_chunks::<LANES>();
                if !blocks.is_empty() {
                    let mut lanes = [neutral; LANES];
                    blocks.iter().for_each(|block| add(&mut lanes, block));
                    *total = lanes.into_iter().fold(*total, &merge);
                }
                *total = rest.iter().fold(*total, |total, &x| merge(total, lift(x)));
            }
        };
        let store = |totals: &[Total], y: &mut [U]| y.iter_mut().zip(totals).for_each(|(y, &total)| *y = finish(total));
        self.share_out(y, neutral, &add_run, &merge, &store);
    }

    #[allow(clippy::type_complexity)]
    fn share_out<T: Send, Total: Copy + Send + Sync>(
        &self,
        y: &mut [T],
        neutral: Total,
        add_run: &AddRun<'_, Total>,
        merge: &(dyn Fn(Total, Total) -> Total + Sync),
        store: &(dyn Fn(&[Total], &mut [T]) + Sync),
    ) {
        const MOST_PARTS: usize = 64;
        let per_task = (CHUNK / self.population.max(1)).max(if self.kept.steps() == [1] { 256 } else { 1 });
        // With too few results to keep the threads busy, the elements behind each are cut into parts too.
        let work = self.population * per_task.min(y.len());
        let parts = (MOST_PARTS / y.len().div_ceil(per_task).max(1)).min(work / CHUNK).max(1);
        let part_len = self.population.div_ceil(parts);
        parallel_chunks(y, per_task, |task, y| {
            let mut totals = vec![neutral; parts * y.len()];
            parallel_chunks(&mut totals, y.len(), |part, mut rest| {
                let end = self.population.min((part + 1) * part_len);
                self.kept.for_runs(task * per_task, task * per_task + rest.len(), &mut |[kept], len| {
                    let totals = rest.split_off_mut(..len).unwrap_or_default();
                    self.summed.for_runs(part * part_len, end, &mut |[at], len| add_run(kept + at, len, totals));
                });
            });
            let (first, others) = totals.split_at_mut(y.len());
            for part in others.chunks(y.len()) {
                first.iter_mut().zip(part).for_each(|(total, &other)| *total = merge(*total, other));
            }
            store(first, y);
        });
    }
}
