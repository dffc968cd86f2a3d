//! The threads, which run whole jobs and help with each other's parallel loops.

use std::cell::RefCell;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;
use smallvec::SmallVec;

use crate::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use crate::sync::{self, Backoff, Condvar, Mutex, RwLock, SegQueue, lock};

/// Long enough to bridge the gap between two layers of a network, where waking a sleeper would cost tens of µs.
const SPIN: Duration = Duration::from_micros(if cfg!(loom) { 0 } else { 300 });

/// Work that any number of workers can join.
pub(crate) trait Shared: Send + Sync {
    fn has_work_for(&self, worker: usize) -> bool;
    fn work(&self, worker: usize);
}

type Loops = SmallVec<[Arc<dyn Shared>; 2]>;

pub(crate) struct Workers {
    pub(crate) count: usize,
    ready: SegQueue<Box<dyn FnOnce() + Send>>,
    /// All workers look here at once when a loop starts, so they must not have to take turns.
    shared: CachePadded<RwLock<Loops>>,
    /// Moves whenever there is something new to do.
    news: CachePadded<AtomicUsize>,
    sleepers: AtomicUsize,
    bed: Mutex<()>,
    alarm: Condvar,
    stopping: AtomicBool,
}

/// What a thread that is running a job knows about its engine.
#[derive(Clone)]
pub(crate) struct Seat {
    pub(crate) workers: Arc<Workers>,
    /// `None` on a user's thread.
    pub(crate) worker: Option<usize>,
}

sync::thread_local! {
    static SEAT: RefCell<Option<Seat>> = const { RefCell::new(None) };
}

impl Seat {
    pub(crate) fn current() -> Option<Self> {
        SEAT.try_with(|seat| seat.borrow().clone()).ok().flatten()
    }

    /// How many the current seat's engine has.
    pub(crate) fn workers() -> Option<usize> {
        SEAT.try_with(|seat| seat.borrow().as_ref().map(|seat| seat.workers.count)).ok().flatten()
    }

    pub(crate) fn is_taken() -> bool {
        SEAT.try_with(|seat| seat.borrow().is_some()).unwrap_or(false)
    }

    /// Counts this thread as being inside a job until the guard is dropped.
    pub(crate) fn take(self) -> impl Drop {
        struct Restore(Option<Seat>);
        impl Drop for Restore {
            fn drop(&mut self) {
                let _ = SEAT.try_with(|seat| seat.replace(self.0.take()));
            }
        }
        Restore(SEAT.try_with(|seat| seat.replace(Some(self))).ok().flatten())
    }
}

impl Workers {
    pub(crate) fn new(count: usize) -> Self {
        Self {
            count,
            ready: SegQueue::new(),
            shared: CachePadded::default(),
            news: CachePadded::default(),
            sleepers: AtomicUsize::new(0),
            bed: Mutex::new(()),
            alarm: Condvar::new(),
            stopping: AtomicBool::new(false),
        }
    }

    pub(crate) fn submit(&self, job: Box<dyn FnOnce() + Send>) {
        self.ready.push(job);
        self.announce(Condvar::notify_one);
    }

    pub(crate) fn share(&self, work: Arc<dyn Shared>) {
        self.shared.write().unwrap_or_else(PoisonError::into_inner).push(work);
        self.announce(Condvar::notify_all);
    }

    pub(crate) fn withdraw(&self, work: &Arc<dyn Shared>) {
        self.shared.write().unwrap_or_else(PoisonError::into_inner).retain(|other| !Arc::ptr_eq(other, work));
    }

    /// Lets the workers end once they have nothing to do.
    pub(crate) fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.announce(Condvar::notify_all);
    }

    /// A worker's whole life.
    pub(crate) fn serve(self: Arc<Self>, worker: usize) {
        let _seat = Seat { workers: self.clone(), worker: Some(worker) }.take();
        loop {
            let seen = self.news.load(SeqCst);
            // Finishing a job that has started frees memory sooner than starting another.
            if let Some(work) = self.shared_work_for(worker) {
                work.work(worker);
            } else if let Some(job) = self.ready.pop() {
                job();
            } else if self.stopping.load(SeqCst) {
                return;
            } else {
                self.await_news(seen);
            }
        }
    }

    fn shared_work_for(&self, worker: usize) -> Option<Arc<dyn Shared>> {
        let shared = self.shared.read().unwrap_or_else(PoisonError::into_inner);
        shared.iter().find(|work| work.has_work_for(worker)).cloned()
    }

    fn announce(&self, notify: fn(&Condvar)) {
        // A worker counts itself a sleeper before its last look at `news`, so one side always sees the other.
        self.news.fetch_add(1, SeqCst);
        sync::sequentially_consistent();
        if self.sleepers.load(SeqCst) > 0 {
            drop(lock(&self.bed));
            notify(&self.alarm);
        }
    }

    fn await_news(&self, seen: usize) {
        let (start, backoff) = (Instant::now(), Backoff::new());
        while start.elapsed() < SPIN {
            if self.news.load(SeqCst) != seen {
                return;
            }
            backoff.snooze();
        }
        let mut bed = lock(&self.bed);
        self.sleepers.fetch_add(1, SeqCst);
        sync::sequentially_consistent();
        while self.news.load(SeqCst) == seen {
            bed = self.alarm.wait(bed).unwrap_or_else(PoisonError::into_inner);
        }
        self.sleepers.fetch_sub(1, SeqCst);
    }
}
