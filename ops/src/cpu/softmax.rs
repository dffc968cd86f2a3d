//! Softmax along any axis.

use mxrs_engine::parallel_chunks;

use super::channels::Channels;
use super::elementwise::CHUNK;
use super::number::Float;

/// `softmax(x / temperature)` over the channels, or its logarithm.
pub(crate) fn softmax<T: Float>(channels: Channels, temperature: T, log: bool, x: &[T], y: &mut [T]) {
    let Channels { count, inner, .. } = channels;
    let per_task = (CHUNK / 4 / (count * inner)).max(1) * count * inner;
    parallel_chunks(y, per_task, |task, y| {
        // A slab's rows are read whole, so the walk is contiguous whichever axis it is.
        let (mut highest, mut totals) = (vec![T::zero(); inner], vec![0.0; inner]);
        for (x, y) in x[task * per_task..].chunks(count * inner).zip(y.chunks_mut(count * inner)) {
            highest.fill(T::neg_infinity());
            totals.fill(0.0);
            for row in x.chunks(inner) {
                highest.iter_mut().zip(row).for_each(|(highest, &x)| {
                    *highest = if temperature > T::zero() { highest.at_least(x) } else { highest.at_least(-x) };
                });
            }
            for (x, y) in x.chunks(inner).zip(y.chunks_mut(inner)) {
                for (((y, &x), &highest), total) in y.iter_mut().zip(x).zip(&highest).zip(&mut totals) {
                    let shifted = (x * temperature.signum() - highest) / temperature.abs();
                    let power = shifted.exp();
                    *total += power.as_f64();
                    *y = if log { shifted } else { power };
                }
            }
            totals.iter_mut().for_each(|total| *total = if log { total.ln() } else { total.recip() });
            for row in y.chunks_mut(inner) {
                for (y, &total) in row.iter_mut().zip(&totals) {
                    *y = if log { *y - T::from_f64(total) } else { *y * T::from_f64(total) };
                }
            }
        }
    });
}
