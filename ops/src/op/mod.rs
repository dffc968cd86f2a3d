//! The operators, with MXNet's attributes and defaults. Each converts into an [`Op`](crate::Op).

mod algebra;
mod checks;
mod contrib;
mod declare;
mod definition;
mod detection;
mod dynamic;
mod image;
mod kernel;
mod layer;
mod linalg;
mod math;
mod numpy;
mod optimizer;
mod prelude;
mod random;
mod range_check;
mod recalled;
mod recipe;
mod rows;
mod sequence;
mod shape;
mod sparse;
mod standard;

pub use contrib::*;
pub use detection::*;
pub use dynamic::*;
pub use image::*;
pub use layer::*;
pub use linalg::*;
pub use math::*;
pub use numpy::{Composite, NumpyFunction};
pub use optimizer::*;
pub use random::*;
pub use range_check::RangeCheck;
pub(crate) use rows::named_rows;
pub use rows::{SpreadRows, WriteRows};
pub use sequence::*;
pub use shape::*;
pub use sparse::{CastStorage, Retain, SquareSum};

use mxrs_engine::fork::Lazy;

pub use crate::attributes::{Absent, Field, Kind};
pub use crate::registry::Schema;
use crate::registry::{Family, Registry};

pub(crate) static BUILT_IN: Lazy<Registry> = Lazy::new(|| Registry::of(FAMILIES));

/// Every built-in operator, family by family.
pub fn schemas() -> impl Iterator<Item = Schema> {
    BUILT_IN.schemas()
}

/// Each family lists its operators' names.
const FAMILIES: &[Family] = &[
    ("layer", layer::register),
    ("math", math::register),
    ("random", random::register),
    ("sequence", sequence::register),
    ("detection", detection::register),
    ("shape", shape::register),
    ("contrib", contrib::register),
    ("linalg", linalg::register),
    ("dynamic", dynamic::register),
    ("image", image::register),
    ("numpy", numpy::register),
    ("sparse", sparse::register),
];
