//! Whether this thread records, trains and traces.

use std::cell::Cell;

use mxrs_base::with_value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mode {
    pub(crate) recording: bool,
    pub(crate) training: bool,
}

/// Which parts of the mode the function that is being traced has set for itself, and does not take from its caller.
#[derive(Clone, Copy, Default)]
pub(crate) struct Chosen {
    pub(crate) recording: bool,
    pub(crate) training: bool,
}

thread_local! {
    static CHOSEN: Cell<Chosen> = const { Cell::new(Chosen { recording: false, training: false }) };
    static MODE: Cell<Mode> = const { Cell::new(Mode { recording: false, training: false }) };
    pub(crate) static TRACING: Cell<bool> = const { Cell::new(false) };
}

impl Mode {
    pub(crate) fn current() -> Self {
        MODE.get()
    }

    /// The mode before comes back when `body` returns or panics.
    pub(crate) fn during<R>(self, body: impl FnOnce() -> R) -> R {
        with_value(&MODE, self, body)
    }

    fn both<R>(on: bool, body: impl FnOnce() -> R) -> R {
        Chosen { recording: true, training: true }.during(|| Self { recording: on, training: on }.during(body))
    }

    fn training<R>(training: bool, body: impl FnOnce() -> R) -> R {
        Chosen { training: true, ..Chosen::current() }.during(|| Self { training, ..Self::current() }.during(body))
    }
}

impl Chosen {
    pub(crate) fn current() -> Self {
        CHOSEN.get()
    }

    pub(crate) fn during<R>(self, body: impl FnOnce() -> R) -> R {
        with_value(&CHOSEN, self, body)
    }
}

/// Runs `body` in training mode, and records it so that its results can be differentiated.
pub fn record<R>(body: impl FnOnce() -> R) -> R {
    Mode::both(true, body)
}

/// Runs `body` in predict mode without recording, as code outside [`record`] runs.
pub fn pause<R>(body: impl FnOnce() -> R) -> R {
    Mode::both(false, body)
}

/// Runs `body` in training mode: dropout drops, and BatchNorm uses and keeps the batch's statistics.
pub fn train_mode<R>(body: impl FnOnce() -> R) -> R {
    Mode::training(true, body)
}

/// Runs `body` in predict mode. Inside [`record`] it is still recorded, and its gradient is that of what ran.
pub fn predict_mode<R>(body: impl FnOnce() -> R) -> R {
    Mode::training(false, body)
}

/// Turns recording on or off for this thread until it is set again, and returns what it was.
pub fn set_recording(recording: bool) -> bool {
    MODE.replace(Mode { recording, ..Mode::current() }).recording
}

/// Turns training mode on or off for this thread until it is set again, and returns what it was.
pub fn set_training(training: bool) -> bool {
    MODE.replace(Mode { training, ..Mode::current() }).training
}

/// Runs `body` with recording and training mode each on or off.
pub fn with_mode<R>(recording: bool, training: bool, body: impl FnOnce() -> R) -> R {
    Mode { recording, training }.during(body)
}

/// Whether this thread is inside [`record`].
pub fn is_recording() -> bool {
    note_read();
    Mode::current().recording
}

/// Whether this thread is in training mode.
pub fn is_training() -> bool {
    note_read();
    Mode::current().training
}

/// Whether this thread is tracing a function.
pub fn is_tracing() -> bool {
    TRACING.get()
}

thread_local! {
    static WAS_READ: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body`, and tells whether it asked for the mode. That does not count for the code around it.
pub(crate) fn watch_mode<R>(body: impl FnOnce() -> R) -> (R, bool) {
    with_value(&WAS_READ, false, || (body(), WAS_READ.get()))
}

pub(crate) fn note_read() {
    WAS_READ.set(true);
}
