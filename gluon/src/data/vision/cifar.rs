//! CIFAR-10 and CIFAR-100, in their binary versions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mxrs_autograd::{NDArray, Result};
use mxrs_storage::file::is_present;

use super::{FILE_LIMIT, Split};
use crate::data::dataset::{Dataset, check_index, forward};
use crate::data::files::{self, fault};
use crate::data::{classes, host};

const SIDE: usize = 32;
const PLANE: usize = SIDE * SIDE;

/// What differs between the two data sets.
struct Edition {
    name: &'static str,
    archive: &'static str,
    folder: &'static str,
    train: &'static [&'static str],
    test: &'static [&'static str],
    /// For each label that starts a record, its number of classes and the file of their names.
    labels: &'static [(usize, &'static str)],
}

const TEN: Edition = Edition {
    name: "CIFAR-10",
    archive: "cifar-10-binary.tar.gz",
    folder: "cifar-10-batches-bin",
    train: &["data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin", "data_batch_5.bin"],
    test: &["test_batch.bin"],
    labels: &[(10, "batches.meta.txt")],
};

const HUNDRED: Edition = Edition {
    name: "CIFAR-100",
    archive: "cifar-100-binary.tar.gz",
    folder: "cifar-100-binary",
    train: &["train.bin"],
    test: &["test.bin"],
    labels: &[(20, "coarse_label_names.txt"), (100, "fine_label_names.txt")],
};

impl Edition {
    /// The labels, then the red, green and blue planes.
    fn record_bytes(&self) -> usize {
        self.labels.len() + 3 * PLANE
    }

    fn folder_in(&self, folder: &Path) -> PathBuf {
        Some(folder.join(self.folder)).filter(|inner| inner.is_dir()).unwrap_or_else(|| folder.into())
    }

    fn is_in(&self, folder: &Path) -> bool {
        let folder = self.folder_in(folder);
        self.train.iter().chain(self.test).any(|name| is_present(&folder.join(name)))
    }

    fn open(&'static self, folder: &Path, split: Split) -> Result<Cifar> {
        let folder = self.folder_in(folder);
        let (mut records, mut files) = (Vec::new(), Vec::new());
        for name in if split == Split::Train { self.train } else { self.test } {
            files.push((records.len() / self.record_bytes(), folder.join(name)));
            self.append(&folder.join(name), &mut records)?;
        }
        let names = self.labels.iter().map(|&(count, name)| match classes::read_names(&folder.join(name))? {
            Some(names) if names.len() != count => {
                Err(fault(&folder.join(name), format!("it has {} names, but there are {count} classes", names.len())))
            }
            names => Ok(names),
        });
        let names = names.collect::<Result<_>>()?;
        Ok(Cifar { edition: self, records: Arc::new(records), files, names, label_at: 0 })
    }

    fn append(&self, path: &Path, records: &mut Vec<u8>) -> Result<()> {
        let (name, size, start) = (self.name, self.record_bytes(), records.len());
        if !is_present(path) {
            let advice = match path.with_extension("").is_file() {
                true => format!("this folder has {name}'s Python version, and mxrs reads the binary version"),
                false => format!("unpack {} there", self.archive),
            };
            return Err(fault(path, format!("no such file; {advice}")));
        }
        files::append(path, FILE_LIMIT, records)?;
        let len = records.len() - start;
        let starts_well = records.get(start).is_some_and(|&label| usize::from(label) < self.labels[0].0);
        if len == 0 {
            return Err(fault(path, "the file is empty: it has 0 bytes"));
        }
        if !len.is_multiple_of(size) {
            // Pixels may start as anything does.
            if let Some(error) = files::mistaken(path, name).filter(|_| len < size || !starts_well) {
                return Err(error);
            }
            let reason = format!("its {len} bytes are not a whole number of {size}-byte records");
            return Err(fault(path, format!("{reason}; it is cut off, or is not {name}")));
        }
        for (number, record) in records[start..].chunks(size).enumerate() {
            let mut labels = record.iter().zip(self.labels);
            if let Some((label, (count, _))) = labels.find(|(label, (count, _))| usize::from(**label) >= *count) {
                let reason = format!("record {number} has label {label}, but there are {count} classes");
                return Err(files::mistaken(path, name)
                    .filter(|_| !starts_well)
                    .unwrap_or_else(|| fault(path, reason)));
            }
        }
        Ok(())
    }
}

#[derive(Clone)]
struct Cifar {
    edition: &'static Edition,
    records: Arc<Vec<u8>>,
    /// Each with the number of its first sample.
    files: Vec<(usize, PathBuf)>,
    names: Vec<Option<Arc<[String]>>>,
    /// Which of a record's labels is given.
    label_at: usize,
}

impl Cifar {
    fn record(&self, index: usize) -> Result<&[u8]> {
        check_index(index, self.len())?;
        let size = self.edition.record_bytes();
        Ok(&self.records[index * size..][..size])
    }
}

impl Dataset for Cifar {
    type Sample = (NDArray, NDArray);

    fn len(&self) -> usize {
        self.records.len() / self.edition.record_bytes()
    }

    fn get(&self, index: usize) -> Result<Self::Sample> {
        let (labels, planes) = self.record(index)?.split_at(self.edition.labels.len());
        let image = host::make([SIDE, SIDE, 3], |image| {
            for (at, pixel) in image.as_chunks_mut().0.iter_mut().take(PLANE).enumerate() {
                *pixel = [planes[at], planes[PLANE + at], planes[2 * PLANE + at]];
            }
        })?;
        Ok((image, host::scalar(i32::from(labels[self.label_at]))?))
    }

    fn sample_name(&self, index: usize) -> String {
        let (first, path) = &self.files[self.files.partition_point(|(first, _)| *first <= index) - 1];
        format!("record {} of {}", index - first, path.display())
    }

    fn label(&self, index: usize) -> Result<usize> {
        Ok(self.record(index)?[self.label_at].into())
    }

    fn class_names(&self) -> Option<&[String]> {
        self.names[self.label_at].as_deref()
    }
}

/// CIFAR-10. A sample is a uint8 image of shape `(32, 32, 3)` and an int32 label.
#[derive(Clone)]
pub struct Cifar10(Cifar);

impl Cifar10 {
    /// Reads the files of `cifar-10-binary.tar.gz`, from their folder or the one above it.
    pub fn open(folder: impl AsRef<Path>, split: Split) -> Result<Self> {
        TEN.open(folder.as_ref(), split).map(Self)
    }

    /// Whether any file that [`open`](Self::open) reads is there.
    pub fn is_in(folder: impl AsRef<Path>) -> bool {
        TEN.is_in(folder.as_ref())
    }
}

impl Dataset for Cifar10 {
    type Sample = (NDArray, NDArray);

    forward!(everything to self => self.0);
}

/// CIFAR-100. A sample is a uint8 image of shape `(32, 32, 3)` and an int32 label.
#[derive(Clone)]
pub struct Cifar100(Cifar);

impl Cifar100 {
    /// Reads the files of `cifar-100-binary.tar.gz`, from their folder or the one above it.
    pub fn open(folder: impl AsRef<Path>, split: Split) -> Result<Self> {
        HUNDRED.open(folder.as_ref(), split).map(Self)
    }

    /// Whether any file that [`open`](Self::open) reads is there.
    pub fn is_in(folder: impl AsRef<Path>) -> bool {
        HUNDRED.is_in(folder.as_ref())
    }

    /// Whether the labels are the 100 fine classes. As in Gluon, the default is the 20 coarse ones.
    #[must_use]
    pub fn fine_label(self, fine_label: bool) -> Self {
        Self(Cifar { label_at: fine_label.into(), ..self.0 })
    }
}

impl Dataset for Cifar100 {
    type Sample = (NDArray, NDArray);

    forward!(everything to self => self.0);
}
