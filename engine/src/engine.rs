use std::sync::{Arc, OnceLock};

use crate::backlog::Backlog;
use crate::builder::Builder;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::lane::Lane;
use crate::sync::Parker;
use crate::sync::thread::{self, JoinHandle};
use crate::var::{Access, Claims, Outcome, Var};
use crate::workers::{Seat, Workers};

/// Never dropped, so a program can leave `main` with jobs in flight and nothing is torn down under them.
static GLOBAL: OnceLock<Result<Engine>> = OnceLock::new();

/// Runs jobs on its workers as soon as their variables allow. Dropping it waits for them.
pub struct Engine {
    core: Arc<Core>,
    naive: bool,
    threads: Vec<JoinHandle<()>>,
}

struct Core {
    workers: Arc<Workers>,
    backlog: Backlog,
}

impl Builder {
    /// Starts an engine of its own.
    pub fn build(self) -> Result<Engine> {
        let workers = Arc::new(Workers::new(self.thread_count()?));
        let core = Core { workers: workers.clone(), backlog: Backlog::new(self.max_jobs, self.max_bytes) };
        let mut engine = Engine { core: Arc::new(core), naive: self.is_naive()?, threads: Vec::new() };
        for index in 0..workers.count {
            let workers = workers.clone();
            let thread = thread::Builder::new().name(format!("mxrs-{index}")).spawn(move || workers.serve(index));
            engine.threads.push(thread.map_err(|e| Error::Start(format!("the system refuses a thread: {e}")))?);
        }
        Ok(engine)
    }

    /// Starts the [global](Engine::global) engine. Fails if that has already started.
    pub fn build_global(self) -> Result<()> {
        GLOBAL.set(Ok(self.build()?)).map_err(|_| Error::Start("the global engine is already running".into()))
    }
}

impl Engine {
    /// The default settings, to be changed.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// The engine that arrays use. The first call starts it.
    pub fn global() -> Result<&'static Self> {
        GLOBAL.get_or_init(|| Builder::new().build()).as_ref().map_err(Error::clone)
    }

    /// The number of workers.
    pub fn threads(&self) -> usize {
        self.core.workers.count
    }

    /// Starts a thread of this name, for jobs that must not hold a worker up.
    pub fn lane(&self, name: &str) -> Result<Lane> {
        Lane::start(name, self.core.seat())
    }

    /// Queues a job behind the earlier ones that it conflicts with. Blocks while too much work is pending.
    pub fn push(&self, mut job: Job) {
        job.claims.normalise();
        let nested = Seat::is_taken();
        if nested {
            self.core.backlog.admit_now(job.bytes);
        } else {
            self.core.backlog.admit(job.bytes);
        }
        if !nested && (self.naive || job.tiny) {
            let acquired = if self.naive { acquire(&job.claims) } else { job.claims.try_acquire() };
            if acquired {
                let _seat = self.core.seat().take();
                return self.core.execute(job);
            }
        }
        let core = self.core.clone();
        job.claims.clone().acquire_then(move || match job.lane.take() {
            Some(lane) => lane.submit(Box::new(move || core.execute(job))),
            None => core.workers.clone().submit(Box::new(move || core.execute(job))),
        });
    }

    /// Waits for the jobs pushed so far that write `var`, and returns the failure that it holds, if any.
    pub fn wait_for(&self, var: &Var) -> Result<()> {
        self.read([var], || ())
    }

    /// Like [`wait_for`](Self::wait_for), but then calls `read` on this thread while later writers are held off.
    pub fn read<'a, R>(&self, vars: impl IntoIterator<Item = &'a Var>, read: impl FnOnce() -> R) -> Result<R> {
        struct Reading(Claims);
        impl Drop for Reading {
            fn drop(&mut self) {
                self.0.release(&Outcome::Done);
            }
        }

        let mut claims = Claims::default();
        vars.into_iter().for_each(|var| claims.add(var, Access::Read));
        claims.normalise();
        if !acquire(&claims) {
            return Err(Error::WaitInsideJob);
        }
        let reading = Reading(claims);
        if let Some(failure) = reading.0.inherited_failure() {
            return Err(failure.report());
        }
        let _seat = (!Seat::is_taken()).then(|| self.core.seat().take());
        Ok(read())
    }

    /// Waits for every job, and returns the first failure since the last call that no wait has reported.
    pub fn wait_all(&self) -> Result<()> {
        if Seat::is_taken() {
            return Err(Error::WaitInsideJob);
        }
        self.core.backlog.drain().map_or(Ok(()), |failure| Err(failure.report()))
    }
}

/// Blocks until this thread holds the variables. Inside a job, where that could deadlock, it only tries.
fn acquire(claims: &Claims) -> bool {
    if claims.try_acquire() {
        return true;
    }
    if Seat::is_taken() {
        return false;
    }
    let parker = Parker::new();
    let unparker = parker.unparker().clone();
    claims.acquire_then(move || unparker.unpark());
    parker.park();
    true
}

impl Core {
    fn seat(&self) -> Seat {
        Seat { workers: self.workers.clone(), worker: None }
    }

    fn execute(&self, job: Job) {
        let bytes = job.bytes;
        let (claims, outcome) = job.run();
        if let Outcome::Failed(failure) = &outcome {
            self.backlog.remember(failure);
        }
        claims.release(&outcome);
        self.backlog.retire(bytes);
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let (core, threads) = (self.core.clone(), std::mem::take(&mut self.threads));
        let finish = move || {
            core.backlog.drain();
            core.workers.stop();
            threads.into_iter().for_each(|thread| drop(thread.join()));
        };
        if Seat::is_taken() {
            // A job held the last handle, and it cannot wait for itself.
            drop(thread::Builder::new().spawn(finish));
        } else {
            finish();
        }
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Engine({} threads)", self.threads())
    }
}
