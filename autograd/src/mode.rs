//! Whether this thread records, trains and traces.

use std::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mode {
    pub(crate) recording: bool,
    pub(crate) training: bool,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode { recording: false, training: false }) };
    pub(crate) static TRACING: Cell<bool> = const { Cell::new(false) };
}

impl Mode {
    pub(crate) fn current() -> Self {
        MODE.get()
    }

    /// The mode before comes back when `body` returns or panics.
    pub(crate) fn during<R>(self, body: impl FnOnce() -> R) -> R {
        struct Restore(Mode);
        impl Drop for Restore {
            fn drop(&mut self) {
                MODE.set(self.0);
            }
        }
        let _restore = Restore(MODE.replace(self));
        body()
    }
}

/// Runs `body` in training mode, and records it so that its results can be differentiated.
pub fn record<R>(body: impl FnOnce() -> R) -> R {
    Mode { recording: true, training: true }.during(body)
}

/// Runs `body` in predict mode without recording, as code outside [`record`] runs.
pub fn pause<R>(body: impl FnOnce() -> R) -> R {
    Mode { recording: false, training: false }.during(body)
}

/// Runs `body` in training mode: dropout drops, and BatchNorm uses and keeps the batch's statistics.
pub fn train_mode<R>(body: impl FnOnce() -> R) -> R {
    Mode { training: true, ..Mode::current() }.during(body)
}

/// Runs `body` in predict mode. Inside [`record`] it is still recorded, and its gradient is that of what ran.
pub fn predict_mode<R>(body: impl FnOnce() -> R) -> R {
    Mode { training: false, ..Mode::current() }.during(body)
}

/// Whether this thread is inside [`record`].
pub fn is_recording() -> bool {
    Mode::current().recording
}

/// Whether this thread is in training mode.
pub fn is_training() -> bool {
    Mode::current().training
}

/// Whether this thread is tracing a function.
pub fn is_tracing() -> bool {
    TRACING.get()
}
