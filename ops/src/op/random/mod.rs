//! Arrays of random numbers. Each element depends only on the call's stream and its own place, not on the threads.

mod choosing;
mod distribution;
mod draws;
mod multinomial;
mod plain;
mod samplers;
mod zipfian;

pub use distribution::Distribution;

// The exports and the `register` of the files above, from `build.rs`.
include!(concat!(env!("OUT_DIR"), "/random.rs"));
