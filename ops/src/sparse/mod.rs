//! Row-sparse and CSR arrays.

mod adjacency;
mod dot;

use std::fmt;
use std::sync::Arc;

use mxrs_base::{Result, ensure};
use mxrs_engine::Access;
use mxrs_storage::{Context, HostArray, Shape, SparseHostArray, Spec, StorageType, View};

pub use self::adjacency::{Adjacency, Sampling};
use crate::array::Array;
use crate::launch::Launch;
use crate::op;
use crate::operator::Op;

/// A row-sparse or CSR array. A change makes a new one, so clones share it, and it serves on any CPU context.
///
/// Making one waits for the arrays that it is made from, whose values decide its size or must be checked.
#[derive(Clone)]
pub struct SparseArray(Arc<SparseHostArray>);

impl From<SparseHostArray> for SparseArray {
    fn from(host: SparseHostArray) -> Self {
        Self(Arc::new(host))
    }
}

fn to_host(array: &Array) -> Result<HostArray> {
    Array::read_all(&[array], |views| Ok(views[0].to_owned(Context::default())?))
}

impl SparseArray {
    /// See [`SparseHostArray::row_sparse`].
    pub fn row_sparse(data: &Array, indices: &Array, shape: impl Into<Shape>) -> Result<Self> {
        Ok(SparseHostArray::row_sparse(to_host(data)?, to_host(indices)?, shape)?.into())
    }

    /// See [`SparseHostArray::csr`].
    pub fn csr(data: &Array, indices: &Array, indptr: &Array, shape: impl Into<Shape>) -> Result<Self> {
        Ok(SparseHostArray::csr(to_host(data)?, to_host(indices)?, to_host(indptr)?, shape)?.into())
    }

    /// The rows or the elements of `dense` that are not zero.
    pub fn from_dense(dense: &Array, stype: StorageType) -> Result<Self> {
        if stype == StorageType::RowSparse
            && let Some(written) = Self::of_written_rows(dense)?
        {
            // Among those, only the ones that are not zero.
            let (rows, host) =
                (written.0.indices().values::<i64>()?, SparseHostArray::from_dense(written.0.data(), stype)?);
            let kept: Vec<_> = host.indices().values::<i64>()?.iter().map(|&at| rows[at as usize]).collect();
            let (data, kept) = (host.data().to_owned(Context::default())?, HostArray::from_slice(&kept, [kept.len()])?);
            return Ok(SparseHostArray::row_sparse(data, kept, dense.shape())?.into());
        }
        Array::read_all(&[dense], |views| Ok(SparseHostArray::from_dense(views[0], stype)?.into()))
    }

    /// The rows that a backward pass has written to a gradient, zeros too, if it has written only some.
    pub fn of_written_rows(gradient: &Array) -> Result<Option<Self>> {
        let Some(support) = gradient.support() else { return Ok(None) };
        gradient.wait()?;
        let Some(rows) = support.rows() else { return Ok(None) };
        let indices = Op::from(op::Indices::new(rows.iter().copied())).invoke_on(gradient.context(), &[])?.remove(0);
        Self::of_rows(gradient, &indices).map(Some)
    }

    /// These rows of a dense array, at the cost of those alone. The indices are int32 or int64, and none comes twice.
    pub fn of_rows(dense: &Array, indices: &Array) -> Result<Self> {
        let data = Op::from(op::Take::new().mode(op::PickMode::Raise)).invoke(&[dense, indices])?;
        Self::row_sparse(&data[0], indices, dense.shape())
    }

    /// A row-sparse array of those among its rows whose index passes the test.
    pub fn filter_rows(&self, keep: impl Fn(i64) -> bool) -> Result<Self> {
        let ([data, indices], cpu) = (self.row_parts()?, Context::default());
        let kept: Vec<_> = indices.to_vec()?.into_iter().map(keep).collect();
        let mask = Array::from_slice(&kept, [kept.len()], cpu)?;
        let part = |all| Op::from(op::BooleanMask::new()).invoke(&[all, &mask]);
        Self::row_sparse(&part(&data)?[0], &part(&indices)?[0], self.spec().shape())
    }

    /// A row-sparse array with the rows of `other`, and its own where that has none.
    pub fn overlaid(&self, other: &Self) -> Result<Self> {
        ensure!(self.spec() == other.spec(), "rows of {} cannot be written to {}", other.spec(), self.spec());
        let new = other.row_parts()?;
        let replaced = new[1].to_vec::<i64>()?;
        let old = self.filter_rows(|row| replaced.binary_search(&row).is_err())?.row_parts()?;
        let part = |at: usize| Op::from(op::Concat::new(2).dim(0)).invoke(&[&old[at], &new[at]]);
        Self::row_sparse(&part(0)?[0], &part(1)?[0], self.spec().shape())
    }

    /// The rows that it holds, and their indices.
    fn row_parts(&self) -> Result<[Array; 2]> {
        if self.0.stype() != StorageType::RowSparse {
            return Self::from(self.0.to_sparse(StorageType::RowSparse)?).row_parts();
        }
        let copy = |part: View<'_>| part.to_owned(Context::default()).map(Array::from);
        Ok([copy(self.0.data())?, copy(self.0.indices())?])
    }

    /// The shape and data type of the whole array.
    pub fn spec(&self) -> &Spec {
        self.0.spec()
    }

    /// Its storage type and its parts.
    pub fn host(&self) -> &SparseHostArray {
        &self.0
    }

    /// A dense copy, of at most [`SparseHostArray::MAX_DENSE_BYTES`].
    pub fn to_dense(&self, context: Context) -> Result<Array> {
        SparseHostArray::check_dense_size(self.spec())?;
        let (dense, sparse) = (Array::allocate(self.spec().clone(), context)?, self.clone());
        let mut launch = Launch::new("cast_storage");
        launch.write(&dense, Access::Write);
        launch.push(move |_, outputs| {
            sparse.0.write_dense(outputs[0].bytes());
            Ok(())
        })?;
        Ok(dense)
    }
}

impl fmt::Debug for SparseArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SparseArray({} {}, {} values)", self.0.stype(), self.spec(), self.0.data().spec().size())
    }
}
