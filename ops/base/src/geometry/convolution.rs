//! A convolution's sizes.

use super::axis::Axis;
use super::channels::Layout;

/// The same for all three passes of a convolution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Geometry {
    pub batch: usize,
    pub channels: usize,
    pub filters: usize,
    pub groups: usize,
    /// For channels-first volumes. The batch then counts each depth of the output, and the channels each tap along it.
    pub depth: Option<Axis>,
    pub height: Axis,
    pub width: Axis,
    pub input_layout: Layout,
    pub output_layout: Layout,
    /// How many channels of other arrays lie between two pixels of a channels-last input, and of such an output.
    pub gaps: (usize, usize),
}

impl Geometry {
    /// A dense layer.
    pub fn dense(rows: usize, channels: usize, filters: usize) -> Self {
        let (height, width, layout) = (Axis::pointwise(rows), Axis::pointwise(1), Layout::ChannelsLast);
        Self {
            batch: 1,
            channels,
            filters,
            groups: 1,
            depth: None,
            height,
            width,
            input_layout: layout,
            output_layout: layout,
            gaps: (0, 0),
        }
    }

    /// Along one to three axes. Sizes that overflow are those of weights or outputs that cannot exist.
    pub fn channels_first(batch: usize, (channels, filters): (usize, usize), groups: usize, axes: &[Axis]) -> Self {
        let ((depth, height, width), layout) = (Axis::three(axes), Layout::ChannelsFirst);
        Self {
            batch: batch.saturating_mul(depth.map_or(1, |depth| depth.output)),
            channels: channels.saturating_mul(depth.map_or(1, |depth| depth.kernel)),
            filters,
            groups,
            depth,
            height,
            width,
            input_layout: layout,
            output_layout: layout,
            gaps: (0, 0),
        }
    }

    /// Whether each channel has one filter, which sees nothing else.
    pub fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.channels && self.groups == self.filters
    }

    /// The floating-point operations of any one pass.
    pub fn flops(&self) -> f64 {
        let pixels = self.batch * self.height.output * self.width.output;
        let depth = self.height.kernel * self.width.kernel * self.channels / self.groups;
        2.0 * pixels as f64 * self.filters as f64 * depth as f64
    }
}
