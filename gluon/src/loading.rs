//! Matches the arrays of a file to a block's parameters, under any of the names that MXNet has given them.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use mxrs_autograd::{Array, Error, Result};
use mxrs_base::{ensure, some_of};
use mxrs_graph::Checkpoint;

use crate::children::Named;
use crate::devices::{Contexts, take_over};
use crate::parameters::{Parameters, about};

/// How strictly a file must match a block. By default it has every parameter and nothing else.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct LoadOptions {
    allow_missing: bool,
    ignore_extra: bool,
    rename: Option<fn(&str) -> String>,
}

impl LoadOptions {
    /// The strict default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves parameters that the file lacks as they are.
    pub fn allow_missing(self, allow_missing: bool) -> Self {
        Self { allow_missing, ..self }
    }

    /// Passes over arrays that are no parameter's.
    pub fn ignore_extra(self, ignore_extra: bool) -> Self {
        Self { ignore_extra, ..self }
    }

    /// Gives each array the name of its parameter, for a file from another framework.
    pub fn rename(self, rename: fn(&str) -> String) -> Self {
        Self { rename: Some(rename), ..self }
    }

    fn renamed(&self, arrays: BTreeMap<String, Array>) -> Result<BTreeMap<String, Array>> {
        let (Some(rename), mut renamed) = (self.rename, BTreeMap::new()) else { return Ok(arrays) };
        for (name, array) in arrays {
            let new = rename(&name);
            ensure!(renamed.insert(new.clone(), array).is_none(), "{name:?} and another array are renamed to {new:?}");
        }
        Ok(renamed)
    }
}

impl Parameters {
    /// Loads a file that `save_parameters` or `export` wrote, here or in MXNet. If it does not fit, nothing changes.
    ///
    /// Floating-point arrays are converted to the parameters' type. A call on another thread sees all the old weights
    /// or all the new ones.
    pub fn load(&self, path: impl AsRef<Path>, contexts: impl Into<Contexts>, options: LoadOptions) -> Result<()> {
        let contexts = Contexts::checked(contexts)?;
        self.load_arrays(Checkpoint::load_arrays(&path)?, contexts, options).map_err(|error| match error {
            Error::Invalid(reason) => mxrs_storage::Error::file(path.as_ref(), reason).into(),
            other => other,
        })
    }

    /// Like [`load`](Self::load), from arrays in memory, which the parameters take over. Those that
    /// something else still shares are copied.
    pub fn load_arrays(
        &self,
        arrays: BTreeMap<String, Array>,
        contexts: impl Into<Contexts>,
        options: LoadOptions,
    ) -> Result<()> {
        let arrays = options.renamed(arrays)?;
        let (keys, contexts) = (self.keys_in(&arrays), Contexts::checked(contexts)?);
        let found: Vec<_> =
            self.named.iter().zip(&keys).filter_map(|(named, key)| Some((named, key, arrays.get(key)?))).collect();
        let (used, mut served): (HashSet<_>, HashSet<_>) =
            found.iter().map(|(named, key, _)| (*key, named.parameter.id())).unzip();
        let missing: Vec<_> = self
            .named
            .iter()
            .filter(|named| !served.contains(&named.parameter.id()))
            .map(|named| &named.name)
            .collect();
        let extra: Vec<_> = arrays.keys().filter(|key| !used.contains(key)).collect();
        let others = if extra.is_empty() {
            String::new()
        } else {
            format!("; it has {} instead", some_of(extra.iter().copied()))
        };
        ensure!(missing.is_empty() || options.allow_missing, "it has no array for {}{others}", some_of(missing));
        // `export` writes the arrays that a forward made for itself beside the parameters.
        let is_constant = |key: &str| key.strip_prefix("constant").is_some_and(|rest| rest.parse::<usize>().is_ok());
        let unknown: Vec<_> = extra.into_iter().filter(|key| !is_constant(key)).collect();
        ensure!(unknown.is_empty() || options.ignore_extra, "the block has no parameter for {}", some_of(unknown));

        let mut fitting = Vec::new();
        for (Named { name, parameter, .. }, _, array) in
            found.into_iter().filter(|(named, ..)| served.remove(&named.parameter.id()))
        {
            // It had no values when the file was saved either.
            if array.shape()[..] == [0] && parameter.stored().is_none() {
                continue;
            }
            parameter.check_shape(array.shape()).map_err(|error| about(name, error))?;
            let (own, given) = (parameter.dtype(), array.dtype());
            ensure!(
                own == given || (own.is_float() && given.is_float()),
                "parameter {name:?} is {own}, but its array is {given}"
            );
            fitting.push((parameter, array.clone()));
        }
        drop(arrays);
        let taken = fitting.into_iter().map(|(it, array)| Ok((it, take_over(array, it.dtype(), &contexts)?)));
        let loaded: Vec<_> = taken.collect::<Result<_>>()?;
        let _change = self.change();
        loaded.into_iter().try_for_each(|(parameter, replicas)| parameter.replace(replicas))
    }

    /// The key of each name, in whichever naming the arrays fit best: paths, or flat names after any one prefix.
    fn keys_in(&self, arrays: &BTreeMap<String, Array>) -> Vec<String> {
        let paths: Vec<_> = self.named.iter().map(|named| named.name.clone()).collect();
        let ends = [self.named.first(), self.named.last()].into_iter().flatten();
        let prefixes =
            ends.flat_map(|named| arrays.keys().filter_map(|key| key.strip_suffix(&named.flat_name)).take(256));
        let flat =
            |prefix: &str| self.named.iter().map(|named| format!("{prefix}{}", named.flat_name)).collect::<Vec<_>>();
        // Parameters that a user's own blocks hold can share a flat name, which then tells nothing.
        let distinct =
            self.named.iter().map(|named| &named.flat_name).collect::<HashSet<_>>().len() == self.named.len();
        let candidates = prefixes.filter(|prefix| distinct && (prefix.is_empty() || prefix.ends_with('_'))).map(flat);
        let matches = |keys: &Vec<String>| keys.iter().filter(|key| arrays.contains_key(*key)).count();
        candidates.max_by_key(matches).filter(|keys| matches(keys) > matches(&paths)).unwrap_or(paths)
    }
}
