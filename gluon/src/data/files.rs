//! Opening the files of data sets.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use mxrs_autograd::{Error, Result};

/// An error that names the file.
pub(super) fn fault(path: &Path, reason: impl ToString) -> Error {
    mxrs_storage::Error::file(path, reason).into()
}

/// Whether a file is to blame for a failure, and not, say, a lack of memory.
pub(super) fn blames_file<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::Storage(mxrs_storage::Error::File { .. })))
}

/// A regular file and its length.
pub(super) fn open(path: &Path) -> Result<(File, u64)> {
    mxrs_storage::file::refuse_interrupted(path)?;
    let opened = path.metadata().and_then(|metadata| {
        // Opening a pipe would wait for ever.
        if !metadata.is_file() {
            return Err(io::Error::other("this is not a regular file"));
        }
        Ok((File::open(path)?, metadata.len()))
    });
    opened.map_err(|error| fault(path, error))
}

/// Adds a whole file of at most `limit` bytes to `bytes`.
pub(super) fn append(path: &Path, limit: u64, bytes: &mut Vec<u8>) -> Result<()> {
    let (file, len) = open(path)?;
    if len > limit {
        return Err(fault(path, format!("it has {len} bytes, and the limit is {limit}")));
    }
    bytes.try_reserve_exact(len as usize).map_err(|error| Error::Invalid(format!("{}: {error}", path.display())))?;
    file.take(len).read_to_end(bytes).map_err(|error| fault(path, error))?;
    Ok(())
}

/// The text of a regular file.
pub(super) fn text(path: &Path) -> Result<String> {
    open(path)?;
    Ok(mxrs_storage::file::read_text(path)?)
}

/// The lines that are not blank, trimmed, each with its number.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // DOS ends a file with Ctrl-Z, and files that were joined keep their byte-order marks.
    let is_padding = |character: char| character.is_whitespace() || matches!(character, '\u{1A}' | '\u{FEFF}');
    let lines = text.lines().flat_map(|line| line.split('\r')).map(move |line| line.trim_matches(is_padding));
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}
