//! Finds out what kind of data a path holds, and whether it has a held-out part.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use mxrs_gluon::data::{Cifar10, Cifar100, ImageFolderDataset, ImageListDataset, ImageRecordDataset, Mnist, Split};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::file::{Content, as_it_was_saved, is_present, open_regular};

use crate::class_folders::{self, HELD_OUT_NAMES, TRAINING_NAMES};

pub type Images = Arc<dyn Dataset<Sample = (NDArray, NDArray)>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Mnist,
    Cifar,
    /// Image files, loose or in records.
    Encoded,
}

/// Opens one part of the data at `path`. A path with no parts is all training images.
///
/// `root` is where the paths of a list start, if not from its own folder.
pub fn open(path: &Path, root: Option<&Path>, split: Split) -> Result<Option<(Images, Format)>> {
    let folder = if is_raw_file(path) { folder_of(path) } else { path };
    if Mnist::is_in(folder, Split::Train) || Mnist::is_in(folder, Split::Test) {
        let is_there = split == Split::Train || Mnist::is_in(folder, split);
        return Ok(if is_there { Some((Arc::new(Mnist::open(folder, split)?), Format::Mnist)) } else { None });
    } else if Cifar10::is_in(folder) {
        return Ok(Some((Arc::new(Cifar10::open(folder, split)?), Format::Cifar)));
    } else if Cifar100::is_in(folder) {
        return Ok(Some((Arc::new(Cifar100::open(folder, split)?.fine_label(true)), Format::Cifar)));
    }
    let training = training_part(path)?;
    let part = if split == Split::Train { Some(training) } else { held_out_beside(&training, path) };
    part.map(|part| Ok((open_encoded(&part, root)?, Format::Encoded))).transpose()
}

/// Opens the images that the user has named as held out.
pub fn open_held_out(path: &Path, root: Option<&Path>) -> Result<Images> {
    let part = open(path, root, Split::Test)?.filter(|(_, format)| *format != Format::Encoded);
    part.map_or_else(|| open_encoded(&with_records_ending(path), root), |(images, _)| Ok(images))
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn is_raw_file(path: &Path) -> bool {
    path.is_file() && (name_of(path).contains("ubyte") || name_of(path).ends_with(".bin"))
}

/// `pack`'s prefix, or the index, stands for the records.
fn with_records_ending(path: &Path) -> PathBuf {
    let mut with_ending = path.as_os_str().to_owned();
    with_ending.push(".rec");
    match PathBuf::from(with_ending) {
        records if !path.exists() && is_present(&records) => records,
        _ if name_of(path).ends_with(".idx") => path.with_extension("rec"),
        _ => path.into(),
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| as_it_was_saved(entry.path()));
    let mut visible: Vec<_> = entries.filter(|path| !name_of(path).starts_with('.')).collect();
    visible.sort();
    visible
}

fn training_part(path: &Path) -> Result<PathBuf> {
    let path = with_records_ending(path);
    let inside = entries(&path);
    let has_folders = |folder: &PathBuf| entries(folder).iter().any(|entry| entry.is_dir());
    // A class may be called `train` too, but it has no held-out sibling and no classes of its own.
    let folders: Vec<_> = inside.iter().filter(|entry| entry.is_dir()).map(|entry| name_of(entry)).collect();
    let has_parts = folders.len() == 1 || folders.iter().any(|name| HELD_OUT_NAMES.contains(&&**name));
    let is_part = |entry: &&PathBuf| has_parts && TRAINING_NAMES.contains(&&*name_of(entry)) && has_folders(entry);
    if let Some(part) = inside.iter().find(is_part) {
        return Ok(part.clone());
    }
    let mut records: Vec<_> = inside.iter().filter(|entry| name_of(entry).ends_with(".rec")).collect();
    if records.len() > 1 {
        records.retain(|entry| name_of(entry).contains("train"));
    }
    Ok(match records[..] {
        [records] if ImageFolderDataset::open(&path).is_err() => records.clone(),
        _ => path,
    })
}

/// The sibling of `training` that has `val`, `test` or the like in place of `train` in its name.
///
/// A folder that the user has named is taken alone.
fn held_out_beside(training: &Path, named: &Path) -> Option<PathBuf> {
    let name = name_of(training);
    let (before, after) = name.rsplit_once("training").or(name.rsplit_once("train"))?;
    let siblings = if training == named && named.is_dir() { Vec::new() } else { entries(folder_of(training)) };
    let sibling = |part: &&str| siblings.iter().find(|sibling| name_of(sibling) == format!("{before}{part}{after}"));
    // Competitions hand out a test folder with no classes.
    let has_classes = |part: &&PathBuf| !part.is_dir() || entries(part).iter().any(|entry| entry.is_dir());
    HELD_OUT_NAMES.iter().filter_map(sibling).find(has_classes).cloned()
}

fn open_encoded(path: &Path, root: Option<&Path>) -> Result<Images> {
    let (name, shown) = (name_of(path), path.display());
    // A folder of classes may have any name, but one with no folders in it was meant to be a file.
    let is_named_as_file = name.ends_with(".lst") || name.ends_with(".rec");
    Ok(if path.is_dir() && (!is_named_as_file || entries(path).iter().any(|entry| entry.is_dir())) {
        Arc::new(class_folders::open(path)?)
    } else if name.ends_with(".lst") {
        let list = ImageListDataset::open(path)?.root(root.unwrap_or(folder_of(path)));
        let finds_any = (0..list.len()).any(|index| list.path(index).is_ok_and(|image| image.exists()));
        ensure!(
            finds_any,
            "{shown}: none of its images is there; give the folder that its paths start from with --root"
        );
        Arc::new(list)
    } else if name.ends_with(".rec") {
        Arc::new(ImageRecordDataset::open(path)?)
    } else {
        let content =
            Content::of_reader(open_regular(path)?.0).map(|content| format!("{content}; ")).unwrap_or_default();
        bail!(
            "{shown}: {content}the data must be a .rec or .lst file, or a folder of classes or of MNIST-format or CIFAR \
             files"
        )
    })
}
