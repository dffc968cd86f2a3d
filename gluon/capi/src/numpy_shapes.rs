//! Whether shapes mean what they do in NumPy. If not, a length of 0 and a rank of 0 stand for unknown ones.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use mxrs_base::{Result, ensure};

const OFF: c_int = 0;
const IN_THIS_THREAD: c_int = 1;
const IN_ALL_THREADS: c_int = 2;

static EVERYWHERE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static HERE: Cell<bool> = const { Cell::new(false) };
}

pub fn are_on() -> bool {
    setting() != OFF
}

/// As `MXIsNumpyShape` gives it.
pub fn setting() -> c_int {
    if EVERYWHERE.load(Ordering::Relaxed) { IN_ALL_THREADS } else { HERE.get().into() }
}

/// Returns the setting before.
pub fn set(new: c_int) -> Result<c_int> {
    ensure!(matches!(new, OFF | IN_THIS_THREAD | IN_ALL_THREADS), "{new} is no setting for NumPy's shapes");
    let old = setting();
    HERE.set(new != OFF);
    if new != IN_THIS_THREAD {
        EVERYWHERE.store(new == IN_ALL_THREADS, Ordering::Relaxed);
    }
    Ok(old)
}
