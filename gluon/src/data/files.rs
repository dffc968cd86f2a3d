//! Opening the files of data sets.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use mxrs_autograd::{Error, Result};
use mxrs_storage::file::{Content, open_regular, read_lines};
use mxrs_storage::heap;

/// An error that names the file.
pub(super) fn fault(path: &Path, reason: impl ToString) -> Error {
    mxrs_storage::Error::file(path, reason).into()
}

/// Whether a file is to blame for a failure, and not, say, a lack of memory.
pub(super) fn blames_file<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::Storage(mxrs_storage::Error::File { .. })))
}

/// Says what a file is that is not `expected`, if its content shows that.
pub(super) fn mistaken(path: &Path, expected: &str) -> Option<Error> {
    Content::of_file(path).map(|content| fault(path, format!("{content} (it is not {expected})")))
}

/// A regular file and its length.
pub(super) fn open(path: &Path) -> Result<(File, u64)> {
    Ok(open_regular(path)?)
}

/// Adds a whole file of at most `limit` bytes to `bytes`.
pub(super) fn append(path: &Path, limit: u64, bytes: &mut Vec<u8>) -> Result<()> {
    let (file, len) = open(path)?;
    if len > limit {
        let content = Content::of_reader(file).map(|content| format!("; {content}")).unwrap_or_default();
        return Err(fault(path, format!("it has {len} bytes, and the limit is {limit}{content}")));
    }
    heap::reserve(bytes, len as usize)?;
    file.take(len).read_to_end(bytes).map_err(|error| fault(path, error))?;
    Ok(())
}

/// What `entry` makes of each line of a regular file that is not blank. It gets the line's number too.
pub(super) fn lines<T>(path: &Path, entry: impl FnMut(usize, &str) -> Result<T, String>) -> Result<Vec<T>> {
    open(path)?;
    Ok(read_lines(path, entry)?)
}
