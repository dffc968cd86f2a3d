//! Where bytes live: devices, data types, shapes, pooled buffers and array files.
//!
//! ```
//! use mxrs_storage::{Buffer, Context, Pool};
//!
//! let device = Context::cpu(3);
//! drop(Buffer::new(device, 1 << 20)?);
//! assert_eq!(Pool::of(device).stats().cached, 1 << 20); // kept for the next request
//!
//! Pool::of(device).empty_cache();
//! assert_eq!(Pool::of(device).stats().cached, 0);
//! # Ok::<(), mxrs_storage::Error>(())
//! ```

mod block;
mod buffer;
mod context;
#[doc(hidden)]
#[allow(unsafe_code)]
pub mod cuda;
mod dtype;
mod error;
pub mod file;
#[doc(hidden)]
pub mod folders;
#[doc(hidden)]
pub mod heap;
mod host_array;
mod poison;
mod pool;
mod shape;
mod spare;
mod sparse;

pub use block::Foreign;
pub use buffer::Buffer;
pub use context::Context;
pub use dtype::{DType, Element};
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use host_array::{HostArray, View, ViewMut};
pub use pool::{Pool, PoolStats};
pub use shape::{Shape, Spec, WatchedSpec};
pub use sparse::{SparseHostArray, StorageType};
