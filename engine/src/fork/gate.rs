//! Counts the work that a fork must not cut through, and holds new work back while one waits for it.
//!
//! Waiting here is done by naps. A lock or a condition variable would itself be left in disorder in the child.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};
use std::time::Duration;

use crossbeam::utils::CachePadded;

const NAP: Duration = Duration::from_micros(100);

/// The states of the gate.
const OPEN: u8 = 0;
const NO_ERRANDS: u8 = 1;
const CLOSED: u8 = 2;

static GATE: CachePadded<AtomicU8> = CachePadded::new(AtomicU8::new(OPEN));
/// Threads count their passes apart, so that they do not fight over a cache line.
static PASSES: [CachePadded<AtomicUsize>; 64] = [const { CachePadded::new(AtomicUsize::new(0)) }; 64];
static TICKETS: CachePadded<AtomicUsize> = CachePadded::new(AtomicUsize::new(0));
static ERRANDS: CachePadded<AtomicUsize> = CachePadded::new(AtomicUsize::new(0));
static FORKS: AtomicU32 = AtomicU32::new(0);
static IS_TORN: AtomicBool = AtomicBool::new(false);

thread_local! {
    static OWN_COUNTER: Cell<Option<&'static AtomicUsize>> = const { Cell::new(None) };
    static OWN_PASSES: Cell<usize> = const { Cell::new(0) };
    static OWN_ERRANDS: Cell<usize> = const { Cell::new(0) };
}

/// Tells a process from those that it was forked from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(pub(super) u32);

impl Process {
    /// The one that is running.
    #[inline]
    pub fn current() -> Self {
        own_counter();
        Self(FORKS.load(Relaxed))
    }

    /// False in a child of it.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

/// Whether this process was forked by a thread that had a pass itself, and so could not wait for the others.
pub(crate) fn is_torn() -> bool {
    IS_TORN.load(Relaxed)
}

#[inline]
fn own_counter() -> &'static AtomicUsize {
    #[cold]
    fn first_use() -> &'static AtomicUsize {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        #[cfg(unix)]
        hooks::install();
        let counter = &*PASSES[THREADS.fetch_add(1, Relaxed) % PASSES.len()];
        OWN_COUNTER.set(Some(counter));
        counter
    }
    OWN_COUNTER.get().unwrap_or_else(first_use)
}

/// Adds one to `counter` at a moment when the gate is in a state below `barring`.
#[inline]
fn count_in(counter: &AtomicUsize, barring: u8) {
    // A fork sets the gate before it reads the counters, so one side always sees the other.
    counter.fetch_add(1, SeqCst);
    while GATE.load(SeqCst) >= barring {
        counter.fetch_sub(1, Relaxed);
        while GATE.load(Relaxed) >= barring {
            std::thread::sleep(NAP);
        }
        counter.fetch_add(1, SeqCst);
    }
}

/// Keeps other threads from forking until it is dropped. A thread may hold any number.
#[must_use]
#[derive(Debug)]
pub struct Pass(PhantomData<*const ()>);

impl Pass {
    /// Waits while a fork is under way, unless this thread has a pass already.
    #[inline]
    pub fn take() -> Self {
        if OWN_PASSES.replace(OWN_PASSES.get() + 1) == 0 {
            count_in(own_counter(), CLOSED);
        }
        Self(PhantomData)
    }
}

impl Drop for Pass {
    #[inline]
    fn drop(&mut self) {
        if OWN_PASSES.replace(OWN_PASSES.get() - 1) == 1 {
            own_counter().fetch_sub(1, Release);
        }
    }
}

/// A pass that travels with a queued job.
pub(crate) struct Ticket(());

impl Ticket {
    pub(crate) fn under(_: &Pass) -> Self {
        TICKETS.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        TICKETS.fetch_sub(1, Release);
    }
}

/// Lets this thread through for good: all that it will do is covered by some job's ticket.
pub(crate) fn serve_jobs() {
    OWN_PASSES.set(OWN_PASSES.get() + 1);
}

/// Has a fork wait, but only for a while, until it is dropped.
pub(super) struct Errand(Option<Process>);

impl Errand {
    pub(super) fn begin() -> Self {
        let process = Process::current();
        let is_covered = OWN_ERRANDS.replace(OWN_ERRANDS.get() + 1) + OWN_PASSES.get() > 0;
        if !is_covered {
            count_in(&ERRANDS, NO_ERRANDS);
        }
        Self((!is_covered).then_some(process))
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        OWN_ERRANDS.set(OWN_ERRANDS.get() - 1);
        if self.0.is_some_and(Process::is_current) {
            ERRANDS.fetch_sub(1, Release);
        }
    }
}

#[cfg(unix)]
mod hooks {
    use std::time::Instant;

    use super::*;

    const ERRAND_PATIENCE: Duration = Duration::from_secs(3);
    const FIRST_PATIENCE: Duration = Duration::from_millis(100);

    static IS_FORKING: AtomicBool = AtomicBool::new(false);

    thread_local! {
        /// Threads that start together may each install the hooks, and only the outermost pair counts.
        static CALLS: Cell<usize> = const { Cell::new(0) };
        static HAS_CLOSED: Cell<bool> = const { Cell::new(false) };
    }

    pub(super) fn install() {
        // Not a `Once`, which a fork could catch halfway.
        static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
        // SAFETY: the hooks are functions that never unwind.
        if !IS_INSTALLED.load(SeqCst) && unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) } == 0 {
            IS_INSTALLED.store(true, SeqCst);
        }
    }

    extern "C" fn before() {
        if CALLS.replace(CALLS.get() + 1) > 0 || OWN_PASSES.get() > 0 || is_torn() {
            return;
        }
        while IS_FORKING.swap(true, SeqCst) {
            std::thread::sleep(NAP);
        }
        let mut patience = FIRST_PATIENCE;
        while !close(patience) {
            // Through a lock of the user's, a thread inside may be waiting for one that is held back.
            GATE.store(OPEN, SeqCst);
            std::thread::sleep(patience / 4);
            patience *= 2;
        }
        HAS_CLOSED.set(true);
    }

    /// Whether all work has ended, with no standstill longer than `patience`.
    fn close(patience: Duration) -> bool {
        GATE.store(NO_ERRANDS, SeqCst);
        if OWN_ERRANDS.get() == 0 {
            runs_out(|| ERRANDS.load(SeqCst), ERRAND_PATIENCE);
        }
        GATE.store(CLOSED, SeqCst);
        // Tickets come from passes and from other tickets, so they are read last.
        runs_out(|| PASSES.iter().map(|passes| passes.load(SeqCst)).sum::<usize>() + TICKETS.load(SeqCst), patience)
    }

    fn runs_out(count: impl Fn() -> usize, patience: Duration) -> bool {
        let (mut least, mut since) = (count(), Instant::now());
        while least > 0 && since.elapsed() < patience {
            std::thread::sleep(NAP);
            let now = count();
            if now < least {
                (least, since) = (now, Instant::now());
            }
        }
        least == 0
    }

    extern "C" fn parent() {
        if CALLS.replace(CALLS.get() - 1) == 1 && HAS_CLOSED.take() {
            reopen();
        }
    }

    extern "C" fn child() {
        if CALLS.replace(CALLS.get() - 1) > 1 {
            return;
        }
        FORKS.fetch_add(1, Relaxed);
        ERRANDS.store(0, Relaxed);
        if HAS_CLOSED.take() {
            // A thread may have counted itself in, and not yet seen that the gate is closed.
            PASSES.iter().for_each(|passes| passes.store(0, Relaxed));
        } else {
            IS_TORN.store(true, Relaxed);
        }
        reopen();
    }

    fn reopen() {
        GATE.store(OPEN, SeqCst);
        IS_FORKING.store(false, SeqCst);
    }
}
