//! The exported functions, with the names and the signatures of MXNet 1.9.1's headers.

#![allow(non_snake_case, reason = "the names are MXNet's")]

mod arrays;
mod autograd;
mod backends;
mod calls;
mod exchange;
mod executors;
mod files;
mod inference;
mod iterators;
mod missing;
mod predict;
mod prelude;
mod profiler;
mod runtime;
mod stores;
mod symbols;
