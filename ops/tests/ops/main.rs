//! The operators as their users see them.

mod arrays;
mod attributes;
mod common;
mod dtypes;
mod errors;
mod extremes;
mod gradients;
mod mxnet;
mod random;
mod rewrites;
mod values;
