//! A window that slides along one axis.

use std::ops::Range;

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub pad: usize,
    pub dilate: usize,
}

impl Axis {
    /// A window of one element.
    pub const fn pointwise(len: usize) -> Self {
        Self { input: len, output: len, kernel: 1, stride: 1, pad: 0, dilate: 1 }
    }

    /// The depth, the height and the width, from one to three axes.
    pub fn three(axes: &[Self]) -> (Option<Self>, Self, Self) {
        let from_end = |index: usize| axes.iter().rev().nth(index).copied();
        let [width, height] = [0, 1].map(|index| from_end(index).unwrap_or(Self::pointwise(1)));
        (from_end(2), height, width)
    }

    /// From a window's first tap to past its last.
    pub fn extent(&self) -> usize {
        (self.kernel - 1) * self.dilate + 1
    }

    /// The lengths of the source and of the target.
    pub fn ends(&self, direction: Direction) -> (usize, usize) {
        if direction == Direction::Forward { (self.input, self.output) } else { (self.output, self.input) }
    }

    /// Where a tap of the first window falls, which is negative in the padding.
    pub fn offset(&self, tap: usize) -> isize {
        (tap * self.dilate) as isize - self.pad as isize
    }

    /// The axis for only some of the outputs, and the inputs that those read. `None` if they read only padding.
    pub fn part(&self, outputs: &Range<usize>) -> Option<(Self, Range<usize>)> {
        let first = outputs.start * self.stride;
        let end = (outputs.end - 1) * self.stride + self.extent();
        let inputs = first.saturating_sub(self.pad)..self.input.min(end.saturating_sub(self.pad));
        let part = Self { input: inputs.len(), output: outputs.len(), pad: self.pad.saturating_sub(first), ..*self };
        (!inputs.is_empty()).then_some((part, inputs))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// From the input to the output.
    Forward,
    /// From the output's gradient to the input's.
    Backward,
}
