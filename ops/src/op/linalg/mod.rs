//! Linear algebra on each matrix of a stack. The matrices are the last two axes.

mod decompositions;
mod dense;
mod diagonals;
mod factors;
mod packed;
mod products;
mod square;
mod triangular;

// The exports and the `register` of the files above, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/linalg.rs"));
