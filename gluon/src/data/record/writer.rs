//! Writes a `.rec` file and its index.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use mxrs_autograd::{Error, Result};
use mxrs_base::ensure;
use mxrs_storage::file::{Staged, commit_all};

use super::{FIRST, LAST, LENGTH_BITS, LONGEST_RECORD, MAGIC, MIDDLE, WHOLE, index};

/// Writes a RecordIO file, and beside it an index that ends in `.idx`. Older files stay until [`commit`](Self::commit).
#[derive(Debug)]
#[must_use = "nothing is saved until `commit`"]
pub struct RecordWriter {
    records: Staged,
    index: Staged,
    offset: u64,
    keys: HashSet<u64>,
}

impl RecordWriter {
    /// Starts the two files. `path` usually ends in `.rec`.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let (path, index) = (path.as_ref(), index::path_beside(path.as_ref()));
        ensure!(path != index, "{} is the name of an index; let the records' name end in .rec", path.display());
        Ok(Self { records: Staged::create(path)?, index: Staged::create(index)?, offset: 0, keys: HashSet::new() })
    }

    /// Adds a record of less than 512 MiB, under a key that no other has.
    pub fn write(&mut self, key: u64, record: &[u8]) -> Result<()> {
        let len = record.len() as u64;
        ensure!(len <= LONGEST_RECORD, "record {key} has {len} bytes, and RecordIO's limit is {LONGEST_RECORD}");
        ensure!(self.keys.insert(key), "two records have the key {key}");
        // A staged file's errors name it.
        self.append(key, record).map_err(|error| Error::Invalid(error.to_string()))
    }

    /// Puts both files in place.
    pub fn commit(self) -> Result<()> {
        self.commit_with(Vec::new())
    }

    /// Puts both files in place together with others, so that a full disk changes none of them.
    #[doc(hidden)]
    pub fn commit_with(self, mut others: Vec<Staged>) -> Result<()> {
        others.extend([self.index, self.records]);
        Ok(commit_all(others)?)
    }

    fn append(&mut self, key: u64, record: &[u8]) -> io::Result<()> {
        writeln!(self.index, "{key}\t{}", self.offset)?;
        self.offset += write_record(&mut self.records, record)?;
        Ok(())
    }
}

/// Writes a record's parts, and returns the bytes that they took.
pub(super) fn write_record(out: &mut impl Write, record: &[u8]) -> io::Result<u64> {
    let (mut start, mut written) = (0, 0);
    let mut part = |kind: u32, bytes: &[u8]| {
        let padding = &[0; 3][..bytes.len().next_multiple_of(4) - bytes.len()];
        let pieces = [&MAGIC, &(kind << LENGTH_BITS | bytes.len() as u32).to_le_bytes(), bytes, padding];
        written += pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        pieces.into_iter().try_for_each(|piece| out.write_all(piece))
    };
    for (word, _) in record.as_chunks().0.iter().enumerate().filter(|(_, word)| **word == MAGIC) {
        part(if start == 0 { FIRST } else { MIDDLE }, &record[start..4 * word])?;
        start = 4 * word + MAGIC.len();
    }
    part(if start == 0 { WHOLE } else { LAST }, &record[start..])?;
    Ok(written)
}
