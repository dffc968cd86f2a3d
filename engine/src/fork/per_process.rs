use std::sync::OnceLock;

use super::gate::{Pass, Process};

/// A value that each process makes for itself, since it is shared with threads that a fork leaves behind.
///
/// A child never touches its parent's value, not even to drop it.
#[derive(Debug)]
pub struct PerProcess<T> {
    process: Process,
    /// Empty only while it is dropped.
    value: Option<T>,
    child: OnceLock<Box<Self>>,
}

impl<T> PerProcess<T> {
    /// With this process's value.
    pub fn new(value: T) -> Self {
        Self { process: Process::current(), value: Some(value), child: OnceLock::new() }
    }

    /// This process's value. In a child, the first call makes it.
    #[inline]
    pub fn get(&self, make: impl Fn() -> T) -> &T {
        let mut link = self;
        loop {
            if let Some(value) = link.value.as_ref().filter(|_| link.process.is_current()) {
                return value;
            }
            link = link.child.get().unwrap_or_else(|| {
                let _pass = Pass::take();
                link.child.get_or_init(|| Box::new(Self::new(make())))
            });
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if !self.process.is_current() {
            std::mem::forget(self.value.take());
        }
    }
}
