//! The operators as their users see them.

mod arrays;
mod attributes;
mod cases;
mod common;
mod custom;
mod detection;
mod dtypes;
mod dynamic;
mod empty;
mod errors;
mod extremes;
mod gradients;
mod higher_orders;
mod huge;
mod images;
mod kernels;
mod layers;
mod matrices;
mod mxnet;
mod overwriting;
mod random;
mod samplers;
mod schemas;
mod sequences;
mod tensors;
mod values;
