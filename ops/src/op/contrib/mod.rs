//! What GluonCV's, GluonNLP's and other published networks need beyond the other families.

mod correlation;
mod deformable_convolution;
mod deformed_columns;
mod int8_weights;
mod quantize;
mod rounding;
mod straight_through;

// The exports and the `register` of the files above, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/contrib.rs"));
