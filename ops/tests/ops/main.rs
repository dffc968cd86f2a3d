//! The operators as their users see them.

mod arrays;
mod attributes;
mod cases;
mod common;
mod custom;
mod dtypes;
mod empty;
mod errors;
mod extremes;
mod gradients;
mod higher_orders;
mod huge;
mod layers;
mod matrices;
mod mxnet;
mod random;
mod rewrites;
mod samplers;
mod sequences;
mod tensors;
mod values;
