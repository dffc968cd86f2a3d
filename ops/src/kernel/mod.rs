//! The operators that plans are made of: plain descriptions, with every size known and every field open to a pass.
//!
//! An operator gives one from [`Op::lower`](crate::Op::lower), and each converts into an [`Op`](crate::Op) again.

mod conv;
mod norm;
mod others;

pub use self::conv::{ChannelRange, Conv, ConvWeightGradient, Pack};
pub use self::norm::{Folding, Norm, NormGradient, Scale, ScaleConstants};
pub use self::others::{Fused, PlaceChannels, Pool, Statistic};
