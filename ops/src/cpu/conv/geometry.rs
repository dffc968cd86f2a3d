//! A convolution's sizes, and which taps connect which pixels in each direction.

use std::ops::Range;

use super::filter::Filter;
use crate::cpu::layout::Layout;
use crate::cpu::window::Axis;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Geometry {
    pub(crate) batch: usize,
    pub(crate) channels: usize,
    pub(crate) filters: usize,
    pub(crate) groups: usize,
    pub(crate) height: Axis,
    pub(crate) width: Axis,
    pub(crate) input_layout: Layout,
    pub(crate) output_layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    /// From the input to the output.
    Forward,
    /// From the output's gradient to the input's.
    Backward,
}

/// The sizes of the images at one end of a convolution.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) height: usize,
    pub(super) width: usize,
    pub(super) channels: usize,
    pub(super) layout: Layout,
}

/// How the target's positions along one axis read the source.
///
/// Position `j * phases.len() + p` reads the source at `j * step + offset` for each tap of phase `p`. Going forward
/// there is one phase. Going backward there is one for each remainder of the stride, so no zeros are multiplied.
pub(super) struct Slide {
    pub(super) phases: Vec<Vec<Tap>>,
    pub(super) step: usize,
    /// How many values `j` takes.
    pub(super) count: usize,
    /// The lowest and the highest offset.
    span: (isize, isize),
}

#[derive(Clone, Copy)]
pub(super) struct Tap {
    pub(super) index: usize,
    pub(super) offset: isize,
}

impl Slide {
    pub(super) fn new(axis: &Axis, direction: Direction) -> Self {
        let taps = (0..axis.kernel).map(|index| Tap { index, offset: axis.offset(index) });
        let (phases, step, count) = match direction {
            Direction::Forward => (vec![taps.collect()], axis.stride, axis.output),
            Direction::Backward => {
                let stride = axis.stride as isize;
                let phase = |phase: isize| {
                    let own = taps.clone().rev().filter(|tap| (phase - tap.offset) % stride == 0);
                    own.map(|tap| Tap { offset: (phase - tap.offset) / stride, ..tap }).collect::<Vec<_>>()
                };
                let phases = axis.stride.min(axis.input) as isize;
                ((0..phases).map(phase).collect(), 1, axis.input.div_ceil(axis.stride))
            }
        };
        let offsets = || phases.iter().flatten().map(|tap| tap.offset);
        let span = (offsets().min().unwrap_or(0), offsets().max().unwrap_or(0));
        Self { phases, step, count, span }
    }

    /// The source positions that these values of `j` read, padding included.
    pub(super) fn reach(&self, j: &Range<usize>) -> Range<isize> {
        (j.start * self.step) as isize + self.span.0..((j.end - 1) * self.step) as isize + self.span.1 + 1
    }

    /// How far a tap is from the start of the reach.
    pub(super) fn distance(&self, tap: Tap) -> usize {
        (tap.offset - self.span.0) as usize
    }

    /// How many values of `j` it takes to move past what one of them reads.
    pub(super) fn halo(&self) -> usize {
        (self.span.1 - self.span.0) as usize / self.step
    }
}

impl Geometry {
    /// A dense layer.
    pub(crate) fn dense(rows: usize, channels: usize, filters: usize) -> Self {
        let (height, width, layout) = (Axis::pointwise(rows), Axis::pointwise(1), Layout::ChannelsLast);
        Self { batch: 1, channels, filters, groups: 1, height, width, input_layout: layout, output_layout: layout }
    }

    pub(crate) fn filter(&self) -> Filter {
        let kernel = (self.height.kernel, self.width.kernel);
        Filter { channels: self.channels, filters: self.filters, groups: self.groups, kernel }
    }

    /// The floating-point operations of any one pass.
    pub(crate) fn flops(&self) -> f64 {
        let pixels = self.batch * self.height.output * self.width.output;
        2.0 * pixels as f64 * self.filters as f64 * self.filter().depth() as f64
    }

    /// The source and the target.
    pub(super) fn ends(&self, direction: Direction) -> (End, End) {
        let Self { height, width, .. } = self;
        let input =
            End { height: height.input, width: width.input, channels: self.channels, layout: self.input_layout };
        let output =
            End { height: height.output, width: width.output, channels: self.filters, layout: self.output_layout };
        match direction {
            Direction::Forward => (input, output),
            Direction::Backward => (output, input),
        }
    }

    /// The filter's taps in the order in which the phases use them.
    pub(super) fn tap_order(&self, direction: Direction) -> Vec<usize> {
        let (rows, columns) = (Slide::new(&self.height, direction), Slide::new(&self.width, direction));
        let mut order = Vec::new();
        for (down, across) in
            rows.phases.iter().flat_map(|down| columns.phases.iter().map(move |across| (down, across)))
        {
            order
                .extend(down.iter().flat_map(|row| across.iter().map(|tap| row.index * self.width.kernel + tap.index)));
        }
        order
    }

    /// A pointwise channels-last convolution as one column of pixels, which can be cut anywhere.
    pub(super) fn flattened(&self) -> Self {
        let pointwise = [self.height, self.width].iter().all(|axis| *axis == Axis::pointwise(axis.input));
        if pointwise && [self.input_layout, self.output_layout] == [Layout::ChannelsLast; 2] {
            let pixels = self.batch * self.height.input * self.width.input;
            return Self { groups: self.groups, ..Self::dense(pixels, self.channels, self.filters) };
        }
        *self
    }
}
