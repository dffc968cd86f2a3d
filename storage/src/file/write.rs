//! Writes arrays in the format that a file's ending names.

use std::path::Path;

use super::errors::{cannot_write, invalid, naming};
use super::limits::{self, check_names};
use super::staged::Staged;
use super::stored::{Record, StoredView};
use super::{npy, npz, params, safetensors};
use crate::error::Result;
use crate::host_array::{HostArray, View};

pub(super) fn stage_records(path: &Path, records: &[Record<'_>]) -> Result<Staged> {
    let ending = path.extension().and_then(|ending| ending.to_str()).map(str::to_ascii_lowercase);
    naming(path, || {
        check_names(records.iter().map(|record| record.name))?;
        let mut staged = Staged::create(path)?;
        let out = staged.writer();
        match (ending.as_deref(), records.len()) {
            (Some("npy"), 1) => as_dense(records, |arrays| npy::write(out, arrays[0].1))?,
            (Some("npy"), count) => return Err(invalid(format!("a .npy file holds one array, not {count}; use .npz"))),
            (Some("npz"), _) => npz::write(out, records),
            (Some("safetensors"), _) => as_dense(records, |arrays| safetensors::write(out, arrays))?,
            _ => params::write(out, records),
        }
        .map_err(|error| cannot_write(path, &error))?;
        Ok(staged)
    })
}

/// For the formats that have no sparse arrays.
fn as_dense<R>(records: &[Record<'_>], write: impl FnOnce(&[(&str, View<'_>)]) -> R) -> Result<R> {
    limits::check_densified(records.iter().map(|record| (record.name, record.array)))?;
    let densified = records.iter().filter_map(|record| match record.array {
        StoredView::Sparse(array) => Some(array.to_dense()),
        StoredView::Dense(_) => None,
    });
    let densified = densified.collect::<Result<Vec<_>>>()?;
    let mut densified = densified.iter().map(HostArray::view);
    let arrays = records.iter().filter_map(|record| match record.array {
        StoredView::Dense(array) => Some((record.name, array)),
        StoredView::Sparse(_) => Some((record.name, densified.next()?)),
    });
    Ok(write(&arrays.collect::<Vec<_>>()))
}
