//! Records one after another, by their places in the file, for a program that keeps an index of its own.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use mxrs_autograd::Result;
use mxrs_base::ensure;
use mxrs_storage::heap;

use super::LONGEST_RECORD;
use super::parts::RecordFile;
use super::writer::write_record;
use crate::data::files;

/// Reads a RecordIO file from its start, or from any record's place.
#[derive(Debug)]
pub struct RecordCursor {
    path: PathBuf,
    file: RecordFile,
    offset: u64,
}

impl RecordCursor {
    /// At the first record.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { file: RecordFile::open(path.as_ref())?, path: path.as_ref().into(), offset: 0 })
    }

    /// Goes to the record that starts at this byte.
    pub fn seek(&mut self, offset: u64) {
        self.offset = offset;
    }

    /// The byte at which the next record starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next record, or `None` at the end of the file.
    pub fn read(&mut self) -> Result<Option<Vec<u8>>> {
        let start = self.offset;
        if start == self.file.len {
            return Ok(None);
        }
        let fault = |error| files::fault(&self.path, format!("the record at byte {start}: {error}"));
        let end = self.file.walk(start, |_| Ok(())).map_err(fault)?;
        let mut record = heap::with_capacity((end - start) as usize)?;
        self.file.read(&(start..end), usize::MAX, &mut record).map_err(fault)?;
        self.offset = end;
        Ok(Some(record))
    }
}

/// Writes a RecordIO file straight to its place, and no index. [`RecordWriter`](super::RecordWriter) does both safely.
#[derive(Debug)]
pub struct RecordAppender {
    path: PathBuf,
    file: BufWriter<File>,
    offset: u64,
}

impl RecordAppender {
    /// Empties the file, or makes it.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::create(path).map_err(|error| files::fault(path, format!("it cannot be written: {error}")))?;
        Ok(Self { path: path.into(), file: BufWriter::new(file), offset: 0 })
    }

    /// The byte at which the next record will start.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Adds a record of less than 512 MiB. It is in the file when this returns, so that a fork cannot write it twice.
    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        let len = record.len() as u64;
        ensure!(len <= LONGEST_RECORD, "a record has {len} bytes, and RecordIO's limit is {LONGEST_RECORD}");
        let written = write_record(&mut self.file, record).and_then(|bytes| self.file.flush().map(|()| bytes));
        self.offset += written.map_err(|error| files::fault(&self.path, format!("it cannot be written: {error}")))?;
        Ok(())
    }
}
