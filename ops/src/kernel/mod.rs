//! The operators that plans are made of: plain descriptions, with every size known and every field open to a pass.
//!
//! An operator gives one from [`Op::lower`](crate::Op::lower), and each converts into an [`Op`](crate::Op) again.

mod conv;
mod int8;
mod norm;
mod others;

pub use self::conv::{ChannelRange, Conv, ConvWeightGradient, Pack};
pub use self::int8::{Convert, Grid, Int8, Int8Filter, PackInt8, QuantizeParts, Round, RoundedWeights};
pub use self::norm::{Folding, Norm, NormGradient, Scale, ScaleConstants};
pub use self::others::{
    Attend, Fused, PackRecurrence, PlaceChannels, Pool, PoolLevels, Recurrence, Select, Silu, Statistic,
};
