//! The hidden files that exist only while a process writes.
//!
//! Their process keeps them locked. So one that can be locked was left by a process that was killed, and may go.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use mxrs_engine::fork::lock;

const START: &str = ".mxrs-";
const TEMPORARY_ENDING: &str = ".tmp";
const CLAIM_ENDING: &str = ".lock";
/// A process clears a larger folder only once, so that saving many files there does not take quadratic time.
const MOST_ENTRIES_READ_AGAIN: usize = 1024;
/// A process that clears a folder holds each lock for a moment, which must not be taken for a claim.
const CLAIM_TRIES: usize = 10;
const CLAIM_PAUSE: Duration = Duration::from_millis(10);

static OWN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static LARGE_FOLDERS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static ABANDONING: RwLock<()> = RwLock::new(());

/// Makes [`abandon_saves`] wait.
pub(super) fn uninterrupted() -> RwLockReadGuard<'static, ()> {
    ABANDONING.read().unwrap_or_else(PoisonError::into_inner)
}

/// For a process that is about to end: lets the renames in progress finish, and removes its hidden files.
///
/// Any save then waits for ever.
pub fn abandon_saves() {
    std::mem::forget(ABANDONING.write());
    std::mem::take(&mut *lock(&OWN)).iter().for_each(|path| drop(fs::remove_file(path)));
}

/// A locked hidden file, which is removed when it is dropped unless it has been renamed.
#[derive(Debug)]
pub(super) struct Hidden {
    path: PathBuf,
    file: File,
}

impl Hidden {
    /// A new file under a random name. `folder` is absolute, and `options` create only what is new.
    pub(super) fn temporary(folder: &Path, options: &OpenOptions) -> io::Result<Self> {
        clear_leftovers(folder);
        // This error makes the builder try another name.
        let create = |path: &Path| Self::locked(path, options)?.ok_or(io::ErrorKind::AlreadyExists.into());
        let mut builder = tempfile::Builder::new();
        Ok(builder.prefix(START).suffix(TEMPORARY_ENDING).disable_cleanup(true).make_in(folder, create)?.into_file())
    }

    /// `None` if another process has the file.
    fn locked(path: &Path, options: &OpenOptions) -> io::Result<Option<Self>> {
        let _whole = uninterrupted();
        let file = options.open(path)?;
        // A file system without locks is no reason to lose a save. Nothing is cleared there.
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !is_at(&file, path) {
            return Ok(None);
        }
        lock(&OWN).insert(path.into());
        Ok(Some(Self { path: path.into(), file }))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        let mut own = lock(&OWN);
        if own.remove(&self.path) && is_at(&self.file, &self.path) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The sole right to write a group of files, until it is dropped or its process ends.
#[derive(Debug)]
#[must_use = "dropping it ends the claim"]
pub struct Claim {
    _lock: Hidden,
}

impl Claim {
    /// Claims the files that `name` stands for in its folder. `None` if they are claimed already.
    pub fn take(name: &Path) -> io::Result<Option<Self>> {
        let name = std::path::absolute(name)?;
        let mut hidden = std::ffi::OsString::from(START);
        hidden.extend([name.file_name().ok_or(io::ErrorKind::IsADirectory)?, CLAIM_ENDING.as_ref()]);
        let mut options = File::options();
        options.write(true).create(true).truncate(false);
        for _ in 0..CLAIM_TRIES {
            if let Some(lock) = Hidden::locked(&name.with_file_name(&hidden), &options)? {
                return Ok(Some(Self { _lock: lock }));
            }
            std::thread::sleep(CLAIM_PAUSE);
        }
        Ok(None)
    }
}

/// Whether the open file has not been removed or renamed since.
fn is_at(file: &File, path: &Path) -> bool {
    #[cfg(unix)]
    let identity = |found: fs::Metadata| std::os::unix::fs::MetadataExt::ino(&found);
    #[cfg(not(unix))]
    let identity = |found: fs::Metadata| found.created().ok();
    matches!((file.metadata().map(identity), fs::metadata(path).map(identity)), (Ok(open), Ok(named)) if open == named)
}

/// Removes the hidden files of processes that were killed.
fn clear_leftovers(folder: &Path) {
    if lock(&LARGE_FOLDERS).contains(folder) {
        return;
    }
    let is_hidden = |name: &str| {
        name.starts_with(START) && [TEMPORARY_ENDING, CLAIM_ENDING].iter().any(|ending| name.ends_with(ending))
    };
    let mut entries = 0;
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        entries += 1;
        if is_hidden(&entry.file_name().to_string_lossy())
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::options().write(true).open(entry.path())
            && file.try_lock().is_ok()
            && is_at(&file, &entry.path())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
    if entries > MOST_ENTRIES_READ_AGAIN {
        lock(&LARGE_FOLDERS).insert(folder.into());
    }
}
