//! Writes a file beside its target and renames it, so that a failure never harms an older one.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::errors::cannot_write;
use super::hidden::{Hidden, uninterrupted};
use super::replacement::{Replacement, rename};
use crate::error::{Error, Result};

/// Linux's limit.
const MAX_SYMLINK_HOPS: usize = 40;

/// A file that takes its target's place only at [`commit`](Self::commit). Dropping it leaves no trace.
///
/// A symbolic link is written through. A target that is not a regular file, such as `/dev/null` or a pipe, is written
/// directly and never replaced. A write-protected one is refused.
#[derive(Debug)]
#[must_use = "nothing is saved until `commit`"]
pub struct Staged {
    path: PathBuf,
    writer: BufWriter<File>,
    rename: Option<Rename>,
    write_failed: bool,
}

#[derive(Debug)]
struct Rename {
    from: Hidden,
    to: PathBuf,
}

impl Staged {
    /// Starts a new version of the file. It gets the old one's permissions, or else those that the umask allows.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        refuse_protected(path)?;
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

    /// Its target, as it was named.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the target has the very bytes that have been written.
    pub fn changes_nothing(&mut self) -> Result<bool> {
        self.writer.flush().map_err(|error| cannot_write(&self.path, &error))?;
        let Some(Rename { from, to }) = self.rename.as_ref().filter(|it| it.to.exists()) else { return Ok(false) };
        are_alike(from.file(), to).map_err(|error| Error::file(&self.path, error))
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
pub fn commit_all(files: Vec<Staged>) -> Result<()> {
    commit_in_place_of(files, Vec::new())
}

/// [`commit_all`] that also removes `obsolete`, which are the first to be set aside.
pub fn commit_in_place_of(mut files: Vec<Staged>, obsolete: Vec<PathBuf>) -> Result<()> {
    obsolete.iter().try_for_each(|path| refuse_protected(path))?;
    for file in &mut files {
        file.sync().map_err(|error| cannot_write(&file.path, &error))?;
    }
    let renames: Vec<_> = files.into_iter().filter_map(|file| file.rename).collect();
    let _whole = uninterrupted();
    if let ([Rename { from, to }], []) = (&renames[..], &obsolete[..]) {
        return rename(from.path(), to);
    }
    let mut replacement = Replacement::begin(obsolete.into_iter().chain(renames.iter().rev().map(|it| it.to.clone())))?;
    renames.iter().try_for_each(|it| replacement.place(it.from.path(), &it.to))?;
    replacement.finish();
    Ok(())
}

/// Refuses a file whose permissions forbid its owner to write it. A rename would pass over them, as root does.
pub fn refuse_protected(path: &Path) -> Result<()> {
    #[cfg(unix)]
    let is_protected = |permissions: Permissions| std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o200 == 0;
    #[cfg(not(unix))]
    let is_protected = |permissions: Permissions| permissions.readonly();
    match fs::metadata(path) {
        Ok(old) if old.is_file() && is_protected(old.permissions()) => {
            Err(Error::file(path, "the file is write-protected; make it writable, or choose another name"))
        }
        _ => Ok(()),
    }
}

/// Leaves `new` at its end.
fn are_alike(mut new: &File, old: &Path) -> io::Result<bool> {
    let old = File::open(old)?;
    if new.metadata()?.len() != old.metadata()?.len() {
        return Ok(false);
    }
    new.rewind()?;
    let (mut old, mut piece) = (BufReader::with_capacity(1 << 16, old), Vec::new());
    let are_alike = loop {
        let expected = old.fill_buf()?;
        piece.resize(expected.len(), 0);
        new.read_exact(&mut piece)?;
        if piece.is_empty() || piece != expected {
            break piece.is_empty();
        }
        old.consume(piece.len());
    };
    new.seek(SeekFrom::End(0))?;
    Ok(are_alike)
}

fn create_beside(path: &Path, old_permissions: Option<Permissions>) -> io::Result<(File, Option<Rename>)> {
    let target = follow_symlinks(path)?;
    let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let mut options = File::options();
    options.read(true).write(true).create_new(true);
    #[cfg(unix)]
    if old_permissions.is_some() {
        // The old file may be private, so nobody else may open the new one before it has the same permissions.
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let from = Hidden::temporary(folder, &options)?;
    let file = from.file().try_clone()?;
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
