//! Loops that a job splits over the engine's own workers.

use std::any::Any;
use std::cell::Cell;
use std::iter::{from_fn, once};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use crate::sync::{self, Backoff, Mutex, lock};
use crate::workers::{Seat, Shared};

/// Takes a lane, and the indices that fall to it.
type Body<'a> = dyn Fn(usize, &mut dyn Iterator<Item = usize>) + Sync + 'a;

sync::thread_local! {
    static ALONE: Cell<bool> = const { Cell::new(false) };
}

/// How many threads a parallel loop would use here: the engine's workers inside a job, and one outside.
pub fn parallelism() -> usize {
    if ALONE.with(Cell::get) { 1 } else { Seat::workers().unwrap_or(1) }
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
    run_lanes(count, &|lane, indices| indices.for_each(|index| body(lane, index)));
}

/// Like [`parallel_for`], but each thread that takes part calls `body` with all the indices that fall to it.
///
/// So what it keeps from one index to the next can be local. If `body` leaves indices, it is called again.
pub fn parallel_shares(count: usize, body: impl Fn(&mut dyn Iterator<Item = usize>) + Sync) {
    run_lanes(count, &|_, indices| body(indices));
}

#[inline(never)]
fn run_lanes(count: usize, body: &Body<'_>) {
    match (count > 1 && !ALONE.with(Cell::get)).then(Seat::current).flatten() {
        Some(seat) if seat.workers.count > 1 => share(&seat, count, body),
        _ => {
            let mut indices = 0..count;
            while let Some(first) = indices.next() {
                body(0, &mut once(first).chain(&mut indices));
            }
        }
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
        shares: (0..lanes)
            .map(|lane| Share { _gap: [0; _], next: AtomicUsize::new(bound(lane)), end: bound(lane + 1) })
            .collect(),
        all_claimed: AtomicBool::new(false),
        unfinished: AtomicUsize::new(count),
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

/// A joining worker waits for each cache line that it needs, so all but the shares lie together with the `Arc`'s counts.
#[repr(C)]
struct Loop {
    unfinished: AtomicUsize,
    /// Saves the other workers from looking through every share, once one has.
    all_claimed: AtomicBool,
    owner: usize,
    body: *const Body<'static>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    /// A worker starts on the same part of every loop, which keeps one layer's output in the cache of the core that
    /// reads it next, and takes from the other shares when its own is done.
    shares: SmallVec<[Share; 4]>,
}

/// One lane's indices.
#[repr(C)]
struct Share {
    /// Keeps it out of its neighbour's cache lines. Alignment would do that too, but makes allocation slow.
    _gap: [usize; 14],
    next: AtomicUsize,
    end: usize,
}

impl Loop {
    /// Claims indices one at a time, from this lane's share and then from the others.
    fn claims(&self, lane: usize) -> impl Iterator<Item = usize> {
        let shares = self.shares[lane..].iter().chain(&self.shares[..lane]);
        shares.take_while(|_| !self.all_claimed.load(Ordering::Relaxed)).flat_map(|share| {
            let claim = |next: usize| (next < share.end).then(|| next + 1);
            from_fn(move || share.next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim).ok())
        })
    }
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
        let mut claimed = 0;
        let mut indices = self.claims(lane).inspect(|_| claimed += 1);
        while let Some(first) = indices.next() {
            // SAFETY: this thread has claimed an index, so `unfinished` stays above zero until the subtraction below,
            // and `share`, which borrows the closure, does not return or unwind before it is zero.
            let body = unsafe { &*self.body };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(lane, &mut once(first).chain(&mut indices)))) {
                // Later panics are leaked, as dropping one could panic again.
                let mut first = lock(&self.panic);
                if first.is_some() { std::mem::forget(panic) } else { *first = Some(panic) }
            }
        }
        drop(indices);
        self.all_claimed.store(true, Ordering::Relaxed);
        if claimed > 0 {
            self.unfinished.fetch_sub(claimed, Ordering::Release);
        }
    }
}
