//! Which positions a window reaches along one axis.

use std::ops::Range;

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    pub(crate) input: usize,
    pub(crate) output: usize,
    pub(crate) kernel: usize,
    pub(crate) stride: usize,
    pub(crate) pad: usize,
    pub(crate) dilate: usize,
}

impl Axis {
    /// A window of one element.
    pub(crate) const fn pointwise(len: usize) -> Self {
        Self { input: len, output: len, kernel: 1, stride: 1, pad: 0, dilate: 1 }
    }

    /// The depth, the height and the width, from one to three axes.
    pub(crate) fn three(axes: &[Self]) -> (Option<Self>, Self, Self) {
        let from_end = |index: usize| axes.iter().rev().nth(index).copied();
        let [width, height] = [0, 1].map(|index| from_end(index).unwrap_or(Self::pointwise(1)));
        (from_end(2), height, width)
    }

    /// From a window's first tap to past its last.
    pub(crate) fn extent(&self) -> usize {
        (self.kernel - 1) * self.dilate + 1
    }

    /// The lengths of the source and of the target.
    pub(crate) fn ends(&self, direction: Direction) -> (usize, usize) {
        if direction == Direction::Forward { (self.input, self.output) } else { (self.output, self.input) }
    }

    /// Where a tap of the first window falls, which is negative in the padding.
    pub(crate) fn offset(&self, tap: usize) -> isize {
        (tap * self.dilate) as isize - self.pad as isize
    }

    /// The axis for only some of the outputs, and the inputs that those read. `None` if they read only padding.
    pub(crate) fn part(&self, outputs: &Range<usize>) -> Option<(Self, Range<usize>)> {
        let first = outputs.start * self.stride;
        let end = (outputs.end - 1) * self.stride + self.extent();
        let inputs = first.saturating_sub(self.pad)..self.input.min(end.saturating_sub(self.pad));
        let part = Self { input: inputs.len(), output: outputs.len(), pad: self.pad.saturating_sub(first), ..*self };
        (!inputs.is_empty()).then_some((part, inputs))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    /// From the input to the output.
    Forward,
    /// From the output's gradient to the input's.
    Backward,
}

/// One tap of a window, and the position in the source that it reads.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub(crate) tap: usize,
    pub(crate) at: usize,
}

/// For each position along an axis of the target, the taps that reach the source without falling in the padding.
pub(crate) struct Reach {
    links: Vec<Link>,
    /// Where each position's links start, and where the last ones end.
    starts: Vec<usize>,
}

impl Reach {
    pub(crate) fn new(axis: &Axis, direction: Direction) -> Self {
        let len = axis.ends(direction).1;
        let (mut links, mut starts) = (Vec::with_capacity(len * axis.kernel.min(3)), Vec::with_capacity(len + 1));
        for position in 0..len {
            starts.push(links.len());
            if direction == Direction::Forward {
                let origin = position * axis.stride;
                let first = axis.pad.saturating_sub(origin).div_ceil(axis.dilate);
                let link = |tap| Link { tap, at: origin + tap * axis.dilate - axis.pad };
                links.extend((first..axis.kernel).map(link).take_while(|link| link.at < axis.input));
            } else {
                let (padded, extent) = (position + axis.pad, (axis.kernel - 1) * axis.dilate);
                let outputs =
                    padded.saturating_sub(extent).div_ceil(axis.stride)..axis.output.min(padded / axis.stride + 1);
                let on_tap =
                    outputs.map(|at| (at, padded - at * axis.stride)).filter(|(_, gap)| gap % axis.dilate == 0);
                links.extend(on_tap.map(|(at, gap)| Link { tap: gap / axis.dilate, at }));
            }
        }
        starts.push(links.len());
        Self { links, starts }
    }

    #[inline(always)]
    pub(crate) fn of(&self, position: usize) -> &[Link] {
        &self.links[self.starts[position]..self.starts[position + 1]]
    }
}
