//! Finds records in a file, and reads them from many threads at once.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use super::{FIRST, LAST, LENGTH_BITS, LONGEST_RECORD, MAGIC, MIDDLE, WHOLE};
use crate::data::files;

pub(super) const PART_HEADER: u64 = 8;

#[derive(Debug)]
pub(super) struct RecordFile {
    file: File,
    pub(super) len: u64,
}

/// What a pass over a whole file found.
#[derive(Default)]
pub(super) struct Scan {
    /// Where each record starts, or each damaged stretch.
    pub(super) starts: Vec<u64>,
    /// Those of the starts at which no whole record lies.
    pub(super) damaged: Vec<u64>,
}

/// Reads from an offset without moving the file's own position.
struct At<'a>(&'a File, u64);

impl Read for At<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(self.0, bytes, self.1)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(self.0, bytes, self.1)?;
        self.1 += count as u64;
        Ok(count)
    }
}

fn damage(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

impl RecordFile {
    pub(super) fn open(path: &Path) -> mxrs_autograd::Result<Self> {
        files::open(path).map(|(file, len)| Self { file, len })
    }

    pub(super) fn has_magic_at(&self, offset: u64) -> bool {
        let mut word = [0; 4];
        At(&self.file, offset).read_exact(&mut word).is_ok() && word == MAGIC
    }

    /// Shows `visit` where each part of the record at `start` has its bytes, and returns where the record ends.
    pub(super) fn walk(&self, start: u64, mut visit: impl FnMut(Range<u64>) -> io::Result<()>) -> io::Result<u64> {
        let cut_off = || damage(format!("it is cut off: the file ends at byte {}", self.len));
        let (mut offset, mut joined) = (start, 0);
        loop {
            if offset.saturating_add(PART_HEADER) > self.len {
                return Err(cut_off());
            }
            let mut words = [[0; 4]; 2];
            At(&self.file, offset).read_exact(words.as_flattened_mut())?;
            let word = u32::from_le_bytes(words[1]);
            let (kind, len) = (word >> LENGTH_BITS, u64::from(word) & LONGEST_RECORD);
            let expected = if offset == start { [WHOLE, FIRST] } else { [MIDDLE, LAST] };
            joined += len + if offset == start { 0 } else { MAGIC.len() as u64 };
            if words[0] != MAGIC || !expected.contains(&kind) || joined > LONGEST_RECORD {
                return Err(damage(format!("it is damaged at byte {offset}")));
            }
            let content = offset + PART_HEADER;
            offset = content + len.next_multiple_of(4);
            if offset > self.len {
                return Err(cut_off());
            }
            visit(content..content + len)?;
            if matches!(kind, WHOLE | LAST) {
                return Ok(offset);
            }
        }
    }

    /// Where the record at `start` ends, if a whole one lies there.
    pub(super) fn end_of(&self, start: u64) -> Option<u64> {
        self.walk(start, |_| Ok(())).ok()
    }

    /// Puts up to `most` bytes of the record that should fill `place` into an empty vector.
    pub(super) fn read(&self, place: &Range<u64>, most: usize, record: &mut Vec<u8>) -> io::Result<()> {
        let wrong_length = || damage(format!("its length is damaged: it should end at byte {}", place.end));
        let end = self.walk(place.start, |part| {
            if part.end > place.end {
                return Err(wrong_length());
            }
            if part.start != place.start + PART_HEADER && record.len() < most {
                record.extend(MAGIC);
            }
            let before = record.len();
            record.resize(before + ((part.end - part.start) as usize).min(most.saturating_sub(before)), 0);
            At(&self.file, part.start).read_exact(&mut record[before..])
        })?;
        if end == place.end { Ok(()) } else { Err(wrong_length()) }
    }

    /// Goes from record to record, and after damage goes on with the next that can be found.
    pub(super) fn scan(&self) -> io::Result<Scan> {
        let (mut scan, mut start) = (Scan::default(), 0);
        while start < self.len {
            scan.starts.push(start);
            let claimed = self.end_of(start);
            if let Some(end) = claimed.filter(|&end| end == self.len || self.has_magic_at(end)) {
                start = end;
                continue;
            }
            // Either this record or the next is damaged. A length that reaches over another start shows which.
            let found = self.next_start(start + 4)?;
            let end = claimed.filter(|&end| end <= found);
            if end.is_none() {
                scan.damaged.push(start);
            }
            start = end.unwrap_or(found);
        }
        Ok(scan)
    }

    /// The first place from `offset` on where a record begins, or else the end of the file.
    fn next_start(&self, mut offset: u64) -> io::Result<u64> {
        let (mut reader, mut before) = (BufReader::new(At(&self.file, offset)), [0; 4]);
        while offset + 4 <= self.len {
            let mut word = [0; 4];
            reader.read_exact(&mut word)?;
            if before == MAGIC && matches!(u32::from_le_bytes(word) >> LENGTH_BITS, WHOLE | FIRST) {
                return Ok(offset - 4);
            }
            (before, offset) = (word, offset + 4);
        }
        Ok(self.len)
    }
}
