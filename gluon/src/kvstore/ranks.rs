//! Keeps the ranks in step.
//!
//! They meet before each exchange, and compare a hash of what they are about to do. A rank that fails or ends goes to
//! the next meeting too, and says so. So none waits for data that will not come, and all learn the same reason.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use mxrs_autograd::{Context, Error, Result};
use mxrs_engine::fork::{Held, Process, lock};
use mxrs_ops::launch::Team;

/// The collective operations of a job. Every rank must call the same ones, with the same lengths unless said otherwise.
pub(super) trait Transport: Send {
    /// A `patient` call waits for the others however long they take.
    fn max(&self, own: [u64; 3], patient: bool) -> [u64; 3];
    fn sum_f32(&self, own: &[f32], sums: &mut [f32]);
    fn sum_f64(&self, own: &[f64], sums: &mut [f64]);
    /// Of any lengths.
    fn gather(&self, own: &[u8]) -> Result<Vec<Vec<u8>>>;
    /// Replaces the bytes with rank 0's, of any length.
    fn broadcast(&self, bytes: &mut Vec<u8>);
}

/// Where a process stands in its job and on its machine.
pub(super) struct Place {
    pub(super) rank: usize,
    pub(super) count: usize,
    pub(super) local_rank: usize,
    pub(super) cores: usize,
    pub(super) leaves_cores_idle: bool,
}

pub(super) struct Ranks {
    pub(super) place: Place,
    /// How long a rank waits for the others.
    timeout: Duration,
    link: Mutex<Link>,
    /// From the first sum on a GPU.
    team: OnceLock<Option<Team>>,
}

struct Link {
    transport: Box<dyn Transport>,
    /// A forked child is no rank.
    process: Process,
    /// Why the job is over.
    failure: Option<String>,
}

/// The transport, for the one exchange that the ranks have agreed on.
pub(super) struct Meeting<'a>(Held<MutexGuard<'a, Link>>);

impl Deref for Meeting<'_> {
    type Target = dyn Transport;

    fn deref(&self) -> &Self::Target {
        &*self.0.transport
    }
}

/// Why a rank has come to a meeting.
const EXCHANGE: u8 = 0;
const FAILED: u8 = 1;
const ENDED: u8 = 2;

/// That, and the subject of an exchange or the reason for a failure, and the facts that must agree.
type Notice = (u8, String, Vec<String>);

impl Ranks {
    #[cfg(feature = "mpi")]
    pub(super) fn new(place: Place, timeout: Duration, transport: impl Transport + 'static) -> Self {
        let link = Link { transport: Box::new(transport), process: Process::current(), failure: None };
        Self { place, timeout, link: Mutex::new(link), team: OnceLock::new() }
    }

    /// Waits for the others, and fails unless all have come with this subject and these facts.
    pub(super) fn meet(&self, subject: &str, facts: &[String]) -> Result<Meeting<'_>> {
        let mut link = lock(&self.link);
        link.meet(EXCHANGE, subject, facts).map_or(Ok(Meeting(link)), |failure| Err(Error::Invalid(failure)))
    }

    /// The ranks' GPUs, if NCCL can join them. The first call settles that with the others, and which GPU is meant.
    pub(super) fn team(&self, context: Context, subject: &str) -> Result<Option<&Team>> {
        if let Some(team) = self.team.get() {
            return Ok(team.as_ref());
        }
        let meeting = self.meet(subject, &["its first on a GPU".into()])?;
        let team = Team::form(context, self.place.rank, self.timeout, &|bytes| meeting.gather(bytes))?;
        Ok(self.team.get_or_init(|| team).as_ref())
    }

    pub(super) fn has_team(&self) -> bool {
        self.team.get().is_some_and(Option::is_some)
    }

    /// Tells the others, unless the job is over already, and returns its first failure.
    pub(super) fn fail(&self, reason: String) -> Error {
        let failure = lock(&self.link).meet(FAILED, &reason, &[]);
        Error::Invalid(failure.unwrap_or(reason))
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        lock(&self.link).meet(ENDED, "", &[]);
    }
}

impl Link {
    /// Returns the job's failure, if it has one now.
    fn meet(&mut self, kind: u8, text: &str, facts: &[String]) -> Option<String> {
        if !self.process.is_current() {
            return Some("a forked child cannot take part in its parent's job".into());
        }
        if self.failure.is_none() {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((kind, text, facts));
            // A rank that is done may wait for hours while another evaluates or saves.
            let [highest, not_lowest, kinds] = self.transport.max([hash, !hash, kind.into()], kind == ENDED);
            if highest != !not_lowest || kinds == u64::from(FAILED) {
                self.failure = self.compare_in_full(kind, text, facts).unwrap_or_else(|error| Some(error.to_string()));
            }
        }
        self.failure.clone()
    }

    fn compare_in_full(&self, kind: u8, text: &str, facts: &[String]) -> Result<Option<String>> {
        let notices = self.transport.gather(serde_json::json!([kind, text, facts]).to_string().as_bytes())?;
        let notices: Result<Vec<Notice>, _> = notices.iter().map(|bytes| serde_json::from_slice(bytes)).collect();
        Ok(verdict(&notices.map_err(|_| Error::Invalid("the ranks run different versions of mxrs".into()))?))
    }
}

/// What is wrong, given each rank's notice. Nothing need be, since two builds may hash differently.
fn verdict(notices: &[Notice]) -> Option<String> {
    let differing = notices.iter().position(|notice| *notice != notices[0]);
    let first = |kind: u8| notices.iter().position(|notice| notice.0 == kind);
    if let Some(rank) = first(FAILED) {
        let reason = &notices[rank].1;
        return Some(differing.map_or(reason.clone(), |_| format!("rank {rank}: {reason}")));
    }
    let rank = differing?;
    let ((_, subject, facts), (_, other_subject, other_facts)) = (&notices[0], &notices[rank]);
    Some(if let Some(rank) = first(ENDED) {
        format!("rank {rank} has ended before the others")
    } else if subject != other_subject {
        format!("the ranks are out of step: rank 0 is at the {subject}, but rank {rank} at the {other_subject}")
    } else {
        let at = facts.iter().zip(other_facts).take_while(|(fact, other)| fact == other).count();
        let [fact, other] = [facts, other_facts].map(|facts| facts.get(at).map_or("nothing more", String::as_str));
        format!("the ranks' {subject} differ: rank 0 has {fact}, but rank {rank} has {other}")
    })
}
