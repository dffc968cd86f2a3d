//! Linear algebra on each matrix of a stack. The matrices are the last two axes.

mod dense;
mod square;

super::declare::family! {
    diagonals,
    factors,
    products,
    triangular,
}
