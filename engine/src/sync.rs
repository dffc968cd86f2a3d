//! The primitives that threads meet through. Under `--cfg loom` they are loom's, so that it can try every schedule.

#[cfg(not(loom))]
mod chosen {
    pub(crate) use std::sync::{Condvar, Mutex, MutexGuard, RwLock, atomic};
    pub(crate) use std::{thread, thread_local};

    pub(crate) use crossbeam::queue::SegQueue;
    pub(crate) use crossbeam::sync::Parker;

    /// Polls at a steady pace. Pauses that grow would make each layer of a network start a microsecond late.
    pub(crate) struct Backoff(std::cell::Cell<usize>);

    impl Backoff {
        /// A few microseconds' worth, after which a thread that has no core may need this one.
        const POLLS: usize = 128;

        pub(crate) fn new() -> Self {
            Self(0.into())
        }

        pub(crate) fn snooze(&self) {
            self.0.update(|polls| (polls + 1) % Self::POLLS);
            if self.0.get() == 0 { thread::yield_now() } else { std::hint::spin_loop() }
        }
    }
}

#[cfg(loom)]
#[path = "sync_loom.rs"]
mod chosen;

pub(crate) use chosen::*;

/// Goes between two `SeqCst` operations whose order matters. loom takes those for `AcqRel`, but honours a fence.
pub(crate) fn sequentially_consistent() {
    if cfg!(loom) {
        atomic::fence(atomic::Ordering::SeqCst);
    }
}

/// Locks without minding poison: no code that can panic runs under the engine's locks.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
