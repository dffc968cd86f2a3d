//! Opens a file for reading, or says what stands in its place.

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};

use super::errors::{aside, cannot_read, invalid, naming, refuse_interrupted};
use crate::error::Result;

/// Looks without opening, which would wait for ever on a pipe. Fails for a directory.
pub(super) fn look_at(path: &Path) -> Result<Metadata> {
    refuse_interrupted(path)?;
    let metadata = fs::metadata(path).map_err(|error| match fs::read_link(path) {
        Ok(target) => invalid(format!("no such file: this is a link to {}, which leads nowhere", target.display())),
        Err(_) => cannot_read(error),
    })?;
    if metadata.is_dir() { Err(invalid("this is a directory, not a file")) } else { Ok(metadata) }
}

/// A regular file and its length.
pub fn open_regular(path: &Path) -> Result<(File, u64)> {
    naming(path, || {
        if !look_at(path)?.is_file() {
            return Err(invalid("this is a pipe or a device, not a regular file"));
        }
        let file = File::open(path).map_err(cannot_read)?;
        let length = file.metadata().map_err(cannot_read)?.len();
        Ok((file, length))
    })
}

/// The path itself, unless it is what an interrupted save has left of a file. Then it is that file's.
pub fn as_it_was_saved(path: PathBuf) -> PathBuf {
    let saved = path.with_extension("");
    if aside(&saved) == path && !saved.exists() { saved } else { path }
}

/// Whether there is anything for a reader to open or to explain: a file, a directory, a link or an interrupted save.
pub fn is_present(path: &Path) -> bool {
    path.symlink_metadata().is_ok() || refuse_interrupted(path).is_err()
}
