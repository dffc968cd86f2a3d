//! Keeps memory spare for allocations that cannot fail, and would abort the process if the system refused them.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use memmap2::MmapMut;

/// For the small allocations that any code makes, those of an error among them.
const ALWAYS: usize = 2 << 20;

static PROMISED: AtomicUsize = AtomicUsize::new(0);

/// Whether the system would give `bytes`, and after them all that is to stay spare.
pub(crate) fn leaves_enough(bytes: usize) -> bool {
    // Pages that are never touched cost nothing.
    MmapMut::map_anon(bytes.saturating_add(PROMISED.load(SeqCst)).saturating_add(ALWAYS)).is_ok()
}

/// Memory that the pools and other promises leave alone until this is dropped.
#[must_use]
#[derive(Debug)]
pub struct Promise(usize);

impl Promise {
    pub(crate) fn of(bytes: usize) -> Option<Self> {
        PROMISED.fetch_update(SeqCst, SeqCst, |promised| promised.checked_add(bytes)).ok()?;
        Some(Self(bytes)).filter(|_| bytes < ALWAYS / 8 || leaves_enough(0))
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        PROMISED.fetch_sub(self.0, SeqCst);
    }
}
