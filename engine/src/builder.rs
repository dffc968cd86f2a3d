use std::env;

use crate::cores::cores;
use crate::error::{Error, Result};

const MAX_THREADS: usize = 1024;

/// An engine's settings, from [`Engine::builder`](crate::Engine::builder).
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    threads: Option<usize>,
    naive: Option<bool>,
    pub(crate) max_jobs: usize,
    pub(crate) max_bytes: usize,
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self { threads: None, naive: None, max_jobs: 1024, max_bytes: 256 << 20 }
    }

    /// The number of workers, from 1 to 1,024. The default is `MXRS_THREADS`, or else the number of cores that the
    /// process may use, without their hyperthreads.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// A naive engine finishes each job inside its push. The default is whether `MXRS_ENGINE` is `naive`.
    pub fn naive(mut self, naive: bool) -> Self {
        self.naive = Some(naive);
        self
    }

    /// A push blocks while this many jobs are pending. The default is 1,024.
    pub fn max_pending_jobs(mut self, jobs: usize) -> Self {
        self.max_jobs = jobs.max(1);
        self
    }

    /// A push blocks while it would bring the bytes that pending jobs hold past this. The default is 256 MiB.
    pub fn max_pending_bytes(mut self, bytes: usize) -> Self {
        self.max_bytes = bytes;
        self
    }

    pub(crate) fn thread_count(&self) -> Result<usize> {
        let threads = match (self.threads, setting("MXRS_THREADS")) {
            (Some(threads), _) => threads,
            (None, Some(text)) => {
                text.parse().map_err(|_| Error::Start(format!("MXRS_THREADS is {text:?}, which is not a number")))?
            }
            (None, None) => cores().min(MAX_THREADS),
        };
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::Start(format!("it runs 1 to {MAX_THREADS} threads, not {threads}")));
        }
        Ok(threads)
    }

    pub(crate) fn is_naive(&self) -> Result<bool> {
        match (self.naive, setting("MXRS_ENGINE").as_deref()) {
            (Some(naive), _) => Ok(naive),
            (None, None | Some("threaded")) => Ok(false),
            (None, Some("naive")) => Ok(true),
            (None, Some(other)) => Err(Error::Start(format!("MXRS_ENGINE is {other:?}, not threaded or naive"))),
        }
    }
}

fn setting(name: &str) -> Option<String> {
    env::var_os(name).map(|text| text.to_string_lossy().trim().to_lowercase()).filter(|text| !text.is_empty())
}
