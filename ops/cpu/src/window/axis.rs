//! Which positions a window reaches along one axis.

use mxrs_base::geometry::{Axis, Direction};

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
