//! MNIST, and the data sets that copy its files.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mxrs_autograd::{Context, NDArray, Result, Shape};
use mxrs_base::some_of;
use mxrs_storage::file::{as_it_was_saved, is_present};

use super::Split;
use super::idx::IdxFile;
use crate::data::dataset::{Dataset, item};
use crate::data::files::{self, fault};
use crate::data::{classes, host};

const IMAGES: &str = "images-idx3-ubyte";
const LABELS: &str = "labels-idx1-ubyte";

/// MNIST, Fashion-MNIST, KMNIST, EMNIST or any other pair of IDX files, gzipped or not, of up to 1 GiB each.
///
/// A sample is a uint8 image of shape `(height, width, 1)`, as it is stored, and an int32 label.
#[derive(Clone)]
pub struct Mnist {
    path: PathBuf,
    shape: Shape,
    pixels: Arc<Vec<u8>>,
    labels: Arc<[i32]>,
}

impl Mnist {
    /// Reads `train-images-idx3-ubyte` and `train-labels-idx1-ubyte`, or the pair that starts with `t10k` or `test`,
    /// from a folder or from `raw` in it.
    ///
    /// The names may have `.` or `_` for `-`, end in `.gz`, and have a prefix. Where a folder has several data sets,
    /// let the path end in the prefix of one, as in `emnist/emnist-letters`.
    pub fn open(folder: impl AsRef<Path>, split: Split) -> Result<Self> {
        let folder = folder.as_ref();
        if let Some(error) = files::mistaken(folder, "a folder of IDX files") {
            return Err(error);
        }
        let (images, labels) = (find(folder, split, IMAGES), find(folder, split, LABELS));
        let missing = |prefix: &str, kind: &str| {
            fault(folder, format!("there is no file {prefix}{}-{kind}, gzipped or not", split_names(split)[0]))
        };
        if images.len() > 1 {
            let prefixes = some_of(images.keys());
            return Err(fault(folder, format!("it has several data sets; add one of {prefixes} to the path")));
        }
        let (prefix, images) = images.first_key_value().ok_or_else(|| missing("", IMAGES))?;
        let shown = if prefix.is_empty() { String::new() } else { format!("{prefix}-") };
        Self::from_files(images, labels.get(prefix).ok_or_else(|| missing(&shown, LABELS))?)
    }

    /// Whether [`open`](Self::open) would find images of this split there.
    pub fn is_in(folder: impl AsRef<Path>, split: Split) -> bool {
        !find(folder.as_ref(), split, IMAGES).is_empty()
    }

    /// Reads two files of any names. The images may have a fourth axis, of channels.
    pub fn from_files(images: impl AsRef<Path>, labels: impl AsRef<Path>) -> Result<Self> {
        let (path, labels_path) = (images.as_ref(), labels.as_ref());
        let (images, labels) = (IdxFile::open(path)?, IdxFile::open(labels_path)?);
        let shape = match images.shape[..] {
            [_, height, width] => Some([height, width, 1]),
            [_, height, width, channels] => Some([height, width, channels]),
            _ => None,
        };
        let Some(shape) = shape.filter(|shape| images.width == 1 && !shape.contains(&0)) else {
            return Err(fault(path, format!("it holds no images of bytes: its shape is {}", images.shape)));
        };
        if labels.shape != [images.shape[0]] {
            let reason =
                format!("its shape is {}, but {} has {} images", labels.shape, path.display(), images.shape[0]);
            return Err(fault(labels_path, reason));
        }
        let width = labels.width;
        let labels = labels.read()?;
        let labels = labels.chunks(width).enumerate().map(|(index, bytes)| {
            let first = if width == 1 { i32::from(bytes[0]) } else { i32::from(bytes[0].cast_signed()) };
            let label = bytes[1..].iter().fold(first, |label, &byte| label << 8 | i32::from(byte));
            let class = classes::class_of(&[label], None);
            class.map(|_| label).map_err(|reason| fault(labels_path, format!("sample {index}: {reason}")))
        });
        let labels = labels.collect::<Result<_>>()?;
        Ok(Self { path: path.into(), shape: shape.into(), pixels: Arc::new(images.read()?), labels })
    }
}

fn split_names(split: Split) -> &'static [&'static str] {
    if split == Split::Train { &["train"] } else { &["t10k", "test"] }
}

fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").replace(['.', '_'], "-").trim_end_matches('-').into()
}

/// The files of one kind, by their prefixes.
fn find(path: &Path, split: Split, kind: &str) -> BTreeMap<String, PathBuf> {
    let (folder, wanted) = match path.parent() {
        Some(parent) if !path.exists() => (Path::new(".").join(parent), Some(plain_name(path))),
        _ => (path.into(), None),
    };
    let entries = [folder.join("raw"), folder].into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    // macOS leaves a `._` file beside each file that it copies.
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    // Some archives unpack each file into a folder of its name.
    let mut paths: Vec<_> =
        visible.flat_map(|entry| [entry.path().join(entry.file_name()), as_it_was_saved(entry.path())]).collect();
    // The last of a prefix stays, which is then a file if any is, and the one that needs no unzipping.
    paths.sort_by_cached_key(|path| (path.is_file(), Reverse(path.clone())));
    let with_prefix = |path: PathBuf| {
        let name = plain_name(&path);
        let prefix = split_names(split).iter().find_map(|split| name.strip_suffix(&format!("{split}-{kind}")))?;
        is_present(&path).then(|| (prefix.trim_end_matches('-').to_owned(), path))
    };
    let is_wanted = |(prefix, _): &(String, _)| wanted.as_ref().is_none_or(|wanted| wanted == prefix);
    paths.into_iter().filter_map(with_prefix).filter(is_wanted).collect()
}

impl Dataset for Mnist {
    type Sample = (NDArray, NDArray);

    fn len(&self) -> usize {
        self.labels.len()
    }

    fn get(&self, index: usize) -> Result<Self::Sample> {
        let (label, size) = (*item(&self.labels, index)?, self.shape.size());
        let image = NDArray::from_slice(&self.pixels[index * size..][..size], &self.shape, Context::default())?;
        Ok((image, host::scalar(label)?))
    }

    fn sample_name(&self, index: usize) -> String {
        format!("image {index} of {}", self.path.display())
    }

    fn label(&self, index: usize) -> Result<usize> {
        Ok(*item(&self.labels, index)? as usize)
    }
}
