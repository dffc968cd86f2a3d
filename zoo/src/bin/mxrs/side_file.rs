//! Finds the `PREFIX-classifier.json` of a checkpoint.

use std::path::PathBuf;

use anyhow::Result;
use mxrs_gluon::graph::Checkpoint;
use mxrs_zoo::ClassifierInfo;

/// It tells how weights were trained, so theirs comes before the symbol's.
fn prefix_of(files: &[PathBuf]) -> Option<PathBuf> {
    let of_weights = |path: &PathBuf| Some(Checkpoint::prefix_and_epoch(path)?.0);
    let of_symbol =
        |path: &PathBuf| Some(path.with_file_name(path.file_name()?.to_str()?.strip_suffix("-symbol.json")?));
    let of_onnx =
        files.iter().filter(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")));
    let of_onnx = of_onnx.map(|path| path.with_extension(""));
    let mut prefixes = of_onnx.chain(files.iter().filter_map(of_weights)).chain(files.iter().filter_map(of_symbol));
    prefixes.find(|prefix| ClassifierInfo::path_of(prefix).exists())
}

/// The side file of the checkpoint that has these files, if there is one.
pub fn info_beside(files: &[PathBuf]) -> Result<Option<ClassifierInfo>> {
    Ok(prefix_of(files).map(ClassifierInfo::load).transpose()?)
}

/// A checkpoint's files, and its side file if it has one.
pub fn with_side_file(mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    files.extend(prefix_of(&files).map(ClassifierInfo::path_of));
    files
}
