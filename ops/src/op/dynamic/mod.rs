//! Operators whose shapes depend on values, and their kin that only count or place values.
//!
//! Until such an operator is [settled](crate::Op::settled), it infers the shapes that it has if it keeps everything.

mod counts;
mod delete;
mod masks;
mod unique;

// The exports and the `register` of the files above, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/dynamic.rs"));
