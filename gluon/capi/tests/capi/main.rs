//! The C API, called as a C program calls it, against the Rust API.

extern crate mxnet;

#[allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "each block calls the library as its header says")]
mod client;
mod programs;
mod refusals;
