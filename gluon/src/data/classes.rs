//! Labels as classes, and the files that name them.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use mxrs_autograd::Result;
use mxrs_storage::file::is_present;

use super::files;

/// Above this, float32 labels no longer tell neighbouring classes apart.
const LAST_CLASS: f64 = (1 << 24) as f64;

/// The class that a sample's labels stand for, or why they stand for none.
pub(super) fn class_of<T: Copy + Display + Into<f64>>(labels: &[T], names: Option<&[String]>) -> Result<usize, String> {
    let &[label] = labels else { return Err(format!("it has {} labels, but a class is one", labels.len())) };
    let value: f64 = label.into();
    if !(0.0..=LAST_CLASS).contains(&value) || value.fract() != 0.0 {
        return Err(format!("its label is {label}, but a class is a whole number from 0 to {LAST_CLASS}"));
    }
    match names.map(<[String]>::len) {
        Some(count) if value as usize >= count => Err(format!("its label is {label}, but {count} classes have names")),
        _ => Ok(value as usize),
    }
}

/// A name from each line that is not blank, if the file is there.
pub(super) fn read_names(path: &Path) -> Result<Option<Arc<[String]>>> {
    if !is_present(path) {
        return Ok(None);
    }
    Ok(Some(files::lines(path, |_, name| Ok(name.to_owned()))?.into()))
}
