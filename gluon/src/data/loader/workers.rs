//! Threads that do numbered tasks a bounded way ahead, and hand the results over in order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use mxrs_autograd::{Error, Result};
use mxrs_ops::internal::lock;
use mxrs_storage::Pool;

const MOST_THREADS: usize = 1024;

/// Takes its number, and a flag that says when its result is no longer wanted. It must not panic.
type Task<T> = Box<dyn Fn(usize, &AtomicBool) -> T + Send + Sync>;

pub(super) struct Workers<T> {
    shared: Arc<Shared<T>>,
    threads: Vec<JoinHandle<()>>,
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
    ) -> Result<Self> {
        let ahead = ahead.max(1);
        let shared = Shared {
            task: Box::new(task),
            count,
            ahead,
            abandoned: AtomicBool::new(false),
            queue: Mutex::new(Queue { started: 0, taken: 0, results: BTreeMap::new() }),
            has_room: Condvar::new(),
            has_result: Condvar::new(),
        };
        let mut workers = Self { shared: Arc::new(shared), threads: Vec::new() };
        for _ in 0..threads.min(ahead).min(count).min(MOST_THREADS) {
            let shared = workers.shared.clone();
            let spawned = thread::Builder::new().name("mxrs-data".into()).spawn(move || shared.work());
            let refused = |error| Error::Invalid(format!("a data loader cannot start a thread: {error}"));
            workers.threads.push(spawned.map_err(refused)?);
        }
        Ok(workers)
    }
}

impl<T> Shared<T> {
    fn work(&self) {
        Pool::serve_as_loader();
        while let Some(number) = self.claim() {
            let result = (self.task)(number, &self.abandoned);
            lock(&self.queue).results.insert(number, result);
            self.has_result.notify_one();
        }
    }

    /// Sleeps until the next task may start. Gives nothing once there is none to do.
    fn claim(&self) -> Option<usize> {
        let mut queue = lock(&self.queue);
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

impl<T> Iterator for Workers<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let shared = &*self.shared;
        let mut queue = lock(&shared.queue);
        let number = Some(queue.taken).filter(|&number| number < shared.count)?;
        if !self.threads.is_empty() {
            let waited = shared.has_result.wait_while(queue, |queue| !queue.results.contains_key(&number));
            queue = waited.unwrap_or_else(PoisonError::into_inner);
        }
        queue.taken += 1;
        let result = queue.results.remove(&number);
        drop(queue);
        shared.has_room.notify_one();
        Some(result.unwrap_or_else(|| (shared.task)(number, &shared.abandoned)))
    }
}

impl<T> Drop for Workers<T> {
    fn drop(&mut self) {
        // Under the lock, so that no thread is between reading the flag and going to sleep.
        let queue = lock(&self.shared.queue);
        self.shared.abandoned.store(true, Ordering::Relaxed);
        drop(queue);
        self.shared.has_room.notify_all();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
