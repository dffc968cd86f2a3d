//! Row-sparse and CSR arrays.

mod dot;

use std::fmt;
use std::sync::Arc;

use mxrs_base::Result;
use mxrs_engine::Access;
use mxrs_storage::{Context, HostArray, Shape, SparseHostArray, Spec, StorageType};

use crate::array::Array;
use crate::launch::Launch;

/// A row-sparse or CSR array. It never changes, so clones share it, and it serves on any CPU context.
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
        Array::read_all(&[dense], |views| Ok(SparseHostArray::from_dense(views[0], stype)?.into()))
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
