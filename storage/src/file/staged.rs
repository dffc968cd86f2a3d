//! Writes a file beside its target and renames it, so that a failure never harms an older one.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::errors::cannot_write;
use super::replacement::{Replacement, rename};
use crate::error::{Error, Result};

/// Linux's limit.
const MAX_SYMLINK_HOPS: usize = 40;

/// A file that takes its target's place only at [`commit`](Self::commit). Dropping it leaves no trace.
///
/// A symbolic link is written through. A target that is not a regular file, such as `/dev/null` or a pipe, is written
/// directly and never replaced.
#[derive(Debug)]
#[must_use = "nothing is saved until `commit`"]
pub struct Staged {
    path: PathBuf,
    // Declared before `rename`, so that the file is closed before it is deleted.
    writer: BufWriter<File>,
    rename: Option<Rename>,
    write_failed: bool,
}

#[derive(Debug)]
struct Rename {
    from: TempPath,
    to: PathBuf,
}

impl Staged {
    /// Starts a new version of the file. It gets the old one's permissions, or else those that the umask allows.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let opened = match fs::metadata(path) {
            Ok(old) if old.is_dir() => return Err(Error::file(path, "this is a directory, not a file")),
            Ok(old) if old.is_file() => create_beside(path, Some(old.permissions())),
            Ok(_) => File::options().write(true).open(path).map(|file| (file, None)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => create_beside(path, None),
            Err(error) => Err(error),
        };
        let (file, rename) = opened.map_err(|error| cannot_write(path, &error))?;
        Ok(Self { path: path.into(), writer: BufWriter::new(file), rename, write_failed: false })
    }

    /// Flushes the file, waits for the disk and puts it in its target's place. Fails if any write has failed.
    pub fn commit(self) -> Result<()> {
        commit_all(vec![self])
    }

    /// A writer whose errors do not name the file.
    pub(super) fn writer(&mut self) -> &mut BufWriter<File> {
        &mut self.writer
    }

    fn sync(&mut self) -> io::Result<()> {
        if self.write_failed {
            return Err(io::Error::other("an earlier write failed"));
        }
        self.writer.flush()?;
        // Pipes and devices refuse to sync.
        if self.rename.is_some() { self.writer.get_ref().sync_all() } else { Ok(()) }
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), cannot_write(&self.path, &error))
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|error| {
            self.write_failed |= error.kind() != io::ErrorKind::Interrupted;
            self.named(error)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.named(error))
    }
}

impl Seek for Staged {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.writer.seek(position).map_err(|error| self.named(error))
    }
}

/// Commits files that belong together, as a [`Replacement`] whose key is the last.
///
/// All are on the disk before the first is renamed, so a full disk changes none.
pub fn commit_all(mut files: Vec<Staged>) -> Result<()> {
    for file in &mut files {
        file.sync().map_err(|error| cannot_write(&file.path, &error))?;
    }
    // This closes the files.
    let mut renames: Vec<_> = files.into_iter().filter_map(|file| file.rename).collect();
    if let [Rename { from, to }] = &renames[..] {
        rename(from, to)?;
    } else {
        let mut replacement = Replacement::begin(renames.iter().rev().map(|it| it.to.clone()))?;
        renames.iter().try_for_each(|it| replacement.place(&it.from, &it.to))?;
        replacement.finish();
    }
    renames.iter_mut().for_each(|it| it.from.disable_cleanup(true));
    Ok(())
}

fn create_beside(path: &Path, old_permissions: Option<Permissions>) -> io::Result<(File, Option<Rename>)> {
    let target = follow_symlinks(path)?;
    let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let mut options = File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    if old_permissions.is_some() {
        // The old file may be private, so nobody else may open the new one before it has the same permissions.
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let temporary = tempfile::Builder::new().prefix(".mxrs-").suffix(".tmp").make_in(folder, |at| options.open(at))?;
    let (file, from) = temporary.into_parts();
    if let Some(permissions) = old_permissions {
        // File systems without permissions refuse this, which is no reason to lose the save.
        let _ = file.set_permissions(permissions);
    }
    Ok((file, Some(Rename { from, to: target })))
}

/// Unlike `canonicalize`, this follows a link to a file that does not exist yet.
fn follow_symlinks(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_SYMLINK_HOPS {
        let Ok(destination) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(destination);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}
