//! Arithmetic, comparisons, reductions and products.

mod arithmetic;
mod polygamma;
mod rules;

pub use arithmetic::Arithmetic;

super::declare::family! {
    add_n,
    arg_extreme,
    binary,
    cast,
    clip,
    cumsum,
    curves,
    moments,
    norm,
    order,
    product,
    reduce,
    scalar,
    unary,
}
