//! Threads for jobs that spend their time waiting, and must not hold a worker up.

use std::thread;

use crossbeam::channel::{Sender, unbounded};

use crate::error::{Error, Result};
use crate::workers::Seat;

type Task = Box<dyn FnOnce() + Send>;

/// One thread that runs the jobs [sent to it](crate::Job::on), in the order in which they become ready.
///
/// It suits jobs that feed a device. The thread ends with the last clone and the last job.
#[derive(Clone, Debug)]
pub struct Lane(Sender<Task>);

impl Lane {
    pub(crate) fn start(name: &str, seat: Seat) -> Result<Self> {
        let (sender, tasks) = unbounded::<Task>();
        let serve = move || {
            let _seat = seat.take();
            tasks.into_iter().for_each(|task| task());
        };
        let thread = thread::Builder::new().name(name.replace('\0', "")).spawn(serve);
        thread.map(|_| Self(sender)).map_err(|e| Error::Start(format!("the system refuses a thread: {e}")))
    }

    pub(crate) fn submit(&self, task: Task) {
        // The thread outlives every sender, since jobs cannot unwind into it.
        let _ = self.0.send(task);
    }
}
