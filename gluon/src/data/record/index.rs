//! The `.idx` file, which has a key and an offset for each record.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use mxrs_autograd::{Error, Result};

use super::parts::RecordFile;
use crate::data::files::{self, fault};

/// How many records are looked at before an index is believed. Each of the others is checked when it is read.
const PROBES: usize = 4096;
const ADVICE: &str = "without an index the records are found by a scan, so delete it or write it again";

/// The records of a file, in the order in which they are numbered.
pub(super) struct Index {
    pub(super) keys: Vec<u64>,
    /// Each reaches to the start of the record that follows it in the file.
    pub(super) places: Vec<Range<u64>>,
}

pub(super) fn path_beside(records: &Path) -> PathBuf {
    records.with_extension("idx")
}

impl Index {
    /// Numbers the records in the order of the file.
    pub(super) fn scan(records: &RecordFile, path: &Path) -> Result<Self> {
        if records.len > 0 && !records.has_magic_at(0) {
            return Err(fault(path, "this is not a RecordIO file"));
        }
        let starts = records.scan().map_err(|error| fault(path, error))?.starts;
        Ok(Self { keys: (0..starts.len() as u64).collect(), places: places(&starts, &starts, records.len) })
    }

    /// Reads an index, and fails if it is not the index of these records.
    pub(super) fn read(records: &RecordFile, path: &Path) -> Result<Self> {
        let refuse = |reason: String| fault(path, format!("{reason}; {ADVICE}"));
        let entries = match (files::open(path)?.1, records.len) {
            (0, 0) => Ok(Vec::new()),
            (0, _) => Err(fault(path, "the file is empty, and so lists 0 records")),
            _ => parse(path),
        };
        let entries = entries.map_err(|error| match error {
            Error::Storage(mxrs_storage::Error::File { reason, .. }) => refuse(reason),
            other => other,
        });
        let (keys, starts): (Vec<_>, Vec<_>) = entries?.into_iter().unzip();
        let mut sorted = starts.clone();
        sorted.sort_unstable();
        if !seems_right(records, &sorted) {
            compare(records, &sorted).map_err(|reason| refuse(format!("the index is stale or damaged: {reason}")))?;
        }
        Ok(Self { keys, places: places(&starts, &sorted, records.len) })
    }
}

fn parse(path: &Path) -> Result<Vec<(u64, u64)>> {
    let (mut keys, mut starts) = (HashSet::new(), HashSet::new());
    files::lines(path, |number, line| {
        let fields: Option<Vec<u64>> = line.split_whitespace().take(3).map(|field| field.parse().ok()).collect();
        match fields.as_deref() {
            Some(&[key, start]) if keys.insert(key) && starts.insert(start) => Ok((key, start)),
            Some([_, _]) => Err(format!("line {number} repeats the key or the offset of another")),
            _ => Err(format!("line {number} is not a key and an offset")),
        }
    })
}

fn places(starts: &[u64], sorted: &[u64], file_len: u64) -> Vec<Range<u64>> {
    let end = |start: u64| sorted.get(sorted.partition_point(|&other| other <= start)).copied().unwrap_or(file_len);
    starts.iter().map(|&start| start..end(start)).collect()
}

/// Whether records from all over the file, the first and last among them, end where the next ones start.
fn seems_right(records: &RecordFile, sorted: &[u64]) -> bool {
    let Some(last) = sorted.len().checked_sub(1) else { return records.len == 0 };
    let fits = |at: usize| records.end_of(sorted[at]) == Some(sorted.get(at + 1).copied().unwrap_or(records.len));
    sorted[0] == 0 && (0..last).step_by(sorted.len().div_ceil(PROBES)).chain([last]).all(fits)
}

/// Tells a wrong index from a right index of damaged records, some of which can still be read.
fn compare(records: &RecordFile, sorted: &[u64]) -> Result<(), String> {
    let scan = records.scan().map_err(|error| error.to_string())?;
    let counts = format!("it lists {} records, and a scan finds {}", sorted.len(), scan.starts.len());
    let mut sound = scan.starts.iter().filter(|start| scan.damaged.binary_search(start).is_err());
    if let Some(start) = sound.find(|start| sorted.binary_search(start).is_err()) {
        return Err(format!("it lacks the record at byte {start} ({counts})"));
    }
    match sorted.iter().find(|start| scan.starts.binary_search(start).is_err()) {
        Some(start) if scan.damaged.is_empty() => Err(format!("no record starts at byte {start} ({counts})")),
        _ if scan.damaged.len() == scan.starts.len() => Err("the file beside it holds no RecordIO record".into()),
        _ => Ok(()),
    }
}
