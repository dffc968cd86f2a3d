//! The one rule for the files that a command writes or removes, which each command applies before it starts its work.
//!
//! No command replaces one of its own inputs, a write-protected file, or a file of another model or data set. Only one
//! command at a time writes under a prefix.

mod format;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::storage::file::{self, Claim, Staged};
use mxrs_zoo::ClassifierInfo;

pub use self::format::{ARRAY_ENDINGS, Format, is_picture};

/// What a group of files makes up.
#[derive(Clone, Copy)]
pub enum Group {
    Model,
    DataSet,
}

impl Group {
    fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::DataSet => "data set",
        }
    }

    /// The refusal of a file that is in the way.
    pub fn foreign(self, path: &Path) -> anyhow::Error {
        let (shown, group) = (path.display(), self.name());
        anyhow!("{shown} belongs to another {group}; choose another output, or remove that {group}'s files first")
    }

    /// The group that a file's name puts it in, also where the name is a link's.
    fn of(path: &Path) -> Option<Self> {
        let by_name = |path: &Path| {
            let ends_in = |ending: &str| path.is_file() && path.to_string_lossy().ends_with(ending);
            let is_epoch = path.extension().is_some_and(|ending| ending == "params" || ending == "states")
                && Checkpoint::prefix_and_epoch(path).is_some_and(|(prefix, _)| symbol_of(&prefix).exists());
            if is_epoch || ["-symbol.json", "-classifier.json", "-training.svg", ".onnx.data"].into_iter().any(ends_in)
            {
                return Some(Self::Model);
            }
            [".rec", ".idx", ".lst", "-classes.txt"].into_iter().any(ends_in).then_some(Self::DataSet)
        };
        by_name(path).or_else(|| by_name(&path.canonicalize().ok()?))
    }

    /// Keeps other commands from writing such a group under this prefix.
    pub fn claim(self, prefix: &Path) -> Result<Claim> {
        let name = with_ending(prefix, &format!("-{}", self.name().replace(' ', "-")));
        let shown = prefix.display();
        ensure!(folder_of(&name).is_dir(), "{shown}: the files cannot be written: their directory does not exist");
        let claim = Claim::take(&name).with_context(|| format!("{shown}: the files cannot be written"))?;
        claim.with_context(|| format!("another run is writing the {} {shown}; choose another prefix", self.name()))
    }
}

pub fn with_ending(prefix: &Path, ending: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(ending);
    path.into()
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn symbol_of(prefix: &Path) -> PathBuf {
    Checkpoint::paths_of(prefix, 0).0
}

/// What is the same for all the names of a regular file.
fn identity(path: &Path) -> Option<impl PartialEq + use<>> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file);
    #[cfg(unix)]
    return metadata.map(|it| (std::os::unix::fs::MetadataExt::dev(&it), std::os::unix::fs::MetadataExt::ino(&it)));
    #[cfg(not(unix))]
    metadata.and_then(|_| path.canonicalize().ok())
}

/// Decides what a command may write.
#[derive(Default)]
pub struct Outputs {
    inputs: Vec<PathBuf>,
}

impl Outputs {
    /// For a command that also reads these files.
    pub fn reading(mut self, inputs: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.inputs.extend(inputs.into_iter().map(Into::into));
        self
    }

    /// Refuses to replace or remove an input, under any of its names, or a write-protected file.
    pub fn check(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        let paths: Vec<_> = paths.into_iter().collect();
        let present: Vec<_> = paths.iter().filter_map(|path| Some((identity(path.as_ref())?, path.as_ref()))).collect();
        for input in self.inputs.iter().take_while(|_| !present.is_empty()).filter_map(|input| identity(input)) {
            if let Some((_, path)) = present.iter().find(|(output, _)| *output == input) {
                bail!("{} is an input, and would be overwritten; choose another output", path.display());
            }
        }
        for path in paths.iter().map(AsRef::as_ref) {
            if path.is_file() {
                file::refuse_protected(path)?;
            } else if path.is_dir() || !path.exists() {
                // This finds out now whether a file can be made there. A pipe may be opened only once.
                drop(Staged::create(path)?);
            }
        }
        Ok(())
    }

    /// For a result that the command line names in full. It may replace an earlier one, but is no part of a group.
    pub fn check_result(&self, path: &Path, format: Format) -> Result<()> {
        self.check([path])?;
        format.check(path)?;
        Group::of(path).map_or(Ok(()), |group| Err(group.foreign(path)))
    }

    /// Claims a prefix for a checkpoint of one epoch, which [`commit_group`] then puts in place.
    pub fn claim_checkpoint(&self, prefix: &Path, epoch: u32, has_side_file: bool) -> Result<Claim> {
        let claim = Group::Model.claim(prefix)?;
        let ((symbol, params), side_file) = (Checkpoint::paths_of(prefix, epoch), ClassifierInfo::path_of(prefix));
        self.check([&symbol, &params].into_iter().chain(has_side_file.then_some(&side_file)))?;
        // If both are there, the commit finds out whether they are this very model.
        let may_repeat = symbol.exists() && params.exists();
        let epochs = Checkpoint::epochs_of(prefix, "params")?.into_iter().rev();
        let mut others = epochs.filter(|&(other, _)| other > epoch || (other < epoch && !may_repeat)).map(|it| it.1);
        let stray = Some(side_file).filter(|path| !has_side_file && !may_repeat && path.exists());
        others.next().or(stray).map_or(Ok(claim), |other| Err(Group::Model.foreign(&other)))
    }

    /// Claims an ONNX model with the file of its weights. Those go only together with the model that names them.
    pub fn claim_onnx_data(&self, model: &Path, data: &Path) -> Result<Claim> {
        let claim = Group::Model.claim(model)?;
        self.check([data])?;
        let name = data.file_name().unwrap_or_default().as_encoded_bytes();
        let is_named =
            || model.is_file() && fs::read(model).is_ok_and(|it| it.windows(name.len()).any(|it| it == name));
        let is_foreign = fs::metadata(data).is_ok_and(|old| old.len() > 0) && !is_named();
        if is_foreign { Err(Group::Model.foreign(data)) } else { Ok(claim) }
    }
}

/// Adds files to a group. Those that it has already must be the same, as after the same command, and are left alone.
pub fn commit_group(group: Group, files: Vec<Staged>) -> Result<()> {
    let mut new = Vec::new();
    for mut file in files {
        if !file.path().is_file() {
            new.push(file);
        } else if !file.changes_nothing()? {
            return Err(group.foreign(file.path()));
        }
    }
    Ok(file::commit_all(new)?)
}

/// For a file that the command line names in full, and that may be meant as a new part of a group.
pub fn commit_part(file: Staged) -> Result<()> {
    match Group::of(file.path()) {
        Some(group) => commit_group(group, vec![file]),
        None => Ok(file.commit()?),
    }
}
