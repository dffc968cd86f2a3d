//! The values that an array had at one time, which a backward pass needs.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::array::{Array, Rescue};

static RESCUES: AtomicBool = AtomicBool::new(false);

/// An array as it was when this was made. It holds no copy, so a write to the array ends it.
#[derive(Clone, Debug)]
pub struct Snapshot {
    array: Array,
    version: u64,
    rescue: Option<Rescue>,
}

impl Snapshot {
    /// From now on, in the whole process, a write first copies the memory that a new snapshot refers to.
    ///
    /// A backward pass then gives the gradient of what ran, where it would fail because an array was overwritten.
    pub fn outlast_writes() {
        RESCUES.store(true, Ordering::Relaxed);
    }

    /// Of the values that the work pushed so far gives `array`.
    pub fn of(array: &Array) -> Self {
        let rescue = RESCUES.load(Ordering::Relaxed).then(|| array.rescue());
        Self { array: array.clone(), version: array.version(), rescue }
    }

    /// The array's [version](Array::version) back then.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Whether the values are still there.
    pub fn is_intact(&self) -> bool {
        self.array.version() == self.version || self.copy().is_some()
    }

    /// The values, if it [is intact](Self::is_intact).
    pub fn array(&self) -> Array {
        self.copy().map_or_else(|| self.array.clone(), |copy| self.array.same_part_of(copy))
    }

    fn copy(&self) -> Option<&Array> {
        self.rescue.as_ref()?.get()
    }
}
