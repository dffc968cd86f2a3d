//! Sums over any set of axes.

use mxrs_engine::parallel_chunks;

use super::channels::Channels;
use super::elementwise::CHUNK;
use super::number::Number;
use super::strided::{Walk, dense};

/// An array's axes, parted into those that stay and those that are summed away.
pub(crate) struct Reduction {
    kept: Walk<1>,
    summed: Walk<1>,
    /// The elements behind each result.
    pub(crate) population: usize,
}

impl Reduction {
    pub(crate) fn new(shape: &[usize], summed: &[bool]) -> Self {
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
    pub(crate) fn as_channels(&self) -> Option<Channels> {
        match self.kept.axes[..] {
            [(count @ 2..=4096, [inner])] if self.population >= 16 => {
                Some(Channels { outer: self.population / inner, count, inner })
            }
            _ => None,
        }
    }

    /// Sums in the wider type `Total`, and stores `finish` of each sum.
    pub(crate) fn sum<T: Number, Total: Number>(&self, x: &[T], y: &mut [T], finish: impl Fn(Total) -> Total + Sync) {
        let per_task = (CHUNK / self.population.max(1)).max(if self.kept.steps() == [1] { 256 } else { 1 });
        let ([kept_step], [summed_step]) = (self.kept.steps(), self.summed.steps());
        parallel_chunks(y, per_task, |task, y| {
            let mut totals = vec![Total::default(); y.len()];
            let mut rest = &mut totals[..];
            self.kept.for_runs(task * per_task, task * per_task + y.len(), &mut |[kept], len| {
                let totals = rest.split_off_mut(..len).unwrap_or_default();
                self.summed.for_runs(0, self.population, &mut |[summed], len| {
                    let x = &x[kept + summed..];
                    // Whichever of the two innermost axes is contiguous gets the inner loop.
                    if kept_step == 1 {
                        for row in 0..len {
                            let row = &x[row * summed_step..];
                            totals.iter_mut().zip(row).for_each(|(total, x)| *total = total.plus(x.convert()));
                        }
                    } else {
                        for (index, total) in totals.iter_mut().enumerate() {
                            *total = x[index * kept_step..][..len].iter().fold(*total, |sum, x| sum.plus(x.convert()));
                        }
                    }
                });
            });
            y.iter_mut().zip(totals).for_each(|(y, total)| *y = finish(total).convert());
        });
    }
}
