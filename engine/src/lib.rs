//! When work runs: a dependency engine that orders jobs by what they read and write.
//!
//! A [`Var`] stands for any resource. Jobs that write it run one at a time, in the order of their pushes; jobs that
//! only read it run together. The engine knows nothing about arrays.
//!
//! ```
//! use std::sync::{Arc, Mutex};
//! use mxrs_engine::{Access, Engine, Job, Var};
//!
//! let engine = Engine::builder().threads(2).build()?;
//! let (log, var) = (Arc::new(Mutex::new(Vec::new())), Var::new());
//! for line in 0..3 {
//!     let log = log.clone();
//!     let append = Job::new("append", move || Ok(log.lock().unwrap().push(line)));
//!     engine.push(append.uses(&var, Access::Update));
//! }
//! engine.wait_for(&var)?;
//! assert_eq!(*log.lock().unwrap(), [0, 1, 2]);
//! # Ok::<(), mxrs_engine::Error>(())
//! ```

mod backlog;
mod builder;
mod cores;
mod engine;
mod error;
#[doc(hidden)]
pub mod fork;
mod job;
mod lane;
#[allow(unsafe_code)]
mod parallel;
mod profile;
mod sync;
mod var;
mod workers;

pub use builder::Builder;
pub use cores::cores;
pub use engine::Engine;
pub use error::{Error, Failure, Result};
pub use job::{Job, JobResult};
pub use lane::Lane;
pub use parallel::{parallel_chunks, parallel_for, parallel_for_lanes, parallel_shares, parallelism, sequentially};
pub use profile::{Profile, Span};
pub use var::{Access, Var};
