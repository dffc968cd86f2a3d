//! Operators that make, reshape, cut, join and index arrays.

mod index;
mod lowered;
mod select;

pub use index::PickMode;
pub(crate) use index::{Indexing, put_back};
pub(crate) use lowered::lowered;
pub(crate) use select::Spread;

super::declare::family! {
    assign,
    broadcast,
    choose,
    concat,
    coordinates,
    eye,
    full,
    identity,
    measure,
    pick,
    ranges,
    ravel,
    reshape,
    slice,
    slice_axis,
    split,
    transpose,
}
