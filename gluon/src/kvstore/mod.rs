//! Sums and copies arrays among the devices of a process, and among the processes of an MPI job.

mod buckets;
#[cfg(feature = "mpi")]
mod cores;
mod launcher;
#[cfg(feature = "mpi")]
mod mpi;
mod ranks;
#[cfg(feature = "mpi")]
mod universe;

use std::fmt::{self, Display};
use std::sync::Arc;

use mxrs_autograd::internal::untraced;
use mxrs_autograd::sparse::AnyArray;
use mxrs_autograd::{Array, Context, DType, Error, NDArray, Result, Spec};
use mxrs_base::{bail, ensure};
use mxrs_storage::View;

use self::ranks::Ranks;

/// Sums and copies arrays among devices and, on MPI, among processes, which are called ranks.
///
/// Every rank makes the same calls in the same order, which takes the place of MXNet's keys. A call waits for the other
/// ranks. It fails on all of them if one has made another call, has [aborted](Self::abort) or has dropped its store,
/// and so does every later call. Clones are the same store.
///
/// ```
/// use mxrs_gluon::prelude::*;
///
/// let replicas = [NDArray::ones([2], Context::cpu(0))?, NDArray::ones([2], Context::cpu(1))?];
/// KVStore::local().pushpull(&[&replicas])?;
/// assert_eq!(replicas[1].to_vec::<f32>()?, [2.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default)]
pub struct KVStore {
    ranks: Option<Arc<Ranks>>,
}

impl KVStore {
    /// For the devices of this process alone.
    pub fn local() -> Self {
        Self::default()
    }

    /// For all the processes of an MPI job. It needs the feature `mpi`.
    ///
    /// Call it before any work on arrays, so that the engine starts with this rank's share of the cores.
    /// MPI ends when the last clone is dropped, and cannot start again.
    pub fn mpi() -> Result<Self> {
        #[cfg(feature = "mpi")]
        return Ok(Self { ranks: Some(mpi::join()?) });
        #[cfg(not(feature = "mpi"))]
        bail!(
            "{}this build of mxrs has no MPI; install Open MPI and libclang, and build with `--features mpi`",
            launcher::announcement()
                .map_or(String::new(), |it| format!("this is one of several processes ({it}), but "))
        )
    }

    /// [`mpi`](Self::mpi) if `mpirun`, `mpiexec` or `srun` has started several processes, or else
    /// [`local`](Self::local).
    pub fn from_launcher() -> Result<Self> {
        if launcher::announcement().is_some() { Self::mpi() } else { Ok(Self::local()) }
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.ranks.as_ref().map_or(0, |ranks| ranks.place.rank)
    }

    /// The number of processes.
    pub fn num_workers(&self) -> usize {
        self.ranks.as_ref().map_or(1, |ranks| ranks.place.count)
    }

    /// This process's number among those on its machine, by which it can choose a GPU.
    pub fn local_rank(&self) -> usize {
        self.ranks.as_ref().map_or(0, |ranks| ranks.place.local_rank)
    }

    /// The cores that this process may run on, over the number of ranks that may run on the same ones.
    pub fn cores(&self) -> usize {
        self.ranks.as_ref().map_or_else(mxrs_engine::cores, |ranks| ranks.place.cores)
    }

    /// Whether the launcher has bound the ranks of this machine so narrowly that they leave many of its cores idle.
    pub fn leaves_cores_idle(&self) -> bool {
        self.ranks.as_ref().is_some_and(|ranks| ranks.place.leaves_cores_idle)
    }

    /// Whether sums on GPUs go through NCCL, and not through host memory. The first such sum settles it.
    pub fn uses_nccl(&self) -> bool {
        self.others().is_some_and(Ranks::has_team)
    }

    /// The other ranks, if there are any.
    fn others(&self) -> Option<&Ranks> {
        self.ranks.as_deref().filter(|ranks| ranks.place.count > 1)
    }

    /// Runs this rank's part of a call. If that fails, the others must not wait for it.
    pub(crate) fn or_abort<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<R> {
        untraced(body).map_err(|error| if self.others().is_some() { self.abort(error) } else { error })
    }

    /// Overwrites each replica of each value with the sum of that value's replicas on all ranks.
    ///
    /// Replicas are alike but for their device. The values are sent in their order, each as soon as it is computed.
    pub fn pushpull(&self, values: &[impl AsRef<[NDArray]>]) -> Result<()> {
        self.reduce(values)?;
        self.or_abort(|| values.iter().try_for_each(|replicas| copy_first(replicas.as_ref())))
    }

    /// [`pushpull`](Self::pushpull), but only to the first replica of each value.
    pub(crate) fn reduce(&self, values: &[impl AsRef<[NDArray]>]) -> Result<()> {
        self.or_abort(|| {
            let firsts = firsts(values)?;
            for (sum, replicas) in firsts.iter().zip(values) {
                for replica in &replicas.as_ref()[1..] {
                    sum.accumulate(replica.as_in_context(sum.context())?.array()?)?;
                }
            }
            self.others().map_or(Ok(()), |ranks| buckets::sum(ranks, &firsts))
        })
    }

    /// Overwrites each replica of each value with the first that rank 0 has.
    pub fn broadcast(&self, values: &[impl AsRef<[NDArray]>]) -> Result<()> {
        self.or_abort(|| {
            for (first, replicas) in firsts(values)?.into_iter().zip(values) {
                if let Some(ranks) = self.others() {
                    let own = || Array::read_all(&[first], |views| Ok(views[0].bytes().to_vec()));
                    let mut bytes = if self.rank() == 0 { own()? } else { Vec::new() };
                    ranks.meet("arrays to broadcast", &[first.spec().to_string()])?.broadcast(&mut bytes);
                    if self.rank() > 0 {
                        first.assign(&host_array(first.spec(), &bytes)?)?;
                    }
                }
                copy_first(replicas.as_ref())?;
            }
            Ok(())
        })
    }

    /// Overwrites some rows of each replica with those of the first, at the cost of those rows. Every rank has the
    /// whole of a value, so this one call does not involve the others.
    pub fn row_sparse_pull(&self, replicas: &[NDArray], row_ids: &NDArray) -> Result<()> {
        untraced(|| {
            let first = NDArray::from(firsts(&[replicas])?[0].clone());
            let pulled = AnyArray::from(first.clone()).retain(&row_ids.as_in_context(first.context())?)?;
            replicas[1..].iter().try_for_each(|replica| {
                let [indices, rows] = [pulled.indices()?, pulled.data()?].map(|it| it.as_in_context(replica.context()));
                AnyArray::from(replica.clone()).set_rows(&indices?, &rows?)
            })
        })
    }

    /// Overwrites numbers, such as the counts behind a metric, with their sums over the ranks.
    pub fn allreduce(&self, numbers: &mut [f64]) -> Result<()> {
        self.allreduce_about("numbers to sum", &[format!("{} of them", numbers.len())], numbers)
    }

    /// [`check_same`](Self::check_same) and [`allreduce`](Self::allreduce) in one. The facts must settle the length.
    pub(crate) fn allreduce_about(&self, subject: &str, facts: &[String], numbers: &mut [f64]) -> Result<()> {
        let Some(ranks) = self.others() else { return Ok(()) };
        let own = numbers.to_vec();
        ranks.meet(subject, facts)?.sum_f64(&own, numbers);
        Ok(())
    }

    /// The bytes of every rank, in the ranks' order. Together they must be less than 2 GiB.
    pub fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.others().map_or_else(|| Ok(vec![bytes.into()]), |ranks| ranks.meet("bytes to gather", &[])?.gather(bytes))
    }

    /// The bytes that rank 0 gives.
    pub fn broadcast_bytes(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        if let Some(ranks) = self.others() {
            ranks.meet("bytes to broadcast", &[])?.broadcast(&mut bytes);
        }
        Ok(bytes)
    }

    /// Fails unless every rank has the same facts, with `the ranks' SUBJECT differ: rank 0 has FACT, but rank 1 has …`.
    pub fn check_same(&self, subject: &str, facts: &[String]) -> Result<()> {
        self.others().map_or(Ok(()), |ranks| ranks.meet(subject, facts).map(drop))
    }

    /// Waits for every rank to get here.
    pub fn barrier(&self) -> Result<()> {
        self.check_same("barriers", &[])
    }

    /// Ends the job: the other ranks' next call fails with this reason.
    ///
    /// It returns the job's first failure, which is the same on every rank, and may be another's.
    pub fn abort(&self, reason: impl Display) -> Error {
        self.others().map_or_else(|| Error::Invalid(reason.to_string()), |ranks| ranks.fail(reason.to_string()))
    }
}

impl fmt::Debug for KVStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KVStore(rank {} of {})", self.rank(), self.num_workers())
    }
}

/// The first replica of each value, if all are like theirs.
fn firsts(values: &[impl AsRef<[NDArray]>]) -> Result<Vec<&Array>> {
    let mut firsts = Vec::new();
    for (index, replicas) in values.iter().enumerate() {
        let Some((first, rest)) = replicas.as_ref().split_first() else { bail!("value {index} has no replica") };
        for other in rest {
            ensure!(
                other.spec() == first.spec(),
                "value {index} has replicas of {} and {}",
                first.spec(),
                other.spec()
            );
        }
        firsts.push(first.array()?);
    }
    Ok(firsts)
}

/// Makes the other replicas like the first.
pub(crate) fn copy_first(replicas: &[NDArray]) -> Result<()> {
    replicas.iter().skip(1).try_for_each(|replica| replica.assign(&replicas[0]))
}

/// Copies as bytes first, since these need not be aligned for the data type.
fn host_array(spec: &Spec, bytes: &[u8]) -> Result<Array> {
    let (_, buffer) =
        View::new(&Spec::new([spec.bytes()], DType::U8)?, bytes)?.to_owned(Context::default())?.into_parts();
    Ok(mxrs_storage::HostArray::new(spec.clone(), buffer)?.into())
}
