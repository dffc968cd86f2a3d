use std::sync::{Arc, OnceLock};

use crate::backlog::Backlog;
use crate::builder::Builder;
use crate::error::{Error, Result};
use crate::fork::{self, Pass, PerProcess, Thread, Ticket};
use crate::job::Job;
use crate::lane::Lane;
use crate::sync::Parker;
use crate::var::{Access, Claims, Outcome, Var};
use crate::workers::{Seat, Workers};

/// Never dropped, so a program can leave `main` with jobs in flight and nothing is torn down under them.
static GLOBAL: OnceLock<Result<Engine>> = OnceLock::new();

/// Runs jobs on its workers as soon as their variables allow. Dropping it waits for them.
///
/// A `fork` waits for them too, and the child starts workers of its own.
pub struct Engine {
    crew: PerProcess<Result<Crew>>,
    backlog: Arc<Backlog>,
    threads: usize,
    naive: bool,
}

/// The threads that an engine has in one process.
struct Crew {
    core: Arc<Core>,
    threads: Vec<Thread>,
}

struct Core {
    workers: Arc<Workers>,
    backlog: Arc<Backlog>,
}

impl Builder {
    /// Starts an engine of its own.
    pub fn build(self) -> Result<Engine> {
        let (threads, naive) = (self.thread_count()?, self.is_naive()?);
        let backlog = Arc::new(Backlog::new(self.max_jobs, self.max_bytes));
        Ok(Engine { crew: PerProcess::new(Ok(Crew::start(threads, &backlog)?)), backlog, threads, naive })
    }

    /// Starts the [global](Engine::global) engine. Fails if that has already started.
    pub fn build_global(self) -> Result<()> {
        let _pass = Pass::take();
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
        let start = || {
            let _pass = Pass::take();
            GLOBAL.get_or_init(|| Builder::new().build())
        };
        let engine = GLOBAL.get().unwrap_or_else(start).as_ref().map_err(Error::clone)?;
        engine.core().map(|_| engine)
    }

    /// The number of workers.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Starts a thread of this name, for jobs that must not hold a worker up.
    pub fn lane(&self, name: &str) -> Result<Lane> {
        Lane::start(name, self.core()?.seat())
    }

    /// Fails only in a forked child.
    fn core(&self) -> Result<&Arc<Core>> {
        let crew = self.crew.get(|| match fork::is_torn() {
            true => Err(Error::Start("this process was forked from inside a job, a read or a trace".into())),
            false => Crew::start(self.threads, &self.backlog),
        });
        crew.as_ref().map(|crew| &crew.core).map_err(Error::clone)
    }

    /// Queues a job behind the earlier ones that it conflicts with. Blocks while too much work is pending.
    pub fn push(&self, mut job: Job) {
        let pass = Pass::take();
        // Every later wait gives this error.
        let Ok(core) = self.core() else { return };
        let inbox = match job.lane.take().map(|lane| lane.inbox(|| core.seat())).transpose() {
            Ok(inbox) => inbox,
            Err(error) => return self.push(job.failing(error)),
        };
        job.claims.normalise();
        let nested = Seat::is_taken();
        if nested {
            self.backlog.admit_now(job.bytes);
        } else {
            self.backlog.admit(job.bytes);
        }
        if !nested && (self.naive || job.tiny) {
            let acquired = if self.naive { acquire(&job.claims) } else { job.claims.try_acquire() };
            if acquired {
                let _seat = core.seat().take();
                return core.execute(job);
            }
        }
        let (core, ticket) = (core.clone(), Ticket::under(&pass));
        job.claims.clone().acquire_then(move || {
            let workers = core.workers.clone();
            let task = Box::new(move || {
                core.execute(job);
                drop(ticket);
            });
            match inbox {
                Some(inbox) => inbox.submit(task),
                None => workers.submit(task),
            }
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

        let (_pass, core) = (Pass::take(), self.core()?);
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
        let _seat = (!Seat::is_taken()).then(|| core.seat().take());
        Ok(read())
    }

    /// Waits for every job, and returns the first failure since the last call that no wait has reported.
    pub fn wait_all(&self) -> Result<()> {
        if Seat::is_taken() {
            return Err(Error::WaitInsideJob);
        }
        let (_pass, core) = (Pass::take(), self.core()?);
        core.backlog.drain().map_or(Ok(()), |failure| Err(failure.report()))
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

impl Crew {
    fn start(count: usize, backlog: &Arc<Backlog>) -> Result<Self> {
        let workers = Arc::new(Workers::new(count));
        let core = Arc::new(Core { workers: workers.clone(), backlog: backlog.clone() });
        let mut crew = Self { core, threads: Vec::new() };
        for index in 0..count {
            let workers = workers.clone();
            let serve = move || {
                fork::serve_jobs();
                workers.serve(index);
            };
            crew.threads.push(Thread::spawn(&format!("mxrs-{index}"), serve).map_err(Error::no_thread)?);
        }
        Ok(crew)
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        let (core, threads) = (self.core.clone(), std::mem::take(&mut self.threads));
        let finish = move || {
            let _pass = Pass::take();
            core.backlog.drain();
            core.workers.stop();
            threads.into_iter().for_each(Thread::join);
        };
        if Seat::is_taken() {
            // A job held the last handle, and it cannot wait for itself.
            drop(Thread::spawn("mxrs-finish", finish));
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
