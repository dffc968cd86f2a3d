//! Threads for jobs that spend their time waiting, and must not hold a worker up.

use std::sync::Arc;

use crossbeam::channel::{Sender, unbounded};

use crate::error::{Error, Result};
use crate::fork::{self, PerProcess, Thread};
use crate::workers::Seat;

type Task = Box<dyn FnOnce() + Send>;

/// One thread that runs the jobs [sent to it](crate::Job::on), in the order in which they become ready.
///
/// It suits jobs that feed a device. The thread ends with the last clone and the last job.
#[derive(Clone, Debug)]
pub struct Lane {
    name: Arc<str>,
    inbox: Arc<PerProcess<Result<Inbox>>>,
}

/// Where a lane's thread takes its jobs from.
#[derive(Clone, Debug)]
pub(crate) struct Inbox(Sender<Task>);

impl Lane {
    pub(crate) fn start(name: &str, seat: Seat) -> Result<Self> {
        Ok(Self { name: name.into(), inbox: Arc::new(PerProcess::new(Ok(Inbox::start(name, seat)?))) })
    }

    /// In a forked child, the first call starts the thread again.
    pub(crate) fn inbox(&self, seat: impl Fn() -> Seat) -> Result<Inbox> {
        self.inbox.get(|| Inbox::start(&self.name, seat())).clone()
    }
}

impl Inbox {
    fn start(name: &str, seat: Seat) -> Result<Self> {
        let (sender, tasks) = unbounded::<Task>();
        let serve = move || {
            fork::serve_jobs();
            let _seat = seat.take();
            tasks.into_iter().for_each(|task| task());
        };
        Thread::spawn(name, serve).map(|_| Self(sender)).map_err(Error::no_thread)
    }

    pub(crate) fn submit(&self, task: Task) {
        // The thread outlives every sender, since jobs cannot unwind into it.
        let _ = self.0.send(task);
    }
}
