use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::gate::{Errand, Process};

/// Calls into one object of the user's, which may hold locks of its own and may take any time.
///
/// A fork waits a few seconds for them. If it then cuts one off, the child cannot use that object.
#[derive(Debug, Default)]
pub struct Errands {
    /// The process that made the last call in the upper half, and the calls that it is in, in the lower.
    running: AtomicU64,
}

impl Errands {
    /// Gives nothing, without calling `body`, if a fork has cut an earlier call off.
    pub fn run<R>(&self, body: impl FnOnce() -> R) -> Option<R> {
        struct Running<'a>(&'a AtomicU64);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, SeqCst);
            }
        }

        let (_errand, process) = (Errand::begin(), u64::from(Process::current().0));
        let one_more = |running: u64| match running as u32 {
            0 => Some(process << 32 | 1),
            _ => (running >> 32 == process).then_some(running + 1),
        };
        self.running.fetch_update(SeqCst, SeqCst, one_more).ok()?;
        let _running = Running(&self.running);
        Some(body())
    }
}
