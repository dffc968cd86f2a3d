//! Which taps of a convolution connect which pixels, in each direction.

use std::ops::Range;

use super::filter::Filter;
use mxrs_base::geometry::{Axis, Direction, Geometry, Layout};

/// The sizes of the images at one end of a convolution.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) height: usize,
    pub(super) width: usize,
    pub(super) channels: usize,
    pub(super) layout: Layout,
    /// If the channels come last.
    pub(super) pitches: Pitches,
}

/// The distances between neighbours in channels-last images.
#[derive(Clone, Copy)]
pub(super) struct Pitches {
    pub(super) image: usize,
    pub(super) row: usize,
    pub(super) pixel: usize,
}

impl Pitches {
    pub(super) fn new(height: usize, width: usize, pixel: usize) -> Self {
        let row = width.saturating_mul(pixel);
        Self { image: height.saturating_mul(row), row, pixel }
    }

    #[inline(always)]
    pub(super) fn at(&self, image: usize, row: usize, column: usize) -> usize {
        image * self.image + row * self.row + column * self.pixel
    }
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

/// With one window, any stride means the same. The longest gives each input a phase with only the tap that reads it,
/// where a filter as wide as its input would otherwise go backward over little but padding.
pub(super) fn with_longest_stride(axis: Axis) -> Axis {
    if axis.output == 1 {
        Axis { stride: axis.input.saturating_add(2 * axis.pad).max(axis.extent()), ..axis }
    } else {
        axis
    }
}

impl Slide {
    pub(super) fn new(axis: &Axis, direction: Direction) -> Self {
        let taps = (0..axis.kernel).map(|index| Tap { index, offset: axis.offset(index) });
        let (phases, step, count) = match direction {
            Direction::Forward => (vec![taps.collect()], axis.stride, axis.output),
            Direction::Backward => {
                let axis = with_longest_stride(*axis);
                let stride = axis.stride as isize;
                let mut phases = vec![Vec::new(); axis.stride.min(axis.input)];
                for tap in taps.rev() {
                    if let Some(phase) = phases.get_mut(tap.offset.rem_euclid(stride) as usize) {
                        phase.push(Tap { offset: -tap.offset.div_euclid(stride), ..tap });
                    }
                }
                (phases, 1, axis.input.div_ceil(axis.stride))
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

/// How the kernels go through a [`Geometry`].
pub(super) trait Traversal {
    fn filter(&self) -> Filter;

    /// The source and the target.
    fn ends(&self, direction: Direction) -> (End, End);

    /// The source, and how the target's rows and columns read it.
    ///
    /// Pixels that a strided pointwise filter skips are left out of the source, so that nothing copies them.
    fn reading(&self, direction: Direction) -> (End, [Slide; 2]);

    /// A pointwise channels-last convolution as one column of pixels, which can be cut anywhere.
    fn flattened(&self) -> Self;
}

impl Traversal for Geometry {
    fn filter(&self) -> Filter {
        Filter::of(self)
    }

    fn ends(&self, direction: Direction) -> (End, End) {
        let Self { height, width, .. } = self;
        let input = End {
            height: height.input,
            width: width.input,
            channels: self.channels,
            layout: self.input_layout,
            pitches: Pitches::new(height.input, width.input, self.channels + self.gaps.0),
        };
        let output = End {
            height: height.output,
            width: width.output,
            channels: self.filters,
            layout: self.output_layout,
            pitches: Pitches::new(height.output, width.output, self.filters + self.gaps.1),
        };
        match direction {
            Direction::Forward => (input, output),
            Direction::Backward => (output, input),
        }
    }

    fn reading(&self, direction: Direction) -> (End, [Slide; 2]) {
        let (mut source, mut axes) = (self.ends(direction).0, [self.height, self.width]);
        let skips = direction == Direction::Forward && source.layout == Layout::ChannelsLast;
        let End { height, width, pitches: Pitches { row, pixel, .. }, .. } = &mut source;
        for (axis, (len, pitch)) in axes.iter_mut().zip([(height, row), (width, pixel)]) {
            // The last band of an image may end in padding, and begin without any.
            let is_unpadded = axis.pad == 0 && (axis.output - 1) * axis.stride < axis.input;
            if skips && axis.kernel == 1 && is_unpadded && axis.output > 1 {
                (*len, *pitch, *axis) = (axis.output, *pitch * axis.stride, Axis::pointwise(axis.output));
            }
        }
        (source, axes.map(|axis| Slide::new(&axis, direction)))
    }

    fn flattened(&self) -> Self {
        let pointwise = [self.height, self.width].iter().all(|axis| *axis == Axis::pointwise(axis.input));
        if pointwise && [self.input_layout, self.output_layout] == [Layout::ChannelsLast; 2] {
            let pixels = self.batch * self.height.input * self.width.input;
            return Self { groups: self.groups, gaps: self.gaps, ..Self::dense(pixels, self.channels, self.filters) };
        }
        *self
    }
}
