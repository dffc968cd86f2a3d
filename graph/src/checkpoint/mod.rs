//! A model as MXNet stores it: `PREFIX-symbol.json` and `PREFIX-EPOCH.params`.

mod epochs;
mod origin;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use mxrs_base::{bail, ensure, some_of};
use mxrs_ops::{Array, Result};
use mxrs_storage::file::{self, Kind, Staged, StoredView};
use mxrs_storage::{Error as FileError, SparseHostArray};

pub use self::origin::{Origin, Reimported};
use crate::symbol::Symbol;

/// A symbol and the arrays of its weights and states. A clone has copies of the arrays.
#[derive(Debug)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The graph.
    pub symbol: Symbol,
    /// By variable name, without MXNet's `arg:` and `aux:`.
    pub arrays: BTreeMap<String, Array>,
    pub(crate) origin: Option<Origin>,
}

/// Like a vector's, it panics if there is no memory. [`Checkpoint::copy`] gives an error then.
impl Clone for Checkpoint {
    fn clone(&self) -> Self {
        self.copy().expect("there is memory for a copy of the checkpoint")
    }
}

/// The symbol file, and then the array file.
fn in_order<'a>(first: &'a Path, second: &'a Path) -> Result<(&'a Path, &'a Path)> {
    let is_swapped = file::identify(first)? != Kind::Json && file::identify(second)? == Kind::Json;
    Ok(if is_swapped { (second, first) } else { (first, second) })
}

impl Checkpoint {
    /// A checkpoint to be saved.
    pub fn new(symbol: Symbol, arrays: impl IntoIterator<Item = (String, Array)>) -> Self {
        Self { symbol, arrays: arrays.into_iter().collect(), origin: None }
    }

    /// The ONNX model that it came from, unless its graph has been changed since.
    #[doc(hidden)]
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref().filter(|origin| origin.gave(&self.symbol))
    }

    /// The same model with copies of the arrays, each on its own device.
    pub fn copy(&self) -> Result<Self> {
        let copy = |(name, array): (&String, &Array)| Ok((name.clone(), array.copy_to(array.context())?));
        let arrays = self.arrays.iter().map(copy).collect::<Result<_>>()?;
        Ok(Self { symbol: self.symbol.clone(), arrays, origin: self.origin.clone() })
    }

    /// Reads a symbol file and an array file, given in either order, onto `cpu(0)`, and [checks](Self::check) them.
    pub fn load(symbol: impl AsRef<Path>, params: impl AsRef<Path>) -> Result<Self> {
        let (symbol, params) = in_order(symbol.as_ref(), params.as_ref())?;
        let checkpoint = Self::load_unchecked(symbol, params)?;
        checkpoint.check().map_err(|error| FileError::file(params, error))?;
        Ok(checkpoint)
    }

    /// [`load`](Self::load) of `PREFIX-symbol.json` and `PREFIX-EPOCH.params`, as MXNet's `load_checkpoint`.
    pub fn load_epoch(prefix: impl AsRef<Path>, epoch: u32) -> Result<Self> {
        let (symbol, params) = Self::paths_of(prefix, epoch);
        Self::load(symbol, params)
    }

    /// [`load`](Self::load) for a pair that does not fit yet, such as one whose last layer is to be replaced.
    pub fn load_unchecked(symbol: impl AsRef<Path>, params: impl AsRef<Path>) -> Result<Self> {
        let (symbol, params) = in_order(symbol.as_ref(), params.as_ref())?;
        Self::with_arrays_of(Symbol::load(symbol)?, params)
    }

    /// [`load`](Self::load) and [`up_to`](Self::up_to) in one, so that what follows the layers may have operators that
    /// mxrs lacks, and weights that the file lacks.
    pub fn load_up_to(
        symbol: impl AsRef<Path>,
        params: impl AsRef<Path>,
        layers: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let (symbol, params) = in_order(symbol.as_ref(), params.as_ref())?;
        let checkpoint = Self::with_arrays_of(Symbol::load_with_stand_ins(symbol)?, params)?.into_part(layers)?;
        checkpoint.symbol.refuse_stand_ins()?;
        checkpoint.check().map_err(|error| FileError::file(params, error))?;
        Ok(checkpoint)
    }

    /// This graph, with the arrays of a file.
    pub fn with_arrays_of(symbol: Symbol, params: &Path) -> Result<Self> {
        let mut checkpoint = Self::new(symbol, Self::load_arrays(params)?);
        checkpoint.join_gates().map_err(|error| FileError::file(params, error))?;
        checkpoint.narrow_bfloat16_weights()?;
        Ok(checkpoint)
    }

    /// Checks that each of the symbol's [weights](Symbol::list_weights) has an array, of the shape that the attributes
    /// of its layer and of those before it tell.
    pub fn check(&self) -> Result<()> {
        let missing: Vec<_> =
            self.symbol.list_weights().into_iter().filter(|name| !self.arrays.contains_key(name)).collect();
        if missing.is_empty() {
            return self.check_shapes();
        }
        let variables: HashSet<_> = self.symbol.variable_names(|_| true).into_iter().collect();
        let unused: Vec<_> = self.arrays.keys().filter(|name| !variables.contains(*name)).cloned().collect();
        let others =
            if unused.is_empty() { String::new() } else { format!("; the graph does not use {}", some_of(&unused)) };
        bail!("the checkpoint has no array for {}{others}", some_of(&missing))
    }

    /// The model with these inner [layers](Symbol::layer) as its outputs, and copies of the arrays that they need.
    pub fn up_to(&self, layers: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Self::new(self.symbol.clone(), self.arrays.clone()).into_part(layers)?.copy()
    }

    /// [`up_to`](Self::up_to) without the copies.
    pub fn into_part(self, layers: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let layers = layers.into_iter().map(|name| self.symbol.layer(name.as_ref())).collect::<Result<Vec<_>>>()?;
        ensure!(!layers.is_empty(), "no layer is named as an output");
        let symbol = Symbol::group(&layers);
        let needed = symbol.variable_names(|_| true).into_iter();
        let arrays = needed.filter_map(|name| self.arrays.get(&name).cloned().map(|array| (name, array))).collect();
        Ok(Self { symbol, arrays, origin: None })
    }

    /// Reads an array file onto `cpu(0)`, and takes `arg:` and `aux:` off its names.
    pub fn load_arrays(path: impl AsRef<Path>) -> Result<BTreeMap<String, Array>> {
        let mut arrays = BTreeMap::new();
        for (key, array) in file::load(&path)? {
            let name = key.strip_prefix("arg:").or_else(|| key.strip_prefix("aux:")).unwrap_or(&key);
            if arrays.insert(name.to_owned(), array.into()).is_some() {
                return Err(FileError::file(path.as_ref(), format!("two arrays are named {name:?}")).into());
            }
        }
        Ok(arrays)
    }

    /// Writes `PREFIX-symbol.json` and `PREFIX-EPOCH.params`, and returns their paths.
    ///
    /// A failure leaves the older files as they were. If the process is killed, they stay too, and no reader finds the
    /// symbol of one save beside the weights of the other.
    ///
    /// All epochs share the symbol, so it fails if the prefix has other epochs of another graph.
    pub fn save(&self, prefix: impl AsRef<Path>, epoch: u32) -> Result<(PathBuf, PathBuf)> {
        self.refuse_stranding(prefix.as_ref(), epoch)?;
        let paths = Self::paths_of(prefix, epoch);
        file::commit_all(self.stage(&paths.0, &paths.1, &BTreeMap::new())?)?;
        Ok(paths)
    }

    /// [`save`](Self::save) without the commit, and with `sparse` in the place of the arrays of their names.
    #[doc(hidden)]
    pub fn stage(
        &self,
        symbol: &Path,
        params: &Path,
        sparse: &BTreeMap<String, SparseHostArray>,
    ) -> Result<Vec<Staged>> {
        let staged = self.stage_arrays(params, sparse)?;
        // From one epoch to the next the symbol stays, and the save is a single rename.
        let is_saved = symbol.is_file() && file::read_text(symbol).is_ok_and(|old| old == self.symbol.to_json());
        Ok(if is_saved { vec![staged] } else { vec![staged, self.symbol.stage(symbol)?] })
    }

    /// [`stage`](Self::stage) without the symbol.
    #[doc(hidden)]
    pub fn stage_arrays(&self, params: &Path, sparse: &BTreeMap<String, SparseHostArray>) -> Result<Staged> {
        let states: HashSet<_> = self.symbol.list_auxiliary_states().into_iter().collect();
        let key = |name: &String| format!("{}:{name}", if states.contains(name) { "aux" } else { "arg" });
        let keys: Vec<_> = self.arrays.keys().map(key).collect();
        Array::read_all(&self.arrays.values().collect::<Vec<_>>(), |views| {
            let stored = self
                .arrays
                .keys()
                .zip(views)
                .map(|(name, &dense)| sparse.get(name).map_or(StoredView::Dense(dense), StoredView::Sparse));
            Ok(file::stage(params, keys.iter().map(String::as_str).zip(stored))?)
        })
    }
}
