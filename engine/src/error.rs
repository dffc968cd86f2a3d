use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The result of an engine call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an engine call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A job failed: the one that was waited for, or one that it depends on.
    #[error("{0}")]
    Job(Failure),
    /// A job waited for work that had not finished, which could have waited for that job in turn.
    #[error("a job cannot wait for unfinished work; declare what it reads when pushing it")]
    WaitInsideJob,
    /// The engine cannot start as it was asked to.
    #[error("the engine cannot start: {0}")]
    Start(String),
}

impl Error {
    pub(crate) fn no_thread(error: std::io::Error) -> Self {
        Self::Start(format!("the system refuses a thread: {error}"))
    }
}

/// A job's error or panic. It stays with what the job should have written.
#[derive(Clone, Debug)]
pub struct Failure(Arc<Report>);

#[derive(Debug)]
struct Report {
    job: String,
    message: String,
    reported: AtomicBool,
}

impl Failure {
    pub(crate) fn new(job: &str, message: String) -> Self {
        Self(Arc::new(Report { job: job.into(), message, reported: AtomicBool::new(false) }))
    }

    /// The name of the job that failed.
    pub fn job(&self) -> &str {
        &self.0.job
    }

    /// The text of its error or its panic.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn is_reported(&self) -> bool {
        self.0.reported.load(Ordering::Relaxed)
    }

    pub(crate) fn report(self) -> Error {
        self.0.reported.store(true, Ordering::Relaxed);
        Error::Job(self)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed: {}", self.0.job, self.0.message)
    }
}
