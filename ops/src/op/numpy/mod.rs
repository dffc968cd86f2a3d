//! What MXNet 2.0 writes for `mx.np` and `mx.npx`, under its names and those that MXNet 1.6 to 1.9 had.
//!
//! Each is a [recipe](crate::op::recipe) of the other families' operators, with NumPy's rules for shapes and data
//! types. It keeps the name and the attributes that it was read with, so a saved graph means to MXNet what it meant
//! before.

mod arithmetic;
mod arrangement;
mod bits;
mod composite;
mod creation;
mod densities;
mod diagonals;
mod editing;
mod formulas;
mod function;
mod images;
mod layers;
mod older;
mod prelude;
mod products;
mod promotion;
mod reductions;
mod reshape;
mod samplers;
mod solving;
mod spectra;
mod statistics;
mod training;

pub use composite::Composite;
pub use function::NumpyFunction;

// The exports and the `register` of the files above, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/numpy.rs"));
