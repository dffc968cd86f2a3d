//! Pooling layers for images.

use mxrs_autograd::op::{PoolConvention, PoolType, Pooling};
use mxrs_autograd::{NDArray, Result};

use super::basic::stateless;
use super::pair::{Pair, sizes};
use crate::block::Block;
use crate::children;

macro_rules! windowed {
    ($(#[$doc:meta])* $name:ident, $kind:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name(Pooling);

        impl $name {
            /// Windows of this size that do not overlap.
            pub fn new(pool_size: impl Into<Pair>) -> Self {
                let size = sizes(pool_size);
                Self(Pooling::new().pool_type(PoolType::$kind).kernel(size.clone()).stride(size))
            }

            /// The distance between windows.
            pub fn strides(self, strides: impl Into<Pair>) -> Self {
                Self(self.0.stride(sizes(strides)))
            }

            /// The padding on each side.
            pub fn padding(self, padding: impl Into<Pair>) -> Self {
                Self(self.0.pad(sizes(padding)))
            }

            /// Rounds the output's size up, and not down.
            pub fn ceil_mode(self, ceil_mode: bool) -> Self {
                Self(self.0.pooling_convention(if ceil_mode { PoolConvention::Full } else { PoolConvention::Valid }))
            }
        }

        stateless!($name: |layer, x| x.apply(layer.0.clone(), &[]););
    };
}

macro_rules! global {
    ($(#[$doc:meta])* $name:ident, $kind:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        #[non_exhaustive]
        pub struct $name;

        impl $name {
            /// The layer.
            pub fn new() -> Self {
                Self
            }
        }

        stateless!($name: |_, x| x.apply(Pooling::new().pool_type(PoolType::$kind).kernel(vec![1, 1]).global_pool(true), &[]););
    };
}

windowed! {
    /// The maximum of each window.
    MaxPool2D, Max
}

windowed! {
    /// The mean of each window.
    AvgPool2D, Avg
}

global! {
    /// The maximum of each channel.
    GlobalMaxPool2D, Max
}

global! {
    /// The mean of each channel.
    GlobalAvgPool2D, Avg
}

impl AvgPool2D {
    /// Whether the padding counts towards a window's size. The default is that it does.
    pub fn count_include_pad(self, count_include_pad: bool) -> Self {
        Self(self.0.count_include_pad(count_include_pad))
    }
}
