//! Loops that a job splits over the engine's own workers.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use crossbeam::utils::CachePadded;

use crate::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use crate::sync::{self, Backoff, Mutex, lock};
use crate::workers::{Seat, Shared};

type Body<'a> = dyn Fn(usize, usize) + Sync + 'a;

sync::thread_local! {
    static ALONE: Cell<bool> = const { Cell::new(false) };
}

/// How many threads a parallel loop would use here: the engine's workers inside a job, and one outside.
pub fn parallelism() -> usize {
    if ALONE.with(Cell::get) { 1 } else { Seat::current().map_or(1, |seat| seat.workers.count) }
}

/// Runs `body` with every loop in it on this thread, for work that already is one task among many.
pub fn sequentially<R>(body: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            ALONE.with(|alone| alone.set(self.0));
        }
    }
    let _restore = Restore(ALONE.with(|alone| alone.replace(true)));
    body()
}

/// Calls `body` for each index below `count`, on this thread and on idle workers, and returns when all are done.
///
/// Outside a job it is a plain loop. Loops may nest. A panic in `body` reaches the caller.
pub fn parallel_for(count: usize, body: impl Fn(usize) + Sync) {
    parallel_for_lanes(count, |_, index| body(index));
}

/// Calls `body(index, chunk)` for each chunk of `values`, as [`parallel_for`] does. The last may be shorter.
pub fn parallel_chunks<T: Send>(values: &mut [T], chunk_len: usize, body: impl Fn(usize, &mut [T]) + Sync) {
    run_chunks(values, chunk_len, &body);
}

/// Not generic in the body, like `run_lanes`: there are hundreds of those, and each would be compiled with a copy.
#[inline(never)]
fn run_chunks<T: Send>(values: &mut [T], chunk_len: usize, body: &(dyn Fn(usize, &mut [T]) + Sync)) {
    if (1..=chunk_len).contains(&values.len()) {
        return body(0, values);
    }
    let chunks: Vec<_> = values.chunks_mut(chunk_len.max(1)).map(Mutex::new).collect();
    parallel_for(chunks.len(), |index| body(index, &mut lock(&chunks[index])));
}

/// Like [`parallel_for`], but calls `body(lane, index)`, where no two calls at one time share a lane.
///
/// Lanes are below [`parallelism`], so each can have its own scratch memory.
pub fn parallel_for_lanes(count: usize, body: impl Fn(usize, usize) + Sync) {
    run_lanes(count, &body);
}

#[inline(never)]
fn run_lanes(count: usize, body: &Body<'_>) {
    match (count > 1 && !ALONE.with(Cell::get)).then(Seat::current).flatten() {
        Some(seat) if seat.workers.count > 1 => share(&seat, count, body),
        _ => (0..count).for_each(|index| body(0, index)),
    }
}

fn share(seat: &Seat, count: usize, body: &Body<'_>) {
    let lanes = seat.workers.count;
    let bound = |lane: usize| (count as u128 * lane as u128 / lanes as u128) as usize;
    let run = Arc::new(Loop {
        // SAFETY: only the lifetime changes. `Loop::work` explains why the pointer is not used after this call.
        body: unsafe { std::mem::transmute::<*const Body<'_>, *const Body<'static>>(body) },
        // A user's thread takes the last worker's lane, so that no more threads run than there are cores.
        owner: seat.worker.unwrap_or(lanes - 1),
        shares: (0..lanes).map(|lane| CachePadded::new((AtomicUsize::new(bound(lane)), bound(lane + 1)))).collect(),
        all_claimed: AtomicBool::new(false),
        unfinished: AtomicUsize::new(count).into(),
        panic: Mutex::new(None),
    });
    let shared: Arc<dyn Shared> = run.clone();
    seat.workers.share(shared.clone());
    run.work(run.owner);
    seat.workers.withdraw(&shared);
    let backoff = Backoff::new();
    while run.unfinished.load(Ordering::Acquire) > 0 {
        backoff.snooze();
    }
    if let Some(panic) = lock(&run.panic).take() {
        resume_unwind(panic);
    }
}

struct Loop {
    body: *const Body<'static>,
    owner: usize,
    /// Each lane's next index and its end. A worker starts on the same part of every loop, which keeps one layer's
    /// output in the cache of the core that reads it next, and takes from the other shares when its own is done.
    shares: Vec<CachePadded<(AtomicUsize, usize)>>,
    /// Saves the other workers from looking through every share, once one has.
    all_claimed: AtomicBool,
    unfinished: CachePadded<AtomicUsize>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: the only field that is not `Send` is a pointer to a `Sync` closure.
unsafe impl Send for Loop {}
// SAFETY: as for `Send`.
unsafe impl Sync for Loop {}

impl Shared for Loop {
    fn has_work_for(&self, worker: usize) -> bool {
        worker != self.owner && !self.all_claimed.load(Ordering::Relaxed)
    }

    fn work(&self, lane: usize) {
        for share in self.shares[lane..].iter().chain(&self.shares[..lane]) {
            if self.all_claimed.load(Ordering::Relaxed) {
                return;
            }
            let mut finished = 0;
            let claim = |next: usize| (next < share.1).then(|| next + 1);
            while let Ok(index) = share.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim) {
                // SAFETY: this thread has claimed an index, so `unfinished` stays above zero until the subtraction
                // below, and `share`, which borrows the closure, does not return or unwind before it is zero.
                let body = unsafe { &*self.body };
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(lane, index))) {
                    // Later panics are leaked, as dropping one could panic again.
                    let mut first = lock(&self.panic);
                    if first.is_some() { std::mem::forget(panic) } else { *first = Some(panic) }
                }
                finished += 1;
            }
            if finished > 0 {
                self.unfinished.fetch_sub(finished, Ordering::Release);
            }
        }
        self.all_claimed.store(true, Ordering::Relaxed);
    }
}
