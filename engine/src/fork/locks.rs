//! Locks that no fork finds taken. None minds poison, since a panic fails only its own job.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::gate::Pass;

/// A lock's guard, with the pass that outlives it.
#[must_use]
#[derive(Debug)]
pub struct Held<G> {
    guard: G,
    _pass: Pass,
}

#[inline]
fn held<G>(take: impl FnOnce() -> Result<G, PoisonError<G>>) -> Held<G> {
    let _pass = Pass::take();
    Held { guard: take().unwrap_or_else(PoisonError::into_inner), _pass }
}

/// Locks a mutex.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> Held<MutexGuard<'_, T>> {
    held(|| mutex.lock())
}

/// Locks for reading.
pub fn read<T>(lock: &RwLock<T>) -> Held<RwLockReadGuard<'_, T>> {
    held(|| lock.read())
}

/// Locks for writing.
pub fn write<T>(lock: &RwLock<T>) -> Held<RwLockWriteGuard<'_, T>> {
    held(|| lock.write())
}

impl<G: Deref> Deref for Held<G> {
    type Target = G::Target;

    fn deref(&self) -> &G::Target {
        &self.guard
    }
}

impl<G: DerefMut> DerefMut for Held<G> {
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.guard
    }
}

/// A `LazyLock` that no fork finds half made.
#[derive(Debug)]
pub struct Lazy<T> {
    value: OnceLock<T>,
    make: fn() -> T,
}

impl<T> Lazy<T> {
    /// The first use calls `make`.
    pub const fn new(make: fn() -> T) -> Self {
        Self { value: OnceLock::new(), make }
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.get().unwrap_or_else(|| {
            let _pass = Pass::take();
            self.value.get_or_init(self.make)
        })
    }
}
