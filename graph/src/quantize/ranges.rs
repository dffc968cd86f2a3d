//! Finds the range that an array's values are best rounded to.

use mxrs_ops::{Array, Result};

/// A bin is for the floats that agree in the sign, the exponent and this many more bits, so it needs no range.
const FRACTION_BITS: u32 = 5;
const DROPPED_BITS: u32 = 23 - FRACTION_BITS;
const BINS: usize = 1 << (31 - DROPPED_BITS);
/// Those of the infinity and the NaNs.
const FINITE_BINS: usize = BINS - (1 << FRACTION_BITS);
/// A value that is cut off always errs the same way, and large ones matter most. So that counts for more than rounding.
const CLIPPING_WEIGHT: f64 = 16.0;

/// How often values of each size have been seen, the positive ones first.
pub(super) struct Histogram {
    counts: Vec<u64>,
    /// The greatest finite sizes, in the same order.
    most: [f32; 2],
}

impl Default for Histogram {
    fn default() -> Self {
        Self { counts: vec![0; 2 * BINS], most: [0.0; 2] }
    }
}

fn edge(bin: usize) -> f64 {
    f32::from_bits((bin as u32) << DROPPED_BITS).into()
}

impl Histogram {
    pub(super) fn add(&mut self, array: &Array) -> Result<()> {
        Array::read_all(&[array], |views| {
            let (mut high, mut low) = (self.most[0], -self.most[1]);
            for &value in views[0].values::<f32>()? {
                self.counts[(value.to_bits() >> DROPPED_BITS) as usize] += 1;
                if value > high && value < f32::INFINITY {
                    high = value;
                } else if value < low && value > f32::NEG_INFINITY {
                    low = value;
                }
            }
            self.most = [high, -low];
            Ok(())
        })
    }

    /// Whether no infinity and no NaN has been seen, which no level could stand for.
    pub(super) fn is_finite(&self) -> bool {
        self.counts.chunks(BINS).all(|side| side[FINITE_BINS..].iter().all(|&count| count == 0))
    }

    /// The ends that one side may have, each with the squared error of what it cuts off.
    fn ends(&self, side: usize) -> Vec<(f64, f64)> {
        let (counts, most) = (&self.counts[side * BINS..][..FINITE_BINS], self.most[side]);
        let top = (most.to_bits() >> DROPPED_BITS) as usize;
        let cut_off = |first: usize| {
            let beyond = |bin: usize| edge(bin).midpoint(edge(bin + 1).min(most.into())) - edge(first);
            (first..=top).map(|bin| counts[bin] as f64 * beyond(bin).powi(2)).sum()
        };
        let lower = (top.saturating_sub(8 << FRACTION_BITS)..=top).filter(|_| most > 0.0);
        lower.map(|bin| (edge(bin), cut_off(bin))).chain([(most.into(), 0.0)]).collect()
    }

    /// The least and the greatest level that give the smallest squared error.
    pub(super) fn best_range(&self) -> [f64; 2] {
        // Zeros are exact on any grid.
        let rounded = self.counts.iter().sum::<u64>() - self.counts[0] - self.counts[BINS];
        let (mut best, lows) = ((f64::INFINITY, [0.0; 2]), self.ends(1));
        for (high, above) in self.ends(0) {
            for &(low, below) in &lows {
                let error = CLIPPING_WEIGHT * (above + below) + rounded as f64 * ((high + low) / 255.0).powi(2) / 12.0;
                best = if error < best.0 { (error, [0.0 - low, high]) } else { best };
            }
        }
        best.1
    }
}
