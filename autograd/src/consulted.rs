//! What a traced function has looked at. Its graph may differ when that does.

use std::cell::Cell;

/// The answer of [`Consulted::by`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Consulted {
    /// The shape of a stand-in.
    pub shapes: bool,
    /// Whether it is training or recording.
    pub mode: bool,
}

thread_local! {
    static CONSULTED: Cell<Consulted> = const { Cell::new(Consulted { shapes: false, mode: false }) };
}

impl Consulted {
    /// Runs `body`, and tells what it looked at. That does not count for the code around it.
    pub fn by<R>(body: impl FnOnce() -> R) -> (R, Self) {
        let before = CONSULTED.take();
        (body(), CONSULTED.replace(before))
    }

    pub(crate) fn note_shape() {
        CONSULTED.set(Self { shapes: true, ..CONSULTED.get() });
    }

    pub(crate) fn note_mode() {
        CONSULTED.set(Self { mode: true, ..CONSULTED.get() });
    }
}
