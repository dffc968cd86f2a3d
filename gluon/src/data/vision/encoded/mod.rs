//! Data sets whose images are decoded when they are read.

mod decode;
mod encode;
mod faces;
mod folder;
mod jpeg;
mod list;
mod pixels;
mod records;
mod walk;

use std::path::Path;
use std::sync::Arc;

pub use decode::{decoder, imdecode, imread, read_image_file};
pub use encode::imwrite;
pub use folder::ImageFolderDataset;
pub use list::{ImageListDataset, ListEntry};
use mxrs_autograd::{Context, NDArray, Result};
pub use pixels::Color;
pub use records::ImageRecordDataset;

use crate::data::{IRHeader, classes, host};

/// The names in `NAME-classes.txt`, for `NAME.rec` or `NAME.lst`.
fn class_names_beside(path: &Path) -> Result<Option<Arc<[String]>>> {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push("-classes.txt");
    classes::read_names(&path.with_file_name(name))
}

fn label_array(header: &IRHeader) -> Result<NDArray> {
    match header.labels() {
        &[label] if !header.is_vector() => host::scalar(label),
        labels => NDArray::from_slice(labels, [labels.len()], Context::default()),
    }
}
