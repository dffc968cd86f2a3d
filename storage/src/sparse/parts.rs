//! Puts a sparse array together from its parts, and checks them.

use super::{SparseHostArray, longs};
use crate::buffer::Buffer;
use crate::context::Context;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::host_array::HostArray;
use crate::shape::{Shape, Spec};

impl SparseHostArray {
    /// An array whose rows `indices` are those of `data`. The indices are int32 or int64, and are put in order.
    pub fn row_sparse(data: HostArray, indices: HostArray, shape: impl Into<Shape>) -> Result<Self> {
        Self::from_parts(data, indices, None, shape.into())?.sorted()
    }

    /// A matrix whose row `r` has the `data` and the columns `indices` from `indptr[r]` up to `indptr[r + 1]`.
    ///
    /// Those two are int32 or int64. Each row's columns are put in order.
    pub fn csr(data: HostArray, indices: HostArray, indptr: HostArray, shape: impl Into<Shape>) -> Result<Self> {
        Self::from_parts(data, indices, Some(indptr), shape.into())?.sorted()
    }

    /// Keeps the order of the indices, as a file has it.
    pub(crate) fn from_parts(
        mut data: HostArray,
        indices: HostArray,
        indptr: Option<HostArray>,
        shape: Shape,
    ) -> Result<Self> {
        let spec = Spec::new(shape, data.spec().dtype())?;
        let (indices, indptr) = (as_indices(indices)?, indptr.map(as_indices).transpose()?);
        let count = indices.spec().size();
        let (axis, length, item) = match (&indptr, &spec.shape()[..]) {
            (None, []) => return Err(Error::Invalid("a row-sparse array needs at least one axis".into())),
            (None, [height, row @ ..]) => ("row", *height, row),
            (Some(indptr), &[height, width]) => {
                check_row_starts(longs(indptr), height, count)?;
                ("column", width, &[][..])
            }
            (Some(_), _) => return Err(Error::Invalid(format!("a CSR array needs two axes, but this is {spec}"))),
        };
        let needed = Spec::new([&[count], item].concat(), spec.dtype())?;
        if count == 0 && data.spec().size() == 0 {
            data = HostArray::new(needed, data.into_parts().1)?;
        } else if *data.spec() != needed {
            let (needed, given) = (needed.shape(), data.spec().shape());
            return Err(Error::Invalid(format!(
                "a sparse {spec} with {count} {axis} indices needs data of shape {needed}, not {given}"
            )));
        }
        let array = Self { spec, data, indices, indptr };
        array.runs().try_for_each(|run| check_indices(axis, &longs(&array.indices)[run], length))?;
        Ok(array)
    }

    /// MXNet's kernels take the indices to ascend.
    fn sorted(mut self) -> Result<Self> {
        let indices = longs(&self.indices);
        if self.runs().all(|run| indices[run].is_sorted()) {
            return Ok(self);
        }
        let mut order: Vec<_> = (0..indices.len()).collect();
        self.runs().for_each(|run| order[run].sort_unstable_by_key(|&at| indices[at]));
        self.data = gather(&self.data, self.item_bytes(), &order)?;
        self.indices = gather(&self.indices, size_of::<i64>(), &order)?;
        Ok(self)
    }
}

fn gather(array: &HostArray, item_bytes: usize, order: &[usize]) -> Result<HostArray> {
    let (bytes, mut buffer) = (array.view().bytes(), Buffer::new(Context::default(), array.spec().bytes())?);
    for (to, from) in order.iter().enumerate() {
        buffer[to * item_bytes..][..item_bytes].copy_from_slice(&bytes[from * item_bytes..][..item_bytes]);
    }
    HostArray::new(array.spec().clone(), buffer)
}

/// A vector of integers, none of which may be negative, as int64.
pub(crate) fn as_indices(array: HostArray) -> Result<HostArray> {
    let array = match (array.spec().dtype(), &array.spec().shape()[..]) {
        (DType::I64, [_]) => array,
        (DType::I32, &[count]) => {
            let wide: Vec<_> = array.view().values::<i32>()?.iter().map(|&index| i64::from(index)).collect();
            HostArray::from_slice(&wide, [count])?
        }
        _ => {
            let spec = array.spec();
            return Err(Error::Invalid(format!("a sparse array's indices are {spec}, not a vector of int32 or int64")));
        }
    };
    match longs(&array).iter().find(|&&index| index < 0) {
        Some(index) => Err(Error::Invalid(format!("an index is {index}"))),
        None => Ok(array),
    }
}

fn check_row_starts(starts: &[i64], height: usize, count: usize) -> Result<()> {
    let is_unwritten = count == 0 && starts.is_empty();
    let ends_are_right = starts.first() == Some(&0) && starts.last() == Some(&(count as i64));
    if is_unwritten || (starts.len() == height + 1 && ends_are_right && starts.is_sorted()) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the row starts (indptr) of a CSR array do not split {count} values into {height} rows"
    )))
}

fn check_indices(axis: &str, indices: &[i64], length: usize) -> Result<()> {
    if let Some(index) = indices.iter().find(|&&index| index as u64 >= length as u64) {
        return Err(Error::Invalid(format!("the {axis} index {index} is out of range for {length} {axis}s")));
    }
    if indices.is_sorted_by(|a, b| a < b) {
        return Ok(());
    }
    let mut sorted = indices.to_vec();
    sorted.sort_unstable();
    match sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error::Invalid(format!("the {axis} index {} occurs twice", pair[0]))),
        None => Ok(()),
    }
}
