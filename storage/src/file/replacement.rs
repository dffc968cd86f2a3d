//! Replaces files that belong together, which no system can do in one step.
//!
//! The set has a key: the file without which it does not open, as the symbol of a checkpoint. The old key is the first
//! to be set aside and the new one the last to arrive. So whenever the process is killed, the set is wholly old, wholly
//! new, or lacks its key for any program that reads it, and the old files are all there until the new ones are.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::errors::{aside, cannot_write};
use crate::error::Result;

/// Old files that have been set aside. Dropping it puts them back, and takes away what has arrived.
#[derive(Debug)]
#[must_use = "dropping it undoes the replacement"]
pub struct Replacement {
    /// Each with whether this replacement has set a file of that name aside.
    paths: Vec<(PathBuf, bool)>,
    arrived: Vec<PathBuf>,
}

impl Replacement {
    /// Sets aside those of `paths` that exist. The key comes first.
    pub fn begin(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let paths: Vec<_> = paths.into_iter().map(|path| (path, false)).collect();
        let mut replacement = Self { paths, arrived: Vec::new() };
        // After an interrupted replacement, what lies aside is the last whole set.
        let resumes = replacement.paths.first().is_some_and(|(key, _)| !key.exists() && aside(key).exists());
        for (path, is_aside) in &mut replacement.paths {
            if path.is_file() && !(resumes && aside(path).exists()) {
                rename(path, &aside(path))?;
                *is_aside = true;
            }
        }
        Ok(replacement)
    }

    /// Moves a new file into its place. The key comes last.
    pub fn place(&mut self, from: &Path, to: &Path) -> Result<()> {
        rename(from, to)?;
        self.arrived.push(to.into());
        Ok(())
    }

    /// Removes the old files.
    pub fn finish(mut self) {
        self.arrived.clear();
        // The new set is whole, so an old file that stays does no harm.
        self.paths.drain(..).for_each(|(path, _)| drop(fs::remove_file(aside(&path))));
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        // It stops at a failure, so that the key never joins a set that is not whole.
        let _ = self.arrived.iter().rev().try_for_each(fs::remove_file).map(|()| {
            let mut set_aside = self.paths.iter().rev().filter(|(_, is_aside)| *is_aside);
            set_aside.try_for_each(|(path, _)| rename(&aside(path), path))
        });
    }
}

/// A rename that reaches the disk before the next one.
pub(super) fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(|error| cannot_write(to, &error))?;
    // Not every system can sync a folder, and the file is in place either way.
    if let Some(Ok(folder)) = to.parent().map(File::open) {
        let _ = folder.sync_all();
    }
    Ok(())
}
