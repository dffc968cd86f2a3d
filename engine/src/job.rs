use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, Failure};
use crate::lane::Lane;
use crate::var::{Access, Claims, Outcome, Var};

/// What a job's closure returns.
pub type JobResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// A closure and the variables that it uses. The closure must own everything that it touches.
#[must_use = "a job does nothing until it is pushed"]
pub struct Job {
    name: Cow<'static, str>,
    work: Box<dyn FnOnce() -> JobResult + Send>,
    pub(crate) claims: Claims,
    pub(crate) bytes: usize,
    pub(crate) tiny: bool,
    pub(crate) lane: Option<Lane>,
}

impl Job {
    /// A job that uses no variable yet. Errors call it `name`.
    pub fn new(name: impl Into<Cow<'static, str>>, work: impl FnOnce() -> JobResult + Send + 'static) -> Self {
        Self { name: name.into(), work: Box::new(work), claims: Claims::default(), bytes: 0, tiny: false, lane: None }
    }

    /// Declares a variable that the job uses.
    pub fn uses(mut self, var: &Var, access: Access) -> Self {
        self.claims.add(var, access);
        self
    }

    /// Declares how much memory the job keeps alive while it is pending, for back-pressure.
    pub fn holds_bytes(mut self, bytes: usize) -> Self {
        self.bytes = bytes;
        self
    }

    /// A tiny job runs on the pushing thread when nothing is ahead of it, which saves waking a worker.
    pub fn tiny(mut self, tiny: bool) -> Self {
        self.tiny = tiny;
        self
    }

    /// Has a lane's thread run the job, where a worker would.
    pub fn on(mut self, lane: &Lane) -> Self {
        self.lane = Some(lane.clone());
        self
    }

    /// The same job, except that it only gives this error.
    pub(crate) fn failing(self, error: Error) -> Self {
        Self { work: Box::new(move || Err(error.into())), ..self }
    }

    /// Runs or skips a job that holds its variables. What the closure owned is freed before this returns.
    pub(crate) fn run(self) -> (Claims, Outcome) {
        let Self { name, work, claims, .. } = self;
        // Dropping a skipped closure runs the user's code too, so it is inside the guard.
        let outcome = catch_unwind(AssertUnwindSafe(|| match claims.inherited_failure() {
            Some(failure) => {
                drop(work);
                Outcome::Skipped(failure)
            }
            None => work().map_or_else(|e| Outcome::Failed(Failure::new(&name, e.to_string())), |()| Outcome::Done),
        }));
        (claims, outcome.unwrap_or_else(|panic| Outcome::Failed(Failure::new(&name, describe(&*panic)))))
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Job({})", self.name)
    }
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    format!("it panicked: {}", text.unwrap_or("no message"))
}
