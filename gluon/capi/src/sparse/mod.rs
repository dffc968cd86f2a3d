//! Row-sparse and CSR arrays. They are held and computed as dense ones, and show their parts when they are asked.

mod results;

use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use mxrs_autograd::NDArray;
use mxrs_base::{Error, Result, bail, ensure};
use mxrs_engine::fork::lock;
use mxrs_ops::{Array, SparseArray};
use mxrs_storage::{DType, StorageType};

pub use self::results::result_type;

const CODES: [StorageType; 3] = [StorageType::Dense, StorageType::RowSparse, StorageType::Csr];

pub fn stype_of(code: c_int) -> Result<StorageType> {
    let known = usize::try_from(code).ok().and_then(|code| CODES.get(code));
    known.copied().ok_or_else(|| Error::Invalid(format!("{code} is no storage type")))
}

pub fn code_of(stype: StorageType) -> c_int {
    CODES.iter().position(|&known| known == stype).unwrap_or(0) as c_int
}

pub struct Sparse {
    stype: StorageType,
    known: Mutex<Known>,
}

#[derive(Clone, Default)]
struct Known {
    /// The version of the dense values that `parts` are those of. They keep zeros that were stored on purpose.
    version: Option<u64>,
    parts: Option<Result<SparseArray, String>>,
    /// Whether the indices had to be put in order, which MXNet does not do.
    was_unsorted: bool,
    /// The data and then the index arrays, as a front end gives them one by one.
    given: [Option<Array>; 3],
}

impl Sparse {
    pub fn of(stype: StorageType) -> Option<Arc<Self>> {
        (stype != StorageType::Dense).then(|| Arc::new(Self { stype, known: Mutex::default() }))
    }

    pub fn stype(&self) -> StorageType {
        self.stype
    }

    fn current(&self, dense: &NDArray) -> Result<Option<SparseArray>> {
        let (version, known) = (dense.array()?.version(), lock(&self.known));
        known.parts.clone().filter(|_| known.version == Some(version)).transpose().map_err(Error::Invalid)
    }

    /// Fails if it was made of parts that do not fit together.
    pub fn check(&self, dense: &NDArray) -> Result<()> {
        self.current(dense).map(drop)
    }

    /// [`check`](Self::check), which also fails if its indices were given out of order.
    pub fn check_format(&self, dense: &NDArray) -> Result<()> {
        let is_as_given = self.current(dense)?.is_some();
        ensure!(!(is_as_given && lock(&self.known).was_unsorted), "its indices were not given in ascending order");
        Ok(())
    }

    /// Notes that these are the parts of the values that `dense` has now.
    pub fn remember(&self, dense: &NDArray, parts: Result<SparseArray, String>) -> Result<()> {
        *lock(&self.known) = Known { version: Some(dense.array()?.version()), parts: Some(parts), ..Known::default() };
        Ok(())
    }

    pub fn parts(&self, dense: &NDArray) -> Result<SparseArray> {
        if let Some(parts) = self.current(dense)? {
            return Ok(parts);
        }
        let written =
            if self.stype == StorageType::RowSparse { SparseArray::of_written_rows(dense.array()?)? } else { None };
        let parts = written.map_or_else(|| SparseArray::from_dense(dense.array()?, self.stype), Ok)?;
        self.remember(dense, Ok(parts.clone())).map(|()| parts)
    }

    /// A copy of the data for `None`, or else of one of the index arrays, in MXNet's order.
    pub fn part(&self, dense: &NDArray, index: Option<usize>) -> Result<Array> {
        let parts = self.parts(dense)?;
        let indices: Vec<_> = parts.host().indptr().into_iter().chain([parts.host().indices()]).collect();
        let Some(view) = index.map_or(Some(parts.host().data()), |index| indices.get(index).copied()) else {
            bail!("a {} array has only {} arrays of indices", self.stype, indices.len())
        };
        Array::from_view(view, dense.context())
    }

    /// Takes one part, counted as for [`part`](Self::part). With the last that is missing, `dense` gets the values.
    pub fn give(&self, dense: &NDArray, index: Option<usize>, part: &Array) -> Result<()> {
        let place = index.map_or(0, |index| index.saturating_add(1));
        let copy = NDArray::from(part.clone()).astype(if place == 0 { dense.dtype() } else { DType::I64 })?;
        let copy = copy.array()?.clone();
        let mut given = lock(&self.known).given.clone();
        *given.get_mut(place).ok_or_else(|| Error::Invalid(format!("a sparse array has no part {place}")))? =
            Some(copy);
        let parts = match (&given, self.stype) {
            ([Some(data), Some(rows), _], StorageType::RowSparse) => SparseArray::row_sparse(data, rows, dense.shape()),
            ([Some(data), Some(indptr), Some(columns)], _) => SparseArray::csr(data, columns, indptr, dense.shape()),
            _ => {
                lock(&self.known).given = given;
                return Ok(());
            }
        };
        let mut was_unsorted = false;
        if let (Ok(parts), Some(indices)) = (&parts, given.iter().flatten().last()) {
            dense.array()?.assign(&parts.to_dense(dense.context())?)?;
            was_unsorted = parts.host().indices().values::<i64>()? != indices.to_vec::<i64>()?;
        }
        self.remember(dense, parts.map_err(|error| error.to_string()))?;
        lock(&self.known).was_unsorted = was_unsorted;
        Ok(())
    }
}
