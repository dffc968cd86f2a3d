//! What lets a forked child go on computing. For sibling crates.
//!
//! A child has only the thread that forked, so a lock that another held, or a job that it ran, would never end there.
//! Every lock of mxrs is therefore taken with a [`Pass`], and a fork waits until no pass is out and no job is pending.
//! Whatever owns threads is kept in a [`PerProcess`], and a child starts its own when it first needs them.

mod errands;
#[allow(unsafe_code)]
mod gate;
mod locks;
mod per_process;
#[allow(unsafe_code)]
mod thread;

pub use errands::Errands;
pub use gate::{Pass, Process};
pub(crate) use gate::{Ticket, is_torn, serve_jobs};
pub use locks::{Held, Lazy, lock, read, write};
pub use per_process::PerProcess;
pub use thread::Thread;
