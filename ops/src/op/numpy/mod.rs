//! What MXNet 2.0 writes for `mx.np` and `mx.npx`, under its names and those that MXNet 1.6 to 1.9 had.
//!
//! Each is a [recipe](crate::op::recipe) of the other families' operators, with NumPy's rules for shapes and data types.
//! It keeps the name and the attributes that it was read with, so a saved graph means to MXNet what it meant before.

mod composite;
mod prelude;
mod promotion;

super::declare::family! {
    arithmetic,
    arrangement,
    creation,
    diagonals,
    formulas,
    images,
    layers,
    products,
    reductions,
    reshape,
}
