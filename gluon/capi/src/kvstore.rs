//! MXNet's key-value store. With several processes, each keeps all the values and applies the same sums to them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use mxrs_autograd::{NDArray, op, pause};
use mxrs_base::{Error, Result, ensure};
use mxrs_engine::fork::lock;
use mxrs_gluon::KVStore;
use mxrs_storage::{Context, StorageType};

use crate::rows::{Lookup, Rows};
use crate::tensor::Value;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Number(i32),
    Name(String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Name(name) => write!(f, "{name:?}"),
        }
    }
}

/// Is given a key, the sum that was pushed and the stored value, which it changes.
pub type Updater = Arc<dyn Fn(&Key, Value, Value) + Send + Sync>;

pub struct Store {
    pub kind: String,
    pub ranks: KVStore,
    values: Mutex<BTreeMap<Key, Value>>,
    updater: Mutex<Option<Updater>>,
}

/// MPI starts only once, so all distributed stores share it.
static JOB: Mutex<Option<KVStore>> = Mutex::new(None);

/// Ends MPI, unless a store is still alive.
pub fn leave_job() {
    let job = lock(&JOB).take();
    drop(job);
}

fn join_job() -> Result<KVStore> {
    let joined = lock(&JOB).clone();
    let job = joined.map_or_else(KVStore::from_launcher, Ok)?;
    *lock(&JOB) = Some(job.clone());
    Ok(job)
}

fn overwrite(target: &Value, source: &Value) -> Result<()> {
    let rows = source.rows()?;
    target.copy_from(source.memory()?).and_then(|()| target.keep_rows(&rows))
}

impl Store {
    pub fn new(kind: &str) -> Result<Self> {
        let kind = kind.to_lowercase();
        ensure!(!kind.contains("async"), "mxrs has no {kind:?} store; use dist_sync");
        ensure!(
            !kind.contains("dist") || std::env::var_os("DMLC_ROLE").is_none(),
            "mxrs has no parameter servers; start the workers with mpirun, and not with MXNet's launch.py"
        );
        let ranks = if kind.contains("dist") { join_job()? } else { KVStore::local() };
        Ok(Self { kind, ranks, values: Mutex::default(), updater: Mutex::default() })
    }

    pub fn set_updater(&self, updater: Updater) {
        *lock(&self.updater) = Some(updater);
    }

    fn stored(&self, key: &Key) -> Result<Value> {
        lock(&self.values)
            .get(key)
            .cloned()
            .ok_or_else(|| Error::Invalid(format!("key {key} has not been initialised")))
    }

    /// Every process gets the first one's value.
    pub fn init(&self, key: &Key, value: &Value) -> Result<()> {
        let other = lock(&self.values).keys().next().cloned();
        let is_mixed = other.is_some_and(|other| std::mem::discriminant(&other) != std::mem::discriminant(key));
        ensure!(!is_mixed, "a store cannot have both numbers and names for keys");
        ensure!(self.stored(key).is_err(), "key {key} has already been initialised");
        let copy = value.operand()?.detach()?.copy()?;
        self.ranks.broadcast(&[[copy.clone()]])?;
        lock(&self.values).insert(key.clone(), Value::from(copy).stored_as(value.stype()));
        Ok(())
    }

    /// Sums each key's values. The updater then gets the sum, which otherwise replaces what is stored.
    pub fn push(&self, pairs: &[(Key, Value)]) -> Result<()> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        pairs.iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
        let updater = lock(&self.updater).clone();
        for (key, values) in groups {
            let stored = self.stored(key)?;
            let moved = |value: &&Value| value.operand()?.detach()?.as_in_context(stored.array.context());
            let parts: Vec<_> = values.iter().map(moved).collect::<Result<_>>()?;
            let sum = NDArray::add_n(&parts.iter().collect::<Vec<_>>())?;
            self.ranks.pushpull(&[[sum.clone()]])?;
            let sum = Value::from(sum).stored_as(values[0].stype());
            if sum.stype() == StorageType::RowSparse {
                sum.keep_rows(&self.rows_of_all_ranks(&values)?)?;
            }
            match &updater {
                Some(update) => pause(|| update(key, sum, stored)),
                None if sum.stype() == stored.stype() => overwrite(&stored, &sum)?,
                None => drop(lock(&self.values).insert(key.clone(), sum)),
            }
        }
        Ok(())
    }

    fn rows_of_all_ranks(&self, values: &[&Value]) -> Result<Rows> {
        let own = values.iter().try_fold(Rows::new(), |all, value| value.rows().map(|rows| &all | &rows))?;
        let mut counts = vec![0.0f32; values[0].array.shape().first().copied().unwrap_or(0)];
        own.range(..counts.len()).for_each(|&row| counts[row] = 1.0);
        let counts = NDArray::from_slice(&counts, [1, counts.len()], Context::default())?;
        self.ranks.pushpull(&[[counts.clone()]])?;
        Lookup::Columns.rows(&counts)
    }

    pub fn pull(&self, key: &Key, target: &Value) -> Result<()> {
        overwrite(target, &self.stored(key)?)
    }

    /// The target gets only these rows, and zeros for the others.
    pub fn pull_rows(&self, key: &Key, target: &Value, rows: &Value) -> Result<()> {
        let stored = self.stored(key)?;
        ensure!(
            stored.sparse.is_some() && target.sparse.is_some(),
            "row_sparse_pull needs row-sparse arrays, for key {key}"
        );
        if target.memory()?.coincides_with(stored.memory()?) {
            return Ok(());
        }
        let rows = NDArray::from(rows.memory()?.reshape([rows.spec().size()])?.copy_to(stored.array.context())?);
        target.copy_from(stored.array.apply(op::Retain::new(), &[&rows])?.array()?)?;
        target.keep_rows(&Lookup::Indices.rows(&rows)?)
    }
}
