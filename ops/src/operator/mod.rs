//! What a built-in operator says about itself. Graph compilers and converters read that; programs need none of it,
//! and write their own operators with [`custom`](crate::custom).

mod handle;
mod interface;
mod ports;
mod properties;

pub use self::interface::{
    ChannelsLast, Definition, Expansion, Kernel, Op, Operator, Recipe, Rule, Slot, Slots, Specs, Step, Variant,
};
pub use self::ports::{Ports, Role};
pub use self::properties::{Items, Properties, WeightType};
pub use crate::attributes::{Attribute, Attributes};
pub use crate::call::Call;
pub use crate::gradient::Gradient;
