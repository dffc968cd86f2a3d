//! Keeps other threads out of NVIDIA's libraries while the process exits.
//!
//! Those libraries destroy their statics at exit, under any call that is still running. So before they do, new calls
//! are refused and the running ones are waited for.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use mxrs_engine::fork::Pass;

/// A call may wait for a stream that never ends, as when another rank has gone.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

static EXITING: AtomicBool = AtomicBool::new(false);
static CALLS: AtomicUsize = AtomicUsize::new(0);

/// Holds the exit back until it is dropped, and a fork too, whose child would wait for it at its own exit.
pub(super) struct Call {
    _pass: Pass,
}

impl Call {
    /// `None` once the process is exiting.
    pub(super) fn begin() -> Option<Self> {
        let _pass = Pass::take();
        CALLS.fetch_add(1, SeqCst);
        Some(Self { _pass }).filter(|_| !EXITING.load(SeqCst))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        CALLS.fetch_sub(1, SeqCst);
    }
}

extern "C" fn close() {
    EXITING.store(true, SeqCst);
    wait_for_calls(LONGEST_WAIT);
}

fn wait_for_calls(longest: Duration) {
    // There are several handlers, and they share the one wait.
    static SINCE: OnceLock<Instant> = OnceLock::new();
    while CALLS.load(SeqCst) > 0 && SINCE.get_or_init(Instant::now).elapsed() < longest {
        thread::sleep(Duration::from_millis(1));
    }
}

/// On the main thread, arranges for the closing to come first: its locals go before any exit handler runs.
pub(super) fn guard_main_thread() {
    struct Guard(bool);
    impl Drop for Guard {
        fn drop(&mut self) {
            if self.0 {
                close();
            }
        }
    }
    thread_local! {
        static GUARD: Guard = Guard(thread::current().name() == Some("main"));
    }
    let _ = GUARD.try_with(|_| ());
}

/// For an exit on a thread that never used a GPU. Handlers run last first, so call it after work that may have loaded
/// another library.
pub fn guard_exit() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    atexit(close);
}

#[test]
fn a_call_that_never_returns_holds_the_exit_back_only_for_a_while() {
    let (_stuck, start, longest) = (Call::begin().unwrap(), Instant::now(), Duration::from_millis(20));
    wait_for_calls(longest);
    assert!(start.elapsed() >= longest);
}
