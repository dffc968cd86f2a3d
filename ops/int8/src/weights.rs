//! Rounds weights to bytes, and packs them for the micro-kernel.
//!
//! The packed order is group, panel, step, column. A step is four neighbouring channels of one tap, in one 32-bit lane.
//! A depthwise filter's order is vector, tap, channel, with one weight in each lane.

use mxrs_base::geometry::Geometry;
use mxrs_base::{Result, ensure};
use mxrs_cpu::memory::Disjoint;
use mxrs_engine::parallel_for;

use crate::isa::Isa;

/// Two products with a level of 255 fit in 16 bits if their weights' sum is within this.
const MOST_IN_PAIR: i32 = 128;

/// The shape of a layer's weights, which users hold as filter, channel in the group, tap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Filter {
    pub channels: usize,
    pub filters: usize,
    pub groups: usize,
    pub taps: usize,
    /// Whether the weights of channels 0 and 1, 2 and 3 and so on sum to at most 128 in size.
    ///
    /// AVX2 needs that for exact sums. It takes other weights as two halves, in twice the time.
    pub is_paired: bool,
}

/// What a layer multiplies by. All but the first have one value for each filter.
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    pub weights: &'a [i32],
    /// Of each filter's weights, which tell what a source's zero level adds.
    pub sums: &'a [f32],
    pub scales: &'a [f32],
    pub bias: &'a [f32],
}

/// Rounds the weights of one filter, and returns its scale. That is a NaN if any weight is not finite.
pub fn quantize_filter(weights: &[f32], (taps, is_paired): (usize, bool), levels: &mut [i8]) -> f32 {
    let pairs = weights.chunks_exact(2 * taps).flat_map(|two| two.iter().zip(&two[taps..])).filter(|_| is_paired);
    let sizes = weights.iter().map(|&it| f64::from(it)).chain(pairs.map(|(&a, &b)| f64::from(a) + f64::from(b)));
    let scale = sizes.fold(0.0, |most: f64, it| most.max(it.abs())) / 127.0;
    levels.iter_mut().zip(weights).for_each(|(level, &weight)| *level = (f64::from(weight) / scale).round() as i8);
    if weights.iter().all(|weight| weight.is_finite()) { scale as f32 } else { f32::NAN }
}

impl Filter {
    pub fn of(geometry: &Geometry, is_paired: bool) -> Self {
        let Geometry { channels, filters, groups, height, width, .. } = *geometry;
        Self { channels, filters, groups, taps: height.kernel.saturating_mul(width.kernel), is_paired }
    }

    /// Whether no sum can pass 32 bits.
    pub fn sums_fit(&self) -> bool {
        self.depth() <= i32::MAX as usize / (255 * 128)
    }

    fn depth(&self) -> usize {
        self.reads().saturating_mul(self.taps)
    }

    pub(crate) fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.channels && self.groups == self.filters
    }

    /// The channels that one filter sees.
    pub(crate) fn reads(&self) -> usize {
        self.channels / self.groups
    }

    /// How many groups of columns there are, and the columns of each. A depthwise filter has one.
    pub(crate) fn columns(&self) -> (usize, usize) {
        if self.is_depthwise() { (1, self.filters) } else { (self.groups, self.filters / self.groups) }
    }

    /// How often the micro-kernel goes over the source.
    pub(crate) fn passes<S: Isa>(&self) -> usize {
        if S::SUMS_PAIRS && !self.is_paired && !self.is_depthwise() { 2 } else { 1 }
    }

    pub(crate) fn steps<S: Isa>(&self) -> usize {
        self.passes::<S>() * self.taps * self.reads().div_ceil(4)
    }

    /// Where the panel starts that begins with this column of a group.
    pub(crate) fn offset<S: Isa>(&self, group: usize, first: usize) -> usize {
        (group * self.columns().1.next_multiple_of(S::LANES) + first).saturating_mul(self.steps::<S>())
    }

    pub(crate) fn packed_len<S: Isa>(&self) -> usize {
        self.offset::<S>(self.columns().0, 0)
    }

    pub(crate) fn pack<S: Isa>(&self, weights: &[i8], packed: &mut [i32], sums: &mut [f32]) -> Result<()> {
        let (taps, depth, (groups, columns)) = (self.taps, self.depth(), self.columns());
        for (sum, filter) in sums.iter_mut().zip(weights.chunks(depth)) {
            *sum = filter.iter().map(|&weight| i32::from(weight)).sum::<i32>() as f32;
            let mut pairs = filter.chunks_exact(2 * taps).flat_map(|two| two.iter().zip(&two[taps..]));
            let fit = !self.is_paired || pairs.all(|(&a, &b)| (i32::from(a) + i32::from(b)).abs() <= MOST_IN_PAIR);
            ensure!(fit, "its weights are said to be paired, but two of them sum to more than {MOST_IN_PAIR}");
        }
        let panel = if self.is_depthwise() { S::LANES } else { S::LANES * S::TILE.1 };
        let (panels, quads, packed) = (columns.div_ceil(panel), self.reads().div_ceil(4), Disjoint::new(packed));
        parallel_for(groups * panels, |task| {
            let (group, first) = (task / panels, task % panels * panel);
            let own = weights[(group * columns + first) * depth..].chunks(depth).take(panel.min(columns - first));
            let width = own.len().next_multiple_of(S::LANES);
            // SAFETY: each task has its own panel.
            let packed = unsafe { packed.slice(self.offset::<S>(group, first), width * self.steps::<S>()) };
            packed.fill(0);
            for (column, filter) in own.enumerate() {
                let mut lanes = packed[column..].iter_mut().step_by(width);
                for (pass, tap) in (0..self.passes::<S>()).flat_map(|pass| (0..taps).map(move |tap| (pass, tap))) {
                    let weight = |channel: usize| match filter.get(channel * taps + tap).copied().unwrap_or(0) {
                        whole if self.passes::<S>() == 1 => whole,
                        whole if pass == 0 => whole / 2,
                        whole => whole - whole / 2,
                    };
                    for (quad, lane) in (0..quads).zip(&mut lanes) {
                        *lane = match self.is_depthwise() {
                            true => i32::from(i16::from(weight(0)).cast_unsigned()),
                            false => i32::from_ne_bytes([0, 1, 2, 3].map(|at| weight(4 * quad + at).cast_unsigned())),
                        };
                    }
                }
            }
        });
        Ok(())
    }
}
