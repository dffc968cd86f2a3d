//! Where the channels of an array are.

use std::ops::Range;

/// An array seen as three axes, with the channels in the middle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Channels {
    pub outer: usize,
    pub count: usize,
    pub inner: usize,
}

impl Channels {
    pub fn around(shape: &[usize], axis: usize) -> Self {
        Self::across(shape, axis..axis + 1)
    }

    /// With several adjacent axes taken together as the channels.
    pub fn across(shape: &[usize], axes: Range<usize>) -> Self {
        let [outer, count, inner] =
            [0..axes.start, axes.clone(), axes.end..shape.len()].map(|part| shape[part].iter().product());
        Self { outer, count, inner }
    }

    /// The elements in each channel.
    pub fn population(&self) -> usize {
        self.outer * self.inner
    }
}

/// Where an image's channel axis is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Layout {
    /// NCHW, as users see it.
    #[default]
    ChannelsFirst,
    /// NHWC, which compiled plans use.
    ChannelsLast,
}
