//! Starts and ends MPI, on a thread that does nothing else.
//!
//! MPI must end on the thread that started it, but any thread may drop the last store. The calls in between may come
//! from any thread, one at a time.

use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use mpi::Threading;
use mpi::topology::SimpleCommunicator;
use mxrs_autograd::Result;
use mxrs_base::{bail, ensure};
use mxrs_engine::fork::Process;

/// MPI runs until this is dropped.
pub(super) struct Universe {
    /// The thread ends MPI once the sender is gone.
    keeper: Option<(Sender<()>, JoinHandle<()>)>,
    process: Process,
}

impl Universe {
    pub(super) fn start() -> Result<Self> {
        let ((tell_started, started), (end, ended)) = (mpsc::channel(), mpsc::channel());
        let keeper = thread::Builder::new().name("mxrs-mpi".into()).spawn(move || {
            if let Some((_universe, threading)) = mpi::initialize_with_threading(Threading::Serialized) {
                let _ = tell_started.send(threading);
                let _ = ended.recv();
            }
        })?;
        let universe = Self { keeper: Some((end, keeper)), process: Process::current() };
        let Ok(threading) = started.recv() else {
            bail!("MPI starts only once in a process; keep the first KVStore, and clone it");
        };
        ensure!(threading >= Threading::Serialized, "this MPI cannot be called from several threads in turn");
        Ok(universe)
    }

    pub(super) fn world(&self) -> SimpleCommunicator {
        SimpleCommunicator::world()
    }
}

impl Drop for Universe {
    fn drop(&mut self) {
        match self.keeper.take() {
            Some((end, keeper)) if self.process.is_current() => {
                drop(end);
                let _ = keeper.join();
            }
            // A forked child has no such thread, and must not end its parent's job.
            inherited => std::mem::forget(inherited),
        }
    }
}
