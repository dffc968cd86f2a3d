//! The transport, on MPI's collective operations.

use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use mpi::Count;
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::request::{Request, Scope, scope};
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};
use mxrs_autograd::{Error, Result};
use mxrs_base::{bail, ensure};
use mxrs_engine::Engine;
use mxrs_engine::fork::{Lazy, PerProcess};

use super::ranks::{Ranks, Transport};
use super::universe::Universe;
use super::{cores, launcher};

const TIMEOUT_VARIABLE: &str = "MXRS_KVSTORE_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The most elements in one operation. MPI counts them in 32 bits.
const PIECE: usize = 1 << 22;
/// For how long a wait polls without sleeping, and the longest that it then sleeps at a time.
const SPIN: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_micros(500);

struct Mpi {
    universe: Universe,
    timeout: Duration,
}

/// Starts MPI, or gives the job that this process is in already.
pub(super) fn join() -> Result<Arc<Ranks>> {
    // This lock must not hold a fork back, since MPI may fork as it starts, on another thread.
    static JOINED: Lazy<PerProcess<Mutex<Weak<Ranks>>>> = Lazy::new(|| PerProcess::new(Mutex::default()));
    let mut joined = JOINED.get(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(ranks) = joined.upgrade() {
        return Ok(ranks);
    }
    let timeout = timeout()?;
    let universe = Universe::start()?;
    let world = universe.world();
    if let Some(announced) = launcher::announcement().filter(|_| world.size() == 1) {
        bail!(
            "this is one of several processes ({announced}), but MPI sees only this one; start them with the mpirun of \
             the MPI that mxrs was built with, or with `srun --mpi=pmix`"
        );
    }
    let transport = Mpi { universe, timeout };
    let machine = mpi::environment::processor_name().unwrap_or_default();
    let place = cores::place(&transport, world.rank() as usize, &machine)?;
    if std::env::var_os("MXRS_THREADS").is_none_or(|threads| threads.is_empty()) {
        // An engine that is running already keeps its threads.
        drop(Engine::builder().threads(place.cores).build_global());
    }
    let ranks = Arc::new(Ranks::new(place, timeout, transport));
    *joined = Arc::downgrade(&ranks);
    Ok(ranks)
}

fn timeout() -> Result<Duration> {
    let Some(text) = std::env::var_os(TIMEOUT_VARIABLE).filter(|text| !text.is_empty()) else {
        return Ok(DEFAULT_TIMEOUT);
    };
    let seconds = text.to_str().and_then(|text| text.trim().parse().ok()).filter(|&seconds| seconds > 0);
    let wrong = || Error::Invalid(format!("{TIMEOUT_VARIABLE} is {text:?}, which is not a number of seconds above 0"));
    seconds.map(Duration::from_secs).ok_or_else(wrong)
}

impl Mpi {
    /// Polls and sleeps by turns. MPI's own wait spins, which would take a core from the backward pass.
    fn wait<'a, D: ?Sized>(&self, mut request: Request<'a, D, impl Scope<'a>>, timeout: Duration) {
        let start = Instant::now();
        while let Err(pending) = request.test() {
            request = pending;
            let waited = start.elapsed();
            if waited > timeout {
                self.give_up();
            } else if waited > SPIN {
                std::thread::sleep((waited / 16).min(LONGEST_NAP));
            }
        }
    }

    /// A collective operation cannot be cancelled, so there is no returning an error from one.
    fn give_up(&self) -> ! {
        let (world, seconds) = (self.universe.world(), self.timeout.as_secs());
        let _ = writeln!(
            std::io::stderr(),
            "mxrs: rank {} has waited {seconds} s for the others, and ends the job; {TIMEOUT_VARIABLE} sets that limit",
            world.rank()
        );
        world.abort(1)
    }

    fn reduce<T: Equivalence>(&self, own: &[T], results: &mut [T], operation: SystemOperation, timeout: Duration) {
        let world = self.universe.world();
        for (own, results) in own.chunks(PIECE).zip(results.chunks_mut(PIECE)) {
            scope(|scope| self.wait(world.immediate_all_reduce_into(scope, own, results, operation), timeout));
        }
    }

    fn lengths(&self, own: usize) -> Vec<usize> {
        let (world, own) = (self.universe.world(), own as u64);
        let mut lengths = vec![0u64; world.size() as usize];
        scope(|scope| self.wait(world.immediate_all_gather_into(scope, &own, &mut lengths[..]), self.timeout));
        lengths.into_iter().map(|len| len as usize).collect()
    }
}

impl Transport for Mpi {
    fn max(&self, own: [u64; 3], patient: bool) -> [u64; 3] {
        let mut highest = [0; 3];
        self.reduce(&own, &mut highest, SystemOperation::max(), if patient { Duration::MAX } else { self.timeout });
        highest
    }

    fn sum_f32(&self, own: &[f32], sums: &mut [f32]) {
        self.reduce(own, sums, SystemOperation::sum(), self.timeout);
    }

    fn sum_f64(&self, own: &[f64], sums: &mut [f64]) {
        self.reduce(own, sums, SystemOperation::sum(), self.timeout);
    }

    fn gather(&self, own: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (world, lengths) = (self.universe.world(), self.lengths(own.len()));
        let total: usize = lengths.iter().sum();
        ensure!(
            Count::try_from(total).is_ok(),
            "the ranks have {total} bytes to gather, and MPI takes less than 2 GiB"
        );
        let counts: Vec<_> = lengths.iter().map(|&len| len as Count).collect();
        let starts: Vec<_> =
            counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count))).collect();
        let mut all = vec![0u8; total];
        let mut parts = PartitionMut::new(&mut all[..], &counts[..], &starts[..]);
        scope(|scope| self.wait(world.immediate_all_gather_varcount_into(scope, own, &mut parts), self.timeout));
        Ok(starts.iter().zip(lengths).map(|(&start, len)| all[start as usize..][..len].to_vec()).collect())
    }

    fn broadcast(&self, bytes: &mut Vec<u8>) {
        let world = self.universe.world();
        bytes.resize(self.lengths(bytes.len())[0], 0);
        for piece in bytes.chunks_mut(PIECE) {
            scope(|scope| self.wait(world.process_at_rank(0).immediate_broadcast_into(scope, piece), self.timeout));
        }
    }
}
