//! A run's files, written in an order that leaves a whole epoch wherever the process is killed.
//!
//! An epoch counts once its `.params` is there. That is renamed into place last, and the state of the epoch before is
//! removed only afterwards.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use mxrs_gluon::graph::{Array, Checkpoint};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::file::{self, Claim, Staged};
use mxrs_zoo::ClassifierInfo;

use super::plot;
use super::ranks::gather;
use super::record::Progress;
use crate::outputs::{Group, Outputs, folder_of, with_ending};

/// What a run left.
pub struct Stored {
    pub checkpoint: Checkpoint,
    pub info: ClassifierInfo,
    pub progress: Progress,
    pub states: Vec<(String, NDArray)>,
}

pub struct Store {
    prefix: PathBuf,
    outputs: Outputs,
}

impl Store {
    pub fn new(prefix: &Path, outputs: Outputs) -> Self {
        Self { prefix: prefix.into(), outputs }
    }

    /// Makes the folder, and keeps other runs away from the prefix.
    pub fn claim(&self) -> Result<Claim> {
        let (prefix, shown) = (&self.prefix, self.prefix.display());
        let names_a_folder = prefix.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
        ensure!(!names_a_folder, "--out is how the files' names begin, such as {shown}model, and not a folder");
        let folder = folder_of(prefix);
        std::fs::create_dir_all(folder).with_context(|| format!("{} cannot be made", folder.display()))?;
        Group::Model.claim(prefix)
    }

    fn path(&self, ending: &str) -> PathBuf {
        with_ending(&self.prefix, &format!("-{ending}"))
    }

    fn states_of(&self, epoch: u32) -> PathBuf {
        self.path(&format!("{epoch:04}.states"))
    }

    pub fn params_of(&self, epoch: u32) -> PathBuf {
        self.path(&format!("{epoch:04}.params"))
    }

    pub fn plot(&self) -> PathBuf {
        self.path("training.svg")
    }

    fn epochs(&self, ending: &str) -> Result<Vec<(u32, PathBuf)>> {
        Ok(Checkpoint::epochs_of(&self.prefix, ending)?)
    }

    /// The weights of the last whole epoch.
    pub fn newest(&self) -> Result<Option<(u32, PathBuf)>> {
        Ok(self.epochs("params")?.pop())
    }

    pub fn load(&self) -> Result<Option<Stored>> {
        let Some((epoch, params)) = self.newest()? else { return Ok(None) };
        let path = self.states_of(epoch);
        let (shown, weights) = (path.display(), params.display());
        ensure!(
            path.exists(),
            "{weights} cannot be resumed without {shown}; to train it further, give it as the model"
        );
        let states = autograd::load(&path)?;
        let read = || {
            let progress = Progress::read(&states)?;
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
        let copy = Self::new(&folder.path().join("run"), Outputs::default());
        for path in endings.map(|ending| copy.path(ending)) {
            std::fs::write(&path, kvstore.broadcast_bytes(Vec::new())?).with_context(|| path.display().to_string())?;
        }
        copy.load()
    }

    /// Each `.states` file, with its record's epoch if `mxrs train` wrote it.
    fn states(&self) -> Result<Vec<(PathBuf, u32, Option<u32>)>> {
        Ok(self
            .epochs("states")?
            .into_iter()
            .map(|(epoch, path)| (path.clone(), epoch, recorded_epoch(&path)))
            .collect())
    }

    /// The weights and the states of the earlier run, if there is one. Any others under the prefix are refused.
    pub fn earlier_files(&self) -> Result<Option<(Vec<PathBuf>, Vec<PathBuf>)>> {
        let (params, states) = (self.epochs("params")?, self.states()?);
        let recorded = states.iter().filter_map(|&(_, epoch, recorded)| Some(epoch.min(recorded?))).max();
        // A run whose state has been removed is still known by its plot, and its epochs by following each other.
        let by_plot = || {
            let unbroken = params.windows(2).take_while(|pair| pair[0].0 + 1 == pair[1].0).count();
            let is_a_run = self.plot().is_file() && ClassifierInfo::path_of(&self.prefix).is_file();
            is_a_run.then(|| params.get(unbroken).map_or(0, |(epoch, _)| *epoch))
        };
        let last = recorded.or_else(by_plot);
        let other_params =
            params.iter().rev().filter(|(epoch, path)| path.is_symlink() || !(1..=last.unwrap_or(0)).contains(epoch));
        let other_states = states.iter().filter(|(.., recorded)| recorded.is_none());
        if let Some(other) = other_params.map(|it| &it.1).chain(other_states.map(|it| &it.0)).next() {
            return Err(Group::Model.foreign(other));
        }
        Ok(last.map(|_| (params.into_iter().map(|it| it.1).collect(), states.into_iter().map(|it| it.0).collect())))
    }

    /// Refuses what a new run may not replace.
    pub fn first_save(&self, symbol: &Symbol, info: &ClassifierInfo) -> Result<FirstSave> {
        let [symbol_path, info_path] = ["symbol.json", "classifier.json"].map(|ending| self.path(ending));
        // A file that says the same already is left alone. The symbol file may be the one that is being trained.
        let graph = |symbol: Symbol| symbol.to_json();
        let own = Symbol::from_json(&symbol.to_json()).map(graph)?;
        let writes_symbol = !Symbol::load(&symbol_path).is_ok_and(|old| graph(old) == own);
        let writes_info = !ClassifierInfo::load(&self.prefix).is_ok_and(|old| old == *info);
        let shared = [writes_symbol.then_some(symbol_path), writes_info.then_some(info_path), Some(self.plot())];
        let shared: Vec<_> = shared.into_iter().flatten().collect();

        let earlier = self.earlier_files()?;
        let in_the_way = shared.iter().find(|path| path.is_file() && (earlier.is_none() || path.is_symlink()));
        let (old_params, old_states) = earlier.clone().unwrap_or_default();
        self.outputs.check(shared.iter().chain(&old_params).chain(&old_states))?;
        in_the_way.map_or(Ok(FirstSave { writes_symbol, writes_info, old_params }), |it| Err(Group::Model.foreign(it)))
    }

    /// Refuses what going on after this epoch may not replace.
    pub fn check_resuming(&self, last: u32) -> Result<()> {
        let states = self.states()?;
        if let Some((other, ..)) = states.iter().find(|&&(_, epoch, recorded)| epoch > last && recorded.is_none()) {
            return Err(Group::Model.foreign(other));
        }
        let later = states.into_iter().filter(|&(_, epoch, _)| epoch > last).map(|(path, ..)| path);
        self.outputs.check(later.chain([self.plot(), self.params_of(last + 1)]))
    }

    /// An earlier run is removed only once the whole first epoch of the new one is on the disk.
    pub fn save(
        &self,
        checkpoint: &Checkpoint,
        info: &ClassifierInfo,
        trainer: &Trainer,
        progress: &Progress,
    ) -> Result<()> {
        let (epoch, params) = (progress.epoch(), self.params_of(progress.epoch()));
        let first = (epoch == 1).then(|| self.first_save(&checkpoint.symbol, info)).transpose()?;
        if first.is_none() && params.exists() {
            return Err(Group::Model.foreign(&params));
        }
        let states = stage(&self.states_of(epoch), &[trainer.to_arrays()?, vec![progress.to_array()?]].concat())?;
        let mut svg = Staged::create(self.plot())?;
        svg.write_all(plot::draw(&progress.history).as_bytes())?;
        let params = checkpoint.stage_arrays(&params, &BTreeMap::new())?;
        match first {
            // The state comes first, as it tells whose the others are. The earlier weights never meet the new symbol.
            Some(FirstSave { writes_symbol, writes_info, old_params }) => {
                let symbol = writes_symbol.then(|| checkpoint.symbol.stage(&self.path("symbol.json"))).transpose()?;
                let info = writes_info.then(|| info.stage(&self.prefix)).transpose()?;
                let files = [Some(states), symbol, info, Some(svg), Some(params)];
                file::commit_in_place_of(files.into_iter().flatten().collect(), old_params)?;
            }
            None => [states, svg, params].into_iter().try_for_each(Staged::commit)?,
        }
        self.remove_other_states(epoch)
    }

    /// Leaves those that no run wrote, and those that have been write-protected in order to keep them.
    pub fn remove_other_states(&self, epoch: u32) -> Result<()> {
        for (_, path) in self.epochs("states")?.into_iter().filter(|(other, _)| *other != epoch) {
            if self.outputs.check([&path]).is_ok() && recorded_epoch(&path).is_some() {
                std::fs::remove_file(&path).with_context(|| format!("{} cannot be removed", path.display()))?;
            }
        }
        Ok(())
    }
}

/// What the first epoch of a new run changes.
pub struct FirstSave {
    writes_symbol: bool,
    writes_info: bool,
    old_params: Vec<PathBuf>,
}

/// `None` for a `.states` file that `mxrs train` did not write.
fn recorded_epoch(states: &Path) -> Option<u32> {
    Some(Progress::read(&autograd::load(states).ok()?).ok()?.epoch())
}

fn stage(path: &Path, arrays: &[(String, NDArray)]) -> Result<Staged> {
    let values: Vec<_> = arrays.iter().map(|(_, array)| array.array()).collect::<Result<_, _>>()?;
    Ok(Array::read_all(&values, |views| {
        Ok(file::stage(path, arrays.iter().zip(views).map(|((name, _), &view)| (name.as_str(), view)))?)
    })?)
}
