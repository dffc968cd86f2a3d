//! Operators that make, reshape, cut, join and index arrays.

mod assign;
mod broadcast;
mod choose;
mod concat;
mod coordinates;
mod eye;
mod full;
mod identity;
mod index;
mod measure;
mod pick;
mod places;
mod ranges;
mod ravel;
mod reshape;
mod select;
mod slice;
mod slice_axis;
mod split;
mod transpose;

pub use index::PickMode;
pub(crate) use index::{Indexing, put_back};
pub(crate) use select::Spread;

pub(crate) use places::{Beyond, Indices, InsertionOrder};

// The exports and the `register` of the files above, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/shape.rs"));
