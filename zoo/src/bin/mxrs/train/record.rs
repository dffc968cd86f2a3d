//! What a run stores about itself, so that it can go on as it was.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use mxrs_gluon::prelude::*;
use serde::{Deserialize, Serialize};

use super::history::Epoch;
use super::settings::Settings;

/// Version 1 has no `reading`.
const VERSION: u32 = 2;
/// The array of a `.states` file that holds the [`Progress`] as JSON. The others are the trainer's.
const KEY: &str = "run";

/// The options that say, besides `--data`, which images a run reads.
#[derive(Clone, Deserialize, Serialize)]
pub struct Reading {
    #[serde(serialize_with = "as_absolute")]
    pub val: Option<PathBuf>,
    #[serde(serialize_with = "as_absolute")]
    pub root: Option<PathBuf>,
    pub skip_damaged: bool,
}

/// So that a run can be resumed from any folder.
fn as_absolute<S: serde::Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or(path.into()).to_string_lossy().into_owned();
    path.as_deref().map(absolute).serialize(serializer)
}

impl Reading {
    /// Takes from an earlier run what is not given now.
    pub fn resuming(self, earlier: &Self) -> Self {
        Self {
            val: self.val.or(earlier.val.clone()),
            root: self.root.or(earlier.root.clone()),
            skip_damaged: self.skip_damaged || earlier.skip_damaged,
        }
    }

    pub fn describe(&self) -> String {
        let paths = [("--val", &self.val), ("--root", &self.root)].into_iter();
        paths.filter_map(|(option, path)| Some(format!(" {option} {}", path.as_ref()?.display()))).collect()
    }
}

/// How far a run has come, and how.
#[derive(Deserialize, Serialize)]
pub struct Progress {
    version: u32,
    pub settings: Settings,
    /// `None` if the record is too old to tell.
    pub reading: Option<Reading>,
    /// The names that the data gave its classes, by which they were numbered.
    pub data_classes: Option<Vec<String>>,
    pub history: Vec<Epoch>,
}

impl Progress {
    pub fn new(settings: Settings, reading: Reading, data_classes: Option<Vec<String>>) -> Self {
        Self { version: VERSION, settings, reading: Some(reading), data_classes, history: Vec::new() }
    }

    /// The number of the last whole epoch.
    pub fn epoch(&self) -> u32 {
        self.history.len() as u32
    }

    /// Finds it among the arrays of a `.states` file.
    pub fn read(states: &[(String, NDArray)]) -> Result<Self> {
        let (_, text) = states.iter().find(|(name, _)| name == KEY).context("it has no settings")?;
        let value: serde_json::Value = serde_json::from_slice(&text.to_vec::<u8>()?)?;
        let version = &value["version"];
        ensure!(
            (1..=VERSION).any(|known| *version == known),
            "it has version {version}, and this mxrs reads 1 to {VERSION}"
        );
        Ok(Self { version: VERSION, ..serde_json::from_value(value)? })
    }

    pub fn to_array(&self) -> Result<(String, NDArray)> {
        let text = serde_json::to_vec(self)?;
        Ok((KEY.into(), NDArray::from_slice(&text, [text.len()], Context::default())?))
    }
}
