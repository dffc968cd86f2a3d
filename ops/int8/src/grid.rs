//! What the 256 levels of a byte stand for.

use bytemuck::{Pod, Zeroable};

/// A level stands for `(level - zero) * scale`. Zero is a whole level, so padding and a ReLU's zeros are exact.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Grid {
    pub scale: f32,
    pub zero: f32,
}

impl Grid {
    /// Finer ones would make the reciprocal overflow.
    const FINEST: f64 = 1e-30;

    /// The finest that reaches from `low` to `high` and has zero, to within half a step.
    pub fn spanning(low: f64, high: f64) -> Self {
        let (low, high) = (low.min(0.0), high.max(0.0));
        let scale = ((high - low) / 255.0).max(Self::FINEST);
        Self { scale: scale as f32, zero: (-low / scale).round() as f32 }
    }

    pub fn value(self, level: u8) -> f32 {
        (f32::from(level) - self.zero) * self.scale
    }
}

/// The grids of an array.
#[derive(Clone, Copy)]
pub enum Grids<'a> {
    One(Grid),
    /// One for each of some equal parts, such as rows.
    Many(&'a [Grid]),
}
