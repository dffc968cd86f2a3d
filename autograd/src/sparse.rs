//! Row-sparse and CSR arrays.
//!
//! ```
//! use mxrs_autograd::sparse::StorageType;
//! use mxrs_autograd::{Context, GradReq, NDArray, record};
//!
//! let cpu = Context::cpu(0);
//! let x = NDArray::from_slice(&[0.0f32, 2.0, 0.0, 0.0, 0.0, 3.0], [2, 3], cpu)?.tostype(StorageType::Csr)?;
//! assert_eq!(x.indices()?.to_vec::<i64>()?, [1, 2]);
//!
//! let weight = NDArray::ones([3, 1], cpu)?;
//! weight.attach_grad(GradReq::Write)?;
//! record(|| x.dot(&weight))?.backward()?;
//! assert_eq!(weight.grad()?.to_vec::<f32>()?, [0.0, 2.0, 3.0]);
//! # Ok::<(), mxrs_autograd::Error>(())
//! ```

use std::path::Path;

use mxrs_base::{bail, ensure};
use mxrs_ops::{Array, Result};
use mxrs_storage::file::{self, ArrayFile, Stored, StoredView};
use mxrs_storage::{Context, DType, Shape, SparseHostArray, Spec, View};

use crate::mode::is_tracing;
use crate::ndarray::NDArray;
pub use mxrs_ops::SparseArray;
pub use mxrs_storage::StorageType;

/// An array of any storage type. No gradient passes back through a sparse one.
#[derive(Clone, Debug)]
pub enum AnyArray {
    /// With all its elements.
    Dense(NDArray),
    /// Row-sparse or CSR.
    Sparse(SparseArray),
}

/// An array whose rows `indices` are those of `data`. The indices are int32 or int64, and are put in order.
pub fn row_sparse_array(data: &NDArray, indices: &NDArray, shape: impl Into<Shape>) -> Result<AnyArray> {
    SparseArray::row_sparse(data.array()?, indices.array()?, shape).map(AnyArray::Sparse)
}

/// A matrix whose row `r` has the `data` and the columns `indices` from `indptr[r]` up to `indptr[r + 1]`.
pub fn csr_matrix(data: &NDArray, indices: &NDArray, indptr: &NDArray, shape: impl Into<Shape>) -> Result<AnyArray> {
    SparseArray::csr(data.array()?, indices.array()?, indptr.array()?, shape).map(AnyArray::Sparse)
}

/// Like [`load`](crate::load), but sparse arrays stay so.
pub fn load(path: impl AsRef<Path>) -> Result<Vec<(String, AnyArray)>> {
    let wrap = |(name, array)| match array {
        Stored::Dense(array) => (name, AnyArray::Dense(Array::from(array).into())),
        Stored::Sparse(array) => (name, AnyArray::Sparse(array.into())),
    };
    Ok(ArrayFile::load(path)?.into_arrays().into_iter().map(wrap).collect())
}

/// Like [`save`](crate::save), for arrays of any storage type. Sparse ones become dense in `.npy` and `.safetensors`.
pub fn save(path: impl AsRef<Path>, arrays: &[(impl AsRef<str>, AnyArray)]) -> Result<()> {
    let dense = arrays.iter().filter_map(|(_, array)| match array {
        AnyArray::Dense(array) => Some(array.array()),
        AnyArray::Sparse(_) => None,
    });
    Array::read_all(&dense.collect::<Result<Vec<_>>>()?, |views| {
        let mut views = views.iter();
        let records = arrays.iter().filter_map(|(name, array)| match array {
            AnyArray::Dense(_) => Some((name.as_ref(), StoredView::Dense(*views.next()?))),
            AnyArray::Sparse(array) => Some((name.as_ref(), StoredView::Sparse(array.host()))),
        });
        Ok(file::save(path, records)?)
    })
}

impl From<NDArray> for AnyArray {
    fn from(array: NDArray) -> Self {
        Self::Dense(array)
    }
}

impl NDArray {
    /// The same values in a storage type. A sparse one waits for them, and leaves out the zeros.
    pub fn tostype(&self, stype: StorageType) -> Result<AnyArray> {
        if stype == StorageType::Dense {
            return Ok(self.clone().into());
        }
        SparseArray::from_dense(self.array()?, stype).map(AnyArray::Sparse)
    }
}

impl AnyArray {
    /// The shape and data type of the whole array.
    pub fn spec(&self) -> &Spec {
        match self {
            Self::Dense(array) => array.spec(),
            Self::Sparse(array) => array.spec(),
        }
    }

    /// Dense, row-sparse or CSR.
    pub fn stype(&self) -> StorageType {
        self.as_sparse().map_or(StorageType::Dense, |array| array.host().stype())
    }

    /// The sparse array, as [`Bindings`](mxrs_graph::Bindings) takes it.
    pub fn as_sparse(&self) -> Result<&SparseArray> {
        let Self::Sparse(array) = self else { bail!("the array of {} is dense; call tostype first", self.spec()) };
        Ok(array)
    }

    /// The same values in a storage type. A sparse array that becomes dense is on `cpu(0)`.
    pub fn tostype(&self, stype: StorageType) -> Result<Self> {
        match self {
            _ if stype == self.stype() => Ok(self.clone()),
            Self::Dense(array) => array.tostype(stype),
            Self::Sparse(_) if stype == StorageType::Dense => self.to_dense(Context::default()).map(Self::Dense),
            Self::Sparse(array) => Ok(Self::Sparse(array.host().to_sparse(stype)?.into())),
        }
    }

    /// The values as every other operator takes them. A sparse array may take 4 GiB once it is dense.
    pub fn to_dense(&self, context: Context) -> Result<NDArray> {
        match self {
            Self::Dense(array) => array.as_in_context(context),
            Self::Sparse(array) => Ok(array.to_dense(context)?.into()),
        }
    }

    /// Overwrites the rows that `indices` name, and keeps its storage type. The indices are int32 or int64, and none
    /// comes twice. Clones of a sparse array keep the old rows.
    pub fn set_rows(&mut self, indices: &NDArray, rows: &NDArray) -> Result<()> {
        let new = SparseArray::row_sparse(rows.array()?, indices.array()?, self.spec().shape())?;
        match self {
            Self::Dense(array) => array.array()?.set_rows(indices.array()?, rows.array()?),
            Self::Sparse(old) => Self::Sparse(old.overlaid(&new)?).tostype(self.stype()).map(|it| *self = it),
        }
    }

    /// A row-sparse array of the rows that `indices` name, which may come twice and in any order.
    pub fn retain(&self, indices: &NDArray) -> Result<Self> {
        let count = self.spec().shape().first().copied().unwrap_or(0);
        let wanted = indices.checked_below(count, "rows of the array")?.astype(DType::I64)?.unique()?;
        let rows = wanted.to_vec::<i64>()?;
        Ok(Self::Sparse(match self {
            Self::Dense(array) => SparseArray::of_rows(array.array()?, wanted.array()?)?,
            Self::Sparse(array) => array.filter_rows(|row| rows.binary_search(&row).is_ok())?,
        }))
    }

    /// A copy of the rows or elements that a sparse array holds.
    pub fn data(&self) -> Result<NDArray> {
        self.part(SparseHostArray::data)
    }

    /// For each of those, its row, or in a CSR array its column, as int64.
    pub fn indices(&self) -> Result<NDArray> {
        self.part(SparseHostArray::indices)
    }

    /// Where each row of a CSR array starts in its data, and where the last ends, as int64.
    pub fn indptr(&self) -> Result<NDArray> {
        match self.as_sparse()?.host().indptr() {
            None => bail!("a row-sparse array has no indptr"),
            Some(starts) if starts.bytes().is_empty() => {
                NDArray::full([self.spec().shape()[0] + 1], 0.0, DType::I64, Context::default())
            }
            Some(starts) => copy_of(starts),
        }
    }

    fn part(&self, pick: fn(&SparseHostArray) -> View<'_>) -> Result<NDArray> {
        copy_of(pick(self.as_sparse()?.host()))
    }

    /// The product of this sparse matrix and a dense array, to which a gradient passes back.
    pub fn dot(&self, rhs: &NDArray) -> Result<NDArray> {
        self.multiply(rhs, false)
    }

    /// The same with this matrix transposed. The result is dense.
    pub fn transposed_dot(&self, rhs: &NDArray) -> Result<NDArray> {
        self.multiply(rhs, true)
    }

    fn multiply(&self, rhs: &NDArray, transposed: bool) -> Result<NDArray> {
        ensure!(!is_tracing(), "a hybridized block cannot multiply by a sparse matrix, which its plan would keep");
        rhs.apply(self.as_sparse()?.dot_operator(transposed)?, &[])
    }
}

fn copy_of(part: View<'_>) -> Result<NDArray> {
    Ok(Array::from(part.to_owned(Context::default())?).into())
}
