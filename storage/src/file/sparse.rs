//! Turns row-sparse and CSR arrays into dense ones.

use super::{invalid, limits};
use crate::context::Context;
use crate::dtype::DType;
use crate::error::Result;
use crate::host_array::{HostArray, View};
use crate::pool::Buffer;
use crate::shape::{Shape, Spec};

/// Densifies the arrays of one file, and holds their total size to the limit.
#[derive(Default)]
pub(super) struct Densifier {
    total_bytes: u64,
}

impl Densifier {
    /// `values` has one row for each of the indices in `rows`.
    pub(super) fn row_sparse(&mut self, shape: Shape, values: View<'_>, rows: View<'_>) -> Result<HostArray> {
        let spec = Spec::new(shape, values.dtype())?;
        let rows = indices(rows)?;
        let Some((&height, row_shape)) = spec.shape().split_first() else {
            return Err(invalid("a row-sparse array has no axes"));
        };
        let holds_nothing = rows.is_empty() && values.bytes().is_empty();
        if !holds_nothing && values.shape().split_first() != Some((&rows.len(), row_shape)) {
            let (count, stored) = (rows.len(), values.shape());
            return Err(invalid(format!("{count} rows of a row-sparse {spec} cannot have the shape {stored}")));
        }
        check_indices("row", &rows, height)?;

        let row_bytes = row_shape.iter().product::<usize>() * spec.dtype().size();
        let mut dense = self.zeros(&spec)?;
        for (stored, row) in rows.into_iter().enumerate() {
            dense[row * row_bytes..][..row_bytes].copy_from_slice(&values.bytes()[stored * row_bytes..][..row_bytes]);
        }
        HostArray::new(spec, dense)
    }

    /// Row `r` holds the `values` and `columns` from `row_starts[r]` up to `row_starts[r + 1]`.
    pub(super) fn csr(
        &mut self,
        shape: Shape,
        values: View<'_>,
        row_starts: View<'_>,
        columns: View<'_>,
    ) -> Result<HostArray> {
        let spec = Spec::new(shape, values.dtype())?;
        let &[height, width] = &spec.shape()[..] else {
            return Err(invalid(format!("a CSR array needs two axes, but this is {spec}")));
        };
        let (row_starts, columns, count) = (indices(row_starts)?, indices(columns)?, values.spec().size());
        if columns.len() != count {
            return Err(invalid(format!("a CSR array has {count} values but {} column indices", columns.len())));
        }
        let holds_nothing = count == 0 && row_starts.is_empty();
        let starts_are_sound = row_starts.len() == height + 1
            && row_starts.first() == Some(&0)
            && row_starts.last() == Some(&count)
            && row_starts.is_sorted();
        if !holds_nothing && !starts_are_sound {
            return Err(invalid(format!(
                "the row starts of a CSR array do not split {count} values into {height} rows"
            )));
        }
        let rows = || row_starts.windows(2).map(|bounds| bounds[0]..bounds[1]);
        rows().try_for_each(|row| check_indices("column", &columns[row], width))?;

        let size = spec.dtype().size();
        let mut dense = self.zeros(&spec)?;
        for (row, stored_range) in rows().enumerate() {
            for stored in stored_range {
                let value = &values.bytes()[stored * size..][..size];
                dense[(row * width + columns[stored]) * size..][..size].copy_from_slice(value);
            }
        }
        HostArray::new(spec, dense)
    }

    fn zeros(&mut self, spec: &Spec) -> Result<Buffer> {
        self.total_bytes += spec.bytes() as u64;
        limits::check("the dense size of the sparse arrays in bytes", self.total_bytes, limits::MAX_DENSIFIED_BYTES)?;
        let mut buffer = Buffer::new(Context::default(), spec.bytes())?;
        buffer.fill(0);
        Ok(buffer)
    }
}

/// The elements of an integer array, none of which may be negative.
pub(super) fn indices(array: View<'_>) -> Result<Vec<usize>> {
    let to_index = |index: i64| usize::try_from(index).map_err(|_| invalid(format!("an index is {index}")));
    match array.dtype() {
        DType::I64 => array.values::<i64>()?.iter().map(|&index| to_index(index)).collect(),
        DType::I32 => array.values::<i32>()?.iter().map(|&index| to_index(index.into())).collect(),
        dtype => Err(invalid(format!("the indices of a sparse array are {dtype}, not int32 or int64"))),
    }
}

fn check_indices(axis: &str, indices: &[usize], length: usize) -> Result<()> {
    if let Some(index) = indices.iter().find(|&&index| index >= length) {
        return Err(invalid(format!("the {axis} index {index} is out of range for {length} {axis}s")));
    }
    let mut sorted = indices.to_vec();
    sorted.sort_unstable();
    match sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(invalid(format!("the {axis} index {} occurs twice", pair[0]))),
        None => Ok(()),
    }
}
