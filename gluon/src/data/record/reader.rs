//! A RecordIO file as a data set.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mxrs_autograd::{Error, Result};
use mxrs_storage::heap;

use super::LONGEST_RECORD;
use super::index::{self, Index};
use super::parts::RecordFile;
use crate::data::dataset::{Dataset, item};
use crate::data::files;

/// The records of a RecordIO file, each as its bytes. They are read from the file when they are asked for.
#[derive(Clone)]
pub struct RecordFileDataset(Arc<Records>);

struct Records {
    path: PathBuf,
    file: RecordFile,
    index: Index,
}

impl RecordFileDataset {
    /// Opens a `.rec` file. Its records are in the order of the `.idx` file beside it, or are found by a
    /// [`scan`](Self::scan) if there is none.
    ///
    /// Fails if the index is damaged or belongs to other records. A damaged record fails only when it is read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let index = index::path_beside(path.as_ref());
        if !index.exists() || index == path.as_ref() {
            return Self::scan(path);
        }
        Self::indexed(path.as_ref(), |file| Index::read(file, &index))
    }

    /// Opens a `.rec` file and finds its records by one pass over it, whether or not it has an index.
    pub fn scan(path: impl AsRef<Path>) -> Result<Self> {
        Self::indexed(path.as_ref(), |file| Index::scan(file, path.as_ref()))
    }

    fn indexed(path: &Path, index: impl FnOnce(&RecordFile) -> Result<Index>) -> Result<Self> {
        let file = RecordFile::open(path)?;
        // A file that is something else is to blame, and not the index that does not fit it.
        let mistaken = || files::mistaken(path, "a RecordIO file").filter(|_| !file.has_magic_at(0));
        let index = index(&file).map_err(|error| mistaken().unwrap_or(error))?;
        Ok(Self(Arc::new(Records { path: path.into(), index, file })))
    }

    /// The `.rec` file.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Each record's key in the index, or its number if there is no index.
    pub fn keys(&self) -> &[u64] {
        &self.0.index.keys
    }

    /// The start of a record, or all of it if it has no more than `most` bytes.
    pub(in crate::data) fn read(&self, index: usize, most: usize) -> Result<Vec<u8>> {
        let place = item(&self.0.index.places, index)?;
        let longest = place.end.saturating_sub(place.start).min(LONGEST_RECORD) as usize;
        let mut record = heap::with_capacity(longest.min(most))?;
        self.0.file.read(place, most, &mut record).map_err(|error| self.fault(index, error))?;
        Ok(record)
    }

    /// Whether a record's place in the file is that of one with `len` bytes, which is a multiple of four.
    #[cfg(feature = "image")]
    pub(in crate::data) fn could_have(&self, index: usize, len: usize) -> bool {
        self.0
            .index
            .places
            .get(index)
            .is_some_and(|place| place.end.checked_sub(place.start) == Some(super::parts::PART_HEADER + len as u64))
    }

    pub(in crate::data) fn fault(&self, index: usize, reason: impl std::fmt::Display) -> Error {
        files::fault(self.path(), format!("record {index}: {reason}"))
    }
}

impl Dataset for RecordFileDataset {
    type Sample = Vec<u8>;

    fn len(&self) -> usize {
        self.keys().len()
    }

    fn get(&self, index: usize) -> Result<Vec<u8>> {
        self.read(index, usize::MAX)
    }

    fn sample_name(&self, index: usize) -> String {
        format!("record {index} of {}", self.path().display())
    }

    fn is_damaged(&self, index: usize) -> bool {
        files::blames_file(self.read(index, 0))
    }
}
