//! Between the three storage types.

use super::{SparseHostArray, StorageType, longs};
use crate::buffer::Buffer;
use crate::context::Context;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::host_array::{HostArray, View};
use crate::shape::Spec;

impl SparseHostArray {
    /// The rows or the elements of `dense` that are not zero. A NaN is not zero, and -0.0 is.
    pub fn from_dense(dense: View<'_>, stype: StorageType) -> Result<Self> {
        let (spec, bytes) = (dense.spec(), dense.bytes());
        let row_bytes = spec.shape().iter().skip(1).product::<usize>() * spec.dtype().size();
        Self::from_rows(spec, stype, bytes.chunks_exact(row_bytes.max(1)).enumerate())
    }

    /// The same values in either sparse form, without the zeros that it holds, and without ever being dense.
    pub fn to_sparse(&self, stype: StorageType) -> Result<Self> {
        let (indices, size, data) = (longs(&self.indices), self.item_bytes(), self.data().bytes());
        let item = |at: usize| (indices[at] as usize, &data[at * size..][..size]);
        let in_order = |run: std::ops::Range<usize>| {
            let mut items: Vec<_> = run.map(item).collect();
            items.sort_unstable_by_key(|(index, _)| *index);
            items
        };
        if self.indptr.is_none() {
            return Self::from_rows(&self.spec, stype, in_order(0..indices.len()).into_iter());
        }
        let is_held = |&(_, value): &(usize, &[u8])| !is_zero(value, self.spec.dtype());
        if stype != StorageType::RowSparse {
            let elements = |(row, run)| in_order(run).into_iter().filter(is_held).map(move |item| (row, item));
            return Self::from_elements(&self.spec, stype, self.runs().enumerate().flat_map(elements));
        }
        let rows: Vec<_> =
            self.runs().enumerate().filter(|(_, run)| run.clone().any(|at| is_held(&item(at)))).collect();
        let held = Spec::new([rows.len(), self.spec.shape()[1]], self.spec.dtype())?;
        Self::check_dense_size(&held)?;
        let mut buffer = Buffer::new(Context::default(), held.bytes())?;
        self.scatter(rows.iter().map(|(_, run)| run.clone()), &mut buffer);
        let rows: Vec<_> = rows.iter().map(|(row, _)| *row as i64).collect();
        Self::from_parts(HostArray::new(held, buffer)?, vector(&rows)?, None, self.spec.shape().clone())
    }

    /// A dense copy on `cpu(0)`, of at most [`MAX_DENSE_BYTES`](Self::MAX_DENSE_BYTES).
    pub fn to_dense(&self) -> Result<HostArray> {
        Self::check_dense_size(&self.spec)?;
        let mut buffer = Buffer::new(Context::default(), self.spec.bytes())?;
        self.write_dense(&mut buffer);
        HostArray::new(self.spec.clone(), buffer)
    }

    /// Takes no copy of a row-sparse array that holds all its rows, as a trained weight does.
    pub(crate) fn into_dense(self) -> Result<HostArray> {
        let is_whole = self.indptr.is_none() && *self.data.spec() == self.spec && longs(&self.indices).is_sorted();
        if is_whole { Ok(self.data) } else { self.to_dense() }
    }

    /// Refuses a sparse array that would be too large as a dense one.
    pub fn check_dense_size(spec: &Spec) -> Result<()> {
        let (bytes, limit) = (spec.bytes() as u64, Self::MAX_DENSE_BYTES);
        if bytes > limit {
            return Err(Error::Invalid(format!(
                "a sparse {spec} takes {bytes} bytes once dense, and the limit is {limit}"
            )));
        }
        Ok(())
    }

    /// Fills the bytes of a dense array of the same shape and data type.
    #[doc(hidden)]
    pub fn write_dense(&self, dense: &mut [u8]) {
        self.scatter(self.runs(), dense);
    }

    /// Gives each run a row of `dense`. The one run of a row-sparse array takes all of it.
    fn scatter(&self, runs: impl Iterator<Item = std::ops::Range<usize>>, dense: &mut [u8]) {
        let (indices, size, data) = (longs(&self.indices), self.item_bytes(), self.data().bytes());
        let width = if self.indptr.is_some() { self.spec.shape()[1] } else { 0 };
        dense.fill(0);
        for (row, run) in runs.enumerate() {
            for at in run {
                dense[(row * width + indices[at] as usize) * size..][..size]
                    .copy_from_slice(&data[at * size..][..size]);
            }
        }
    }

    /// From whole rows, in ascending order.
    fn from_rows<'a>(spec: &Spec, stype: StorageType, rows: impl Iterator<Item = (usize, &'a [u8])>) -> Result<Self> {
        let dtype = spec.dtype();
        if stype != StorageType::RowSparse {
            let elements = |(row, bytes): (usize, &'a [u8])| {
                let held =
                    bytes.chunks_exact(dtype.size()).enumerate().filter(move |(_, value)| !is_zero(value, dtype));
                held.map(move |item| (row, item))
            };
            return Self::from_elements(spec, stype, rows.flat_map(elements));
        }
        let held: Vec<_> = rows.filter(|(_, row)| !is_zero(row, dtype)).collect();
        let shape: Vec<_> = [held.len()].into_iter().chain(spec.shape().iter().skip(1).copied()).collect();
        let held_spec = Spec::new(shape, dtype)?;
        let mut buffer = Buffer::new(Context::default(), held_spec.bytes())?;
        for (at, (_, row)) in held.iter().enumerate() {
            buffer[at * row.len()..][..row.len()].copy_from_slice(row);
        }
        let indices: Vec<_> = held.iter().map(|(row, _)| *row as i64).collect();
        Self::from_parts(HostArray::new(held_spec, buffer)?, vector(&indices)?, None, spec.shape().clone())
    }

    /// A CSR array from the row, the column and the bytes of each element, in ascending order.
    fn from_elements<'a>(
        spec: &Spec,
        stype: StorageType,
        elements: impl Iterator<Item = (usize, (usize, &'a [u8]))>,
    ) -> Result<Self> {
        let height = match (stype, &spec.shape()[..]) {
            (StorageType::Csr, &[height, _]) => height,
            (StorageType::Csr, _) => {
                return Err(Error::Invalid(format!("a CSR array needs two axes, but this is {spec}")));
            }
            _ => return Err(Error::Invalid(format!("the storage type {stype} is not sparse"))),
        };
        Self::check_dense_size(&Spec::new([height + 1], DType::I64)?)?;
        let (mut data, mut columns, mut starts) = (Vec::new(), Vec::new(), Vec::new());
        for (row, (column, value)) in elements {
            starts.resize(row + 1, columns.len() as i64);
            columns.push(column as i64);
            data.extend_from_slice(value);
        }
        starts.resize(height + 1, columns.len() as i64);
        let data = View::new(&Spec::new([columns.len()], spec.dtype())?, &data)?.to_owned(Context::default())?;
        Self::from_parts(data, vector(&columns)?, Some(vector(&starts)?), spec.shape().clone())
    }
}

fn vector(indices: &[i64]) -> Result<HostArray> {
    HostArray::from_slice(indices, [indices.len()])
}

/// Whether all the elements are zero, of either sign.
fn is_zero(elements: &[u8], dtype: DType) -> bool {
    let (last, all_but_the_sign) = (dtype.size() - 1, if dtype.is_float() { 0x7f } else { 0xff });
    let is_zero = |value: &[u8]| value[last] & all_but_the_sign == 0 && value[..last].iter().all(|&byte| byte == 0);
    elements.chunks_exact(dtype.size()).all(is_zero)
}
