//! MXNet 1.9.1's C API on mxrs. MXNet's Python front end and programs that use its predict API load it as `libmxnet`.
//!
//! `api` holds the exported functions, which only unpack their arguments. `boundary` holds all that touches a raw
//! pointer. The modules between them give mxrs's arrays, tape and plans the meaning that MXNet's programs expect.

// maturin would write a header for these, which it cannot parse and nothing reads.
/// cbindgen:ignore
#[allow(unsafe_code, reason = "its functions are exported under their own names; it has no unsafe block")]
mod api;
mod attributes;
#[allow(unsafe_code)]
mod boundary;
mod device;
mod dgl;
mod executor;
mod invoke;
mod iterators;
mod kvstore;
mod native;
mod numpy_shapes;
mod operators;
mod profiler;
mod rows;
mod runner;
mod sparse;
mod symbol;
mod tensor;
