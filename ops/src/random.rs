//! Random streams. One seed fixes initialisation, dropout and shuffling, whatever the number of threads.
//!
//! Each random operator takes the next stream when it is called. A stream is counter-based (Philox 4x32-10), so any
//! part of it can be computed without the parts before.

pub use mxrs_base::random::{normal, seed, shuffle, uniform, up_to, with_seed};
