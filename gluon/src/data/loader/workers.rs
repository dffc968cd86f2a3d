//! Threads that do numbered tasks a bounded way ahead, and hand the results over in order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use mxrs_autograd::{Error, Result};
use mxrs_engine::fork::{PerProcess, Thread};
use mxrs_storage::Pool;

const MOST_THREADS: usize = 1024;

/// Takes its number, and a flag that says when its result is no longer wanted. It must not panic.
type Task<T> = Arc<dyn Fn(usize, &AtomicBool) -> T + Send + Sync>;

/// Gives each task's result. If the threads cannot start, it gives that error and ends.
pub(super) struct Workers<T> {
    plan: Plan<T>,
    /// A forked child starts its own, which do again what the parent's had done ahead.
    crew: PerProcess<Result<Crew<T>, String>>,
}

struct Plan<T> {
    task: Task<T>,
    /// The tasks whose results have not been taken.
    left: Range<usize>,
    threads: usize,
    ahead: usize,
}

struct Crew<T> {
    shared: Arc<Shared<T>>,
    threads: Vec<Thread>,
}

struct Shared<T> {
    task: Task<T>,
    count: usize,
    ahead: usize,
    abandoned: AtomicBool,
    queue: Mutex<Queue<T>>,
    has_room: Condvar,
    has_result: Condvar,
}

struct Queue<T> {
    started: usize,
    taken: usize,
    results: BTreeMap<usize, T>,
}

impl<T: Send + 'static> Workers<T> {
    /// At most `ahead` tasks are started and not yet taken. Without threads, each runs when it is asked for.
    pub(super) fn start(
        count: usize,
        threads: usize,
        ahead: usize,
        task: impl Fn(usize, &AtomicBool) -> T + Send + Sync + 'static,
    ) -> Self {
        let plan = Plan { task: Arc::new(task), left: 0..count, threads, ahead: ahead.max(1) };
        Self { crew: PerProcess::new(plan.start()), plan }
    }
}

impl<T: Send + 'static> Plan<T> {
    fn start(&self) -> Result<Crew<T>, String> {
        let shared = Shared {
            task: self.task.clone(),
            count: self.left.end,
            ahead: self.ahead,
            abandoned: AtomicBool::new(false),
            queue: Mutex::new(Queue { started: self.left.start, taken: self.left.start, results: BTreeMap::new() }),
            has_room: Condvar::new(),
            has_result: Condvar::new(),
        };
        let mut crew = Crew { shared: Arc::new(shared), threads: Vec::new() };
        for _ in 0..self.threads.min(self.ahead).min(self.left.len()).min(MOST_THREADS) {
            let shared = crew.shared.clone();
            let spawned = Thread::spawn("mxrs-data", move || shared.work());
            crew.threads.push(spawned.map_err(|error| format!("a data loader cannot start a thread: {error}"))?);
        }
        Ok(crew)
    }
}

impl<T> Shared<T> {
    /// A fork need not wait for this lock, since no child uses it.
    fn queue(&self) -> MutexGuard<'_, Queue<T>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        Pool::serve_as_loader();
        while let Some(number) = self.claim() {
            let result = (self.task)(number, &self.abandoned);
            self.queue().results.insert(number, result);
            self.has_result.notify_one();
        }
    }

    /// Sleeps until the next task may start. Gives nothing once there is none to do.
    fn claim(&self) -> Option<usize> {
        let mut queue = self.queue();
        while queue.started < self.count && !self.abandoned.load(Ordering::Relaxed) {
            if queue.started - queue.taken < self.ahead {
                queue.started += 1;
                return Some(queue.started - 1);
            }
            queue = self.has_room.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }
}

impl<T> Crew<T> {
    fn take(&self, number: usize) -> T {
        let shared = &*self.shared;
        let mut queue = shared.queue();
        if !self.threads.is_empty() {
            let waited = shared.has_result.wait_while(queue, |queue| !queue.results.contains_key(&number));
            queue = waited.unwrap_or_else(PoisonError::into_inner);
        }
        queue.taken += 1;
        let result = queue.results.remove(&number);
        drop(queue);
        shared.has_room.notify_one();
        result.unwrap_or_else(|| (shared.task)(number, &shared.abandoned))
    }
}

impl<T: Send + 'static> Iterator for Workers<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let number = self.plan.left.clone().next()?;
        let crew = self.crew.get(|| self.plan.start()).as_ref();
        self.plan.left.start = if crew.is_ok() { number + 1 } else { self.plan.left.end };
        Some(crew.map(|crew| crew.take(number)).map_err(|reason| Error::Invalid(reason.clone())))
    }
}

impl<T> Drop for Crew<T> {
    fn drop(&mut self) {
        // Under the lock, so that no thread is between reading the flag and going to sleep.
        let queue = self.shared.queue();
        self.shared.abandoned.store(true, Ordering::Relaxed);
        drop(queue);
        self.shared.has_room.notify_all();
        self.threads.drain(..).for_each(Thread::join);
    }
}
