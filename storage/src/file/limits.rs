//! Bounds on what a file may claim, so that a damaged one cannot exhaust memory.

use std::collections::HashSet;

use super::errors::{in_array, invalid};
use super::stored::StoredView;
use crate::error::Result;
use crate::shape::Spec;
use crate::sparse::SparseHostArray;

const MAX_ARRAYS: u64 = 1 << 20;
const MAX_NAME_BYTES: u64 = 4096;
pub(super) const MAX_NPY_HEADER_BYTES: u64 = 1 << 16;
/// The safetensors library's own limit.
pub(super) const MAX_SAFETENSORS_HEADER_BYTES: u64 = 100_000_000;

pub(super) fn check(what: &str, claimed: u64, limit: u64) -> Result<()> {
    if claimed > limit {
        return Err(invalid(format!("{what} is {claimed}, and the limit is {limit}")));
    }
    Ok(())
}

pub(super) fn check_array_count(count: u64) -> Result<()> {
    check("the number of arrays", count, MAX_ARRAYS)
}

pub(super) fn check_name_length(bytes: u64) -> Result<()> {
    check("the length of a name", bytes, MAX_NAME_BYTES)
}

pub(super) fn check_rank(rank: u64) -> Result<()> {
    check("the number of axes", rank, Spec::MAX_RANK as u64)
}

/// For all the sparse arrays of a file together: the file's length says nothing about their dense size.
pub(super) fn check_densified<'a>(mut arrays: impl Iterator<Item = (&'a str, StoredView<'a>)>) -> Result<()> {
    let mut total = 0;
    arrays.try_for_each(|(name, array)| {
        if let StoredView::Sparse(array) = array {
            total += array.spec().bytes().saturating_sub(array.data().bytes().len()) as u64;
        }
        check("what the sparse arrays grow by once dense, in bytes,", total, SparseHostArray::MAX_DENSE_BYTES)
            .map_err(|error| in_array(format_args!("{name:?}"), error))
    })
}

pub(super) fn check_names<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> Result<()> {
    check_array_count(names.len() as u64)?;
    let mut seen = HashSet::new();
    for name in names {
        check_name_length(name.len() as u64)?;
        if !seen.insert(name) {
            return Err(invalid(format!("two arrays are named {name:?}")));
        }
    }
    Ok(())
}
