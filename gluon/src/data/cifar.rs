use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use mxrs_autograd::{Context, NDArray, Result};
use mxrs_storage::Error as FileError;

use super::dataset::{Dataset, check_index};

const SIDE: usize = 32;
const PLANE: usize = SIDE * SIDE;
/// A label, then the red, green and blue planes.
const RECORD: usize = 1 + 3 * PLANE;
const CLASSES: u8 = 10;
const FILE_LIMIT: u64 = 1 << 30;

/// Which part of a data set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    /// The samples to train on.
    Train,
    /// The samples that are held out.
    Test,
}

/// CIFAR-10. As in Gluon, a sample is a uint8 image of shape `(32, 32, 3)` and an int32 label.
#[derive(Clone)]
pub struct Cifar10 {
    records: Arc<Vec<u8>>,
}

impl Cifar10 {
    /// Reads the files of `cifar-10-binary.tar.gz`, from their folder or the one above it.
    pub fn open(folder: impl AsRef<Path>, split: Split) -> Result<Self> {
        let inner = folder.as_ref().join("cifar-10-batches-bin");
        let folder = if inner.is_dir() { &inner } else { folder.as_ref() };
        let names: Vec<_> = match split {
            Split::Train => (1..=5).map(|number| format!("data_batch_{number}.bin")).collect(),
            Split::Test => vec!["test_batch.bin".into()],
        };
        let mut records = Vec::new();
        for path in names.iter().map(|name| folder.join(name)) {
            append(&path, &mut records).map_err(|reason| FileError::file(path, reason))?;
        }
        Ok(Self { records: Arc::new(records) })
    }
}

fn append(path: &Path, records: &mut Vec<u8>) -> Result<(), String> {
    let file = std::fs::File::open(path).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound if path.with_extension("").exists() => {
            "no such file: this folder has CIFAR-10's Python version, and mxrs reads the binary version".into()
        }
        std::io::ErrorKind::NotFound => "no such file; unpack cifar-10-binary.tar.gz there".into(),
        _ => error.to_string(),
    })?;
    let (start, size) = (records.len(), file.metadata().map_err(|error| error.to_string())?.len());
    if size > FILE_LIMIT {
        return Err(format!("it has {size} bytes, and the limit is {FILE_LIMIT}"));
    }
    records.try_reserve_exact(size as usize).map_err(|error| error.to_string())?;
    let len = file.take(size).read_to_end(records).map_err(|error| error.to_string())?;
    if len == 0 || !len.is_multiple_of(RECORD) {
        return Err(format!(
            "its {len} bytes are not a whole number of {RECORD}-byte records; it is cut off, or is not CIFAR-10"
        ));
    }
    match records[start..].iter().step_by(RECORD).enumerate().find(|(_, label)| **label >= CLASSES) {
        Some((record, label)) => Err(format!("record {record} has label {label}, but CIFAR-10 has {CLASSES} classes")),
        None => Ok(()),
    }
}

impl Dataset for Cifar10 {
    fn len(&self) -> usize {
        self.records.len() / RECORD
    }

    fn get(&self, index: usize) -> Result<(NDArray, NDArray)> {
        check_index(index, self.len())?;
        let record = &self.records[index * RECORD..][..RECORD];
        let pixels: [u8; 3 * PLANE] = std::array::from_fn(|at| record[1 + at % 3 * PLANE + at / 3]);
        let image = NDArray::from_slice(&pixels, [SIDE, SIDE, 3], Context::default())?;
        Ok((image, NDArray::from_slice(&[i32::from(record[0])], [], Context::default())?))
    }
}
