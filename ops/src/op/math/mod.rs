//! Arithmetic, comparisons, reductions and products.

mod add_n;
mod arg_extreme;
mod arithmetic;
mod binary;
mod cast;
mod clip;
mod cumsum;
mod curves;
mod moments;
mod norm;
mod order;
mod polygamma;
mod product;
mod reduce;
mod rules;
mod scalar;
mod unary;

pub use arithmetic::Arithmetic;

// The exports and the `register` of the files above, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/math.rs"));
