//! Files of class names.

use std::path::Path;

use anyhow::{Result, ensure};
use mxrs_gluon::storage::file::read_lines;

/// Reads a name from each line that is not blank. The count must be right, or every name could be another class's.
pub fn read(path: &Path, classes: usize) -> Result<Vec<String>> {
    let names = read_any(path)?;
    ensure!(
        names.len() == classes,
        "{}: it has {} names, but the model has {classes} classes; write one name on each line",
        path.display(),
        names.len()
    );
    Ok(names)
}

/// The same for a model whose outputs do not tell how many classes it has.
pub fn read_any(path: &Path) -> Result<Vec<String>> {
    Ok(read_lines(path, |_, line| Ok(without_wordnet_id(line).to_owned()))?)
}

/// The lines of MXNet's `synset.txt` read `n02124075 Egyptian cat`.
fn without_wordnet_id(line: &str) -> &str {
    let is_id = |word: &str| word.len() == 9 && word.strip_prefix('n').is_some_and(|id| id.parse::<u32>().is_ok());
    line.split_once(char::is_whitespace).filter(|(word, _)| is_id(word)).map_or(line, |(_, name)| name.trim_start())
}
