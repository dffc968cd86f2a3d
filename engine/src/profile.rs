//! Records how long pieces of work take. It costs one atomic load when it is off.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::fork::{Held, lock};
use crate::workers::Seat;

/// Later spans are dropped, so a recording that is left on cannot fill the memory.
const SPAN_LIMIT: usize = 1 << 20;

/// When it began, and its spans.
type Recording = (Instant, Vec<Span>);

static ON: AtomicBool = AtomicBool::new(false);
static RECORDING: Mutex<Option<Recording>> = Mutex::new(None);

/// One timed piece of work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Span {
    /// What kind of work, such as an operator.
    pub kind: &'static str,
    /// Which one, such as a layer.
    pub name: String,
    /// Its floating-point operations, or zero if they were not counted.
    pub flops: f64,
    /// From the start of the recording.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
    /// 0 for a user's thread, and otherwise one more than the worker's number.
    pub thread: usize,
}

/// The process's recording of spans. Dropping it ends the recording.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub struct Profile;

impl Profile {
    /// Starts to record, afresh.
    pub fn start() -> Self {
        *recording() = Some((Instant::now(), Vec::new()));
        ON.store(true, Ordering::Relaxed);
        Self
    }

    /// Ends the recording, and returns its first million spans in the order in which they ended.
    pub fn finish(self) -> Vec<Span> {
        recording().take().map(|(_, spans)| spans).unwrap_or_default()
    }

    /// Whether a recording is going on.
    pub fn is_on() -> bool {
        ON.load(Ordering::Relaxed)
    }

    /// Runs `work`. During a recording it becomes a span, and `describe` gives its name and its operations.
    pub fn span<R>(kind: &'static str, describe: impl FnOnce() -> (String, f64), work: impl FnOnce() -> R) -> R {
        if !Self::is_on() {
            return work();
        }
        let ((name, flops), begun) = (describe(), Instant::now());
        let (result, duration) = (work(), begun.elapsed());
        let thread = Seat::current().and_then(|seat| seat.worker).map_or(0, |worker| worker + 1);
        if let Some((origin, spans)) = recording().as_mut().filter(|(_, spans)| spans.len() < SPAN_LIMIT) {
            spans.push(Span { kind, name, flops, start: begun.saturating_duration_since(*origin), duration, thread });
        }
        result
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        ON.store(false, Ordering::Relaxed);
        *recording() = None;
    }
}

fn recording() -> Held<MutexGuard<'static, Option<Recording>>> {
    lock(&RECORDING)
}
