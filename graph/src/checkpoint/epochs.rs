//! The files under a prefix: one symbol, which all the epochs share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mxrs_ops::Result;
use mxrs_storage::{Error as FileError, file};

use super::Checkpoint;
use crate::flat::Flat;
use crate::symbol::Symbol;

/// As in `resnet-20240131.params`.
fn is_date(number: u32) -> bool {
    (1990..2100).contains(&(number / 10_000))
        && (1..=12).contains(&(number / 100 % 100))
        && (1..=31).contains(&(number % 100))
}

/// The epoch that is written so. `50` is none, since an epoch has four digits or more.
fn epoch_of(digits: &str) -> Option<u32> {
    digits.parse().ok().filter(|&epoch| format!("{epoch:04}") == digits && !is_date(epoch))
}

/// The files such as `PREFIX-TEXT.ENDING` whose text is a `number`, lowest first.
fn numbered<N: Ord>(prefix: &Path, ending: &str, number: impl Fn(&str) -> Option<N>) -> Result<Vec<(N, PathBuf)>> {
    let (symbol, _) = Checkpoint::paths_of(prefix, 0);
    let name = symbol.file_name().unwrap_or_default().to_string_lossy();
    let with_number = |entry: std::fs::DirEntry| {
        let file = entry.file_name();
        let file = file.to_string_lossy();
        let text = file.strip_prefix(name.strip_suffix("symbol.json")?)?.strip_suffix(ending)?.strip_suffix('.')?;
        Some((number(text)?, entry.path()))
    };
    let folder = symbol.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let beside = std::fs::read_dir(folder).map_err(|error| FileError::file(folder, error))?;
    let mut files: Vec<_> = beside.flatten().filter_map(with_number).collect();
    files.sort();
    Ok(files)
}

/// Whether two graphs do the same with the same variables, whatever their layers' names and their notes.
fn compute_alike(first: &Symbol, second: &Symbol) -> bool {
    let (first, second) = (Flat::new(first), Flat::new(second));
    let mut pairs = first.nodes.iter().zip(&second.nodes);
    first.heads == second.heads
        && first.nodes.len() == second.nodes.len()
        && pairs.all(|(first, second)| match (&first.node.op, &second.node.op) {
            (Some(a), Some(b)) => {
                (a.name(), a.attributes(), &first.inputs) == (b.name(), b.attributes(), &second.inputs)
            }
            (None, None) => first.node.name == second.node.name,
            _ => false,
        })
}

impl Checkpoint {
    /// `PREFIX-symbol.json` and `PREFIX-EPOCH.params`.
    pub fn paths_of(prefix: impl AsRef<Path>, epoch: u32) -> (PathBuf, PathBuf) {
        let with_suffix =
            |suffix: &str| [prefix.as_ref().as_os_str(), suffix.as_ref()].into_iter().collect::<OsString>().into();
        (with_suffix("-symbol.json"), with_suffix(&format!("-{epoch:04}.params")))
    }

    /// The prefix and the epoch of a file such as `PREFIX-0003.params`, whatever its ending.
    pub fn prefix_and_epoch(file: &Path) -> Option<(PathBuf, u32)> {
        let (start, digits) = file.file_stem()?.to_str()?.rsplit_once('-')?;
        Some((file.with_file_name(start), epoch_of(digits)?))
    }

    /// The files such as `PREFIX-0003.ENDING`, oldest first.
    pub fn epochs_of(prefix: &Path, ending: &str) -> Result<Vec<(u32, PathBuf)>> {
        numbered(prefix, ending, epoch_of)
    }

    /// The symbol file of a prefix, and its array file of the newest epoch.
    ///
    /// A file with another number, such as `PREFIX-50.params` or a date, is taken only if there is no epoch.
    pub fn files_of(prefix: impl AsRef<Path>) -> Result<(PathBuf, PathBuf)> {
        let (prefix, (symbol, _)) = (prefix.as_ref(), Self::paths_of(&prefix, 0));
        let missing = |what: &str| FileError::file(prefix, format!("this is no checkpoint's prefix: {what}"));
        if !symbol.exists() {
            file::refuse_interrupted(&symbol)?;
            return Err(missing(&format!("there is no {}", symbol.display())).into());
        }
        let newest = numbered(prefix, "params", |text| Some((epoch_of(text), text.parse::<u64>().ok()?)))?.pop();
        let (_, params) = newest.ok_or_else(|| missing("it has a symbol, but no file such as PREFIX-0000.params"))?;
        Ok((symbol, params))
    }

    /// Refuses to take their graph away from the other epochs of a prefix.
    pub(super) fn refuse_stranding(&self, prefix: &Path, epoch: u32) -> Result<()> {
        let (symbol, _) = Self::paths_of(prefix, epoch);
        let Ok(old) = Symbol::load_with_stand_ins(&symbol) else { return Ok(()) };
        let other = Self::epochs_of(prefix, "params")?.into_iter().rfind(|(other, _)| *other != epoch);
        let Some((_, other)) = other else { return Ok(()) };
        // Some operators have another form in a file.
        if compute_alike(&old, &self.symbol)
            || Symbol::from_json(&self.symbol.to_json()).is_ok_and(|new| compute_alike(&old, &new))
        {
            return Ok(());
        }
        let advice = "choose another prefix, or remove that model's files";
        Err(FileError::file(&symbol, format!("it holds another graph, which {} needs; {advice}", other.display()))
            .into())
    }
}
