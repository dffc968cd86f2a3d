//! The formats report an [`Error::Invalid`], which gets the array's and the file's names on its way out.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

const ASIDE_ENDING: &str = "mxrs-previous";

/// Says so if this file is missing because it is the key of a save that was interrupted.
pub fn refuse_interrupted(path: &Path) -> Result<()> {
    if path.exists() || !aside(path).exists() {
        return Ok(());
    }
    let advice = format!("remove the files that it added and take the ending .{ASIDE_ENDING} off the earlier ones");
    Err(Error::file(path, format!("it is missing because a save was interrupted; save again, or {advice}")))
}

/// Where an old file waits while it is being replaced.
pub(super) fn aside(path: &Path) -> PathBuf {
    path.with_added_extension(ASIDE_ENDING)
}

pub(super) fn naming<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| match error {
        Error::Invalid(reason) => Error::file(path, reason),
        other => other,
    })
}

pub(super) fn invalid(reason: impl Into<String>) -> Error {
    Error::Invalid(reason.into())
}

pub(super) fn in_array(name: impl Display, error: Error) -> Error {
    match error {
        Error::Invalid(reason) => invalid(format!("array {name}: {reason}")),
        other => other,
    }
}

pub(super) fn cannot_read(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => invalid("no such file"),
        io::ErrorKind::UnexpectedEof => invalid("the file is cut off"),
        _ => invalid(format!("the file cannot be read: {error}")),
    }
}

pub(super) fn cannot_write(path: &Path, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => Error::file(path, "the file cannot be written: its directory does not exist"),
        _ => Error::file(path, format!("the file cannot be written: {error}")),
    }
}
