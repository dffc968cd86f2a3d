//! The side file that tells how to use a trained classifier.

use std::io::Write;
use std::path::{Path, PathBuf};

use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::Error as FileError;
use mxrs_gluon::storage::file::{Staged, read_text};
use serde::{Deserialize, Serialize};

use crate::preprocessing::Preprocessing;

const VERSION: u32 = 1;

/// A checkpoint's preprocessing and class names, which `mxrs train` writes to `PREFIX-classifier.json`.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassifierInfo {
    preprocessing: Preprocessing,
    class_names: Option<Vec<String>>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: u32,
    channels: usize,
    height: usize,
    width: usize,
    shorter_side: usize,
    bicubic: bool,
    mean: [f32; 3],
    std: [f32; 3],
    classes: Option<Vec<String>>,
}

impl ClassifierInfo {
    /// For classes that have only numbers.
    pub fn new(preprocessing: Preprocessing) -> Self {
        Self { preprocessing, class_names: None }
    }

    /// With a name for each class.
    #[must_use]
    pub fn with_class_names(self, names: Vec<String>) -> Self {
        Self { class_names: Some(names), ..self }
    }

    /// What the weights expect of a photo.
    pub fn preprocessing(&self) -> Preprocessing {
        self.preprocessing
    }

    /// The name of each class, if they have any.
    pub fn class_names(&self) -> Option<&[String]> {
        self.class_names.as_deref()
    }

    /// The file that belongs to a checkpoint's prefix.
    pub fn path_of(prefix: impl AsRef<Path>) -> PathBuf {
        let mut path = prefix.as_ref().as_os_str().to_owned();
        path.push("-classifier.json");
        path.into()
    }

    /// Reads the file of a checkpoint's prefix.
    pub fn load(prefix: impl AsRef<Path>) -> Result<Self> {
        let path = Self::path_of(prefix);
        Ok(Self::parse(&read_text(&path)?).map_err(|reason| FileError::file(&path, reason))?)
    }

    fn parse(text: &str) -> Result<Self, Box<dyn std::error::Error>> {
        // DOS ends a file with Ctrl-Z.
        let value: serde_json::Value = serde_json::from_str(text.trim_end_matches('\u{1A}'))?;
        if value["version"] != VERSION {
            return Err(format!("its version is {}, and this mxrs reads version {VERSION}", value["version"]).into());
        }
        let stored: Stored = serde_json::from_value(value)?;
        if ![1, 3].contains(&stored.channels) {
            return Err(format!("its channels must be 1 or 3, not {}", stored.channels).into());
        }
        let sized = Preprocessing::new(stored.height).with_width(stored.width).with_shorter_side(stored.shorter_side);
        let filtered = sized.with_bicubic(stored.bicubic).with_grey(stored.channels == 1);
        let preprocessing = filtered.with_normalization(stored.mean, stored.std);
        preprocessing.check()?;
        Ok(Self { preprocessing, class_names: stored.classes })
    }

    /// Writes the file of a checkpoint's prefix. A failure leaves an older one whole.
    pub fn save(&self, prefix: impl AsRef<Path>) -> Result<()> {
        Ok(self.stage(prefix)?.commit()?)
    }

    /// [`save`](Self::save) without the commit.
    #[doc(hidden)]
    pub fn stage(&self, prefix: impl AsRef<Path>) -> Result<Staged> {
        let (path, own) = (Self::path_of(prefix), self.preprocessing);
        own.check()?;
        let [channels, height, width] = own.shape();
        let stored = Stored {
            version: VERSION,
            channels,
            height,
            width,
            shorter_side: own.shorter_side(),
            bicubic: own.is_bicubic(),
            mean: own.mean(),
            std: own.std(),
            classes: self.class_names.clone(),
        };
        let text = serde_json::to_string_pretty(&stored).map_err(|error| FileError::file(&path, error))?;
        let mut file = Staged::create(&path)?;
        writeln!(file, "{text}").map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(file)
    }
}
