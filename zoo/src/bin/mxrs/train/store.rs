//! A run's files, written in an order that leaves a whole epoch wherever the process is killed.
//!
//! An epoch counts once its `.params` is there. That is renamed into place last, and the state of the epoch before is
//! removed only afterwards.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::file::{Replacement, Staged};
use mxrs_zoo::ClassifierInfo;
use serde::{Deserialize, Serialize};

use super::history::Epoch;
use super::plot;
use super::ranks::gather;
use super::settings::Settings;

const VERSION: u32 = 1;
/// The array of a `.states` file that holds the [`Progress`] as JSON. The others are the trainer's.
const PROGRESS_KEY: &str = "run";

/// How far a run has come, and how.
#[derive(Deserialize, Serialize)]
pub struct Progress {
    version: u32,
    pub settings: Settings,
    /// The names that the data gave its classes, by which they were numbered.
    pub data_classes: Option<Vec<String>>,
    pub history: Vec<Epoch>,
}

impl Progress {
    pub fn new(settings: Settings, data_classes: Option<Vec<String>>) -> Self {
        Self { version: VERSION, settings, data_classes, history: Vec::new() }
    }

    /// The number of the last whole epoch.
    pub fn epoch(&self) -> u32 {
        self.history.len() as u32
    }
}

/// What a run left.
pub struct Stored {
    pub checkpoint: Checkpoint,
    pub info: ClassifierInfo,
    pub progress: Progress,
    pub states: Vec<(String, NDArray)>,
}

pub struct Store {
    prefix: PathBuf,
}

impl Store {
    pub fn new(prefix: &Path) -> Self {
        Self { prefix: prefix.into() }
    }

    /// Finds out now, and not after the first epoch, whether files can be written there.
    pub fn prepare(&self) -> Result<()> {
        let (prefix, shown) = (&self.prefix, self.prefix.display());
        let names_a_folder = prefix.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
        ensure!(!names_a_folder, "--out is how the files' names begin, such as {shown}model, and not a folder");
        std::fs::create_dir_all(self.folder())
            .with_context(|| format!("{} cannot be made", self.folder().display()))?;
        drop(Staged::create(self.path("symbol.json"))?);
        Ok(())
    }

    fn folder(&self) -> &Path {
        self.prefix.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    fn path(&self, ending: &str) -> PathBuf {
        let mut path = self.prefix.as_os_str().to_owned();
        path.push(format!("-{ending}"));
        path.into()
    }

    pub fn params_of(&self, epoch: u32) -> PathBuf {
        self.path(&format!("{epoch:04}.params"))
    }

    pub fn plot(&self) -> PathBuf {
        self.path("training.svg")
    }

    /// The files such as `PREFIX-0003.ENDING`, oldest first.
    fn numbered(&self, ending: &str) -> Result<Vec<(u32, PathBuf)>> {
        let start = self.path("").file_name().unwrap_or_default().to_string_lossy().into_owned();
        let numbered = |entry: std::fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            Some((name.strip_prefix(&start)?.strip_suffix(ending)?.parse().ok()?, entry.path()))
        };
        let entries = std::fs::read_dir(self.folder()).with_context(|| self.folder().display().to_string())?;
        let mut files: Vec<_> = entries.flatten().filter_map(numbered).collect();
        files.sort();
        Ok(files)
    }

    /// The weights of the last whole epoch.
    pub fn newest(&self) -> Result<Option<(u32, PathBuf)>> {
        Ok(self.numbered(".params")?.pop())
    }

    pub fn load(&self) -> Result<Option<Stored>> {
        let Some((epoch, params)) = self.newest()? else { return Ok(None) };
        let path = self.path(&format!("{epoch:04}.states"));
        let (shown, weights) = (path.display(), params.display());
        ensure!(
            path.exists(),
            "{weights} cannot be resumed without {shown}; to train it further, give it as the model"
        );
        let states = autograd::load(&path)?;
        let read = || {
            let (_, text) = states.iter().find(|(name, _)| name == PROGRESS_KEY).context("it has no settings")?;
            let value: serde_json::Value = serde_json::from_slice(&text.to_vec::<u8>()?)?;
            ensure!(value["version"] == VERSION, "it has version {}, and this mxrs reads {VERSION}", value["version"]);
            let progress: Progress = serde_json::from_value(value)?;
            ensure!(progress.epoch() == epoch, "it is from epoch {}", progress.epoch());
            Ok(progress)
        };
        let progress = read().with_context(|| format!("{shown} is not the state of `mxrs train` for {weights}"))?;
        let (checkpoint, info) =
            (Checkpoint::load(self.path("symbol.json"), params)?, ClassifierInfo::load(&self.prefix)?);
        Ok(Some(Stored { checkpoint, info, progress, states }))
    }

    /// Gives the other ranks the run that rank 0 has `loaded`, since they need not see its files.
    pub fn share(&self, kvstore: &KVStore, loaded: Option<Stored>) -> Result<Option<Stored>> {
        let epoch = gather(kvstore, &loaded.as_ref().map(|stored| stored.progress.epoch()))?[0];
        let Some(epoch) = epoch.filter(|_| kvstore.num_workers() > 1) else { return Ok(loaded) };
        let [params, states] = ["params", "states"].map(|ending| format!("{epoch:04}.{ending}"));
        let endings = ["symbol.json", "classifier.json", &params, &states];
        if kvstore.rank() == 0 {
            for path in endings.map(|ending| self.path(ending)) {
                kvstore.broadcast_bytes(std::fs::read(&path).with_context(|| path.display().to_string())?)?;
            }
            return Ok(loaded);
        }
        let folder = tempfile::tempdir().context("there is no temporary folder for the checkpoint")?;
        let copy = Self::new(&folder.path().join("run"));
        for path in endings.map(|ending| copy.path(ending)) {
            std::fs::write(&path, kvstore.broadcast_bytes(Vec::new())?).with_context(|| path.display().to_string())?;
        }
        copy.load()
    }

    pub fn save(
        &self,
        checkpoint: &Checkpoint,
        info: &ClassifierInfo,
        trainer: &Trainer,
        progress: &Progress,
    ) -> Result<()> {
        let epoch = progress.epoch();
        if epoch == 1 && self.newest()?.is_some() {
            return self.replace_run(|aside| aside.save(checkpoint, info, trainer, progress));
        }
        if epoch == 1 {
            checkpoint.symbol.save(self.path("symbol.json"))?;
            info.save(&self.prefix)?;
        }
        let (text, mut states) = (serde_json::to_vec(progress)?, trainer.to_arrays()?);
        states.push((PROGRESS_KEY.into(), NDArray::from_slice(&text, [text.len()], Context::default())?));
        autograd::save(self.path(&format!("{epoch:04}.states")), &states)?;
        let mut svg = Staged::create(self.plot())?;
        svg.write_all(plot::draw(&progress.history).as_bytes())?;
        svg.commit()?;
        checkpoint.save(&self.prefix, epoch)?;
        self.remove_other_states(epoch)
    }

    /// Removes an earlier run only once `save` has written the whole first epoch of the new one aside.
    fn replace_run(&self, save: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let folder = tempfile::tempdir_in(self.folder()).with_context(|| self.folder().display().to_string())?;
        let aside = Self { prefix: folder.path().join(self.prefix.file_name().unwrap_or_default()) };
        save(&aside)?;
        // The weights are the key: the earlier ones must never lie beside the new symbol.
        let endings = ["symbol.json", "classifier.json", "training.svg", "0001.states", "0001.params"];
        let numbered = self.numbered(".params")?.into_iter().chain(self.numbered(".states")?).map(|(_, path)| path);
        let mut replacement = Replacement::begin(numbered.chain(endings.map(|ending| self.path(ending))))?;
        endings.into_iter().try_for_each(|ending| replacement.place(&aside.path(ending), &self.path(ending)))?;
        replacement.finish();
        Ok(())
    }

    pub fn remove_other_states(&self, epoch: u32) -> Result<()> {
        self.numbered(".states")?.iter().filter(|(other, _)| *other != epoch).try_for_each(|(_, path)| remove(path))
    }
}

fn remove(path: &Path) -> Result<()> {
    std::fs::remove_file(path).with_context(|| format!("{} cannot be removed", path.display()))
}
