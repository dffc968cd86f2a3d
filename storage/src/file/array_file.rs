//! A file's arrays as it stores them.

use std::path::Path;

use super::errors::{in_array, invalid, naming};
use super::kind::{self, Kind};
use super::limits::{self, check_names};
use super::source::Source;
use super::staged::Staged;
use super::stored::{Entry, Record, Stored};
use super::write::stage_records;
use super::{npy, npz, params, safetensors};
use crate::error::Result;
use crate::host_array::HostArray;

/// A file's arrays, sparse ones as such, with all else that it says about them.
///
/// Saving one that was loaded from MXNet's V2 or V3 encoding gives the same bytes.
#[derive(Debug)]
pub struct ArrayFile {
    entries: Vec<Entry>,
}

impl ArrayFile {
    /// Reads every array of a file onto `cpu(0)`. The content tells the format.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref())
    }

    /// It is not generic, so that the readers of all formats are compiled only here.
    fn read(path: &Path) -> Result<Self> {
        naming(path, || {
            let (kind, file, length) = kind::open(path)?;
            let entries = match kind {
                Kind::Params => params::read(&mut Source::new(file, length))?,
                Kind::Npy => vec![Entry::new("0", Stored::Dense(npy::read(&mut Source::new(file, length))?))],
                Kind::Npz => npz::read(file, length)?,
                Kind::Safetensors => safetensors::read(&mut Source::new(file, length))?,
                Kind::Json => return Err(invalid("this is JSON, such as a symbol file, and holds no arrays")),
            };
            check_names(entries.iter().map(|entry| entry.name.as_str()))?;
            Ok(Self { entries })
        })
    }

    /// Reads the bytes of a `.params` file.
    pub fn from_params(bytes: &[u8]) -> Result<Self> {
        if !bytes.starts_with(&params::MAGIC) {
            return Err(invalid("these bytes are not those of a .params file"));
        }
        let entries = params::read(&mut Source::new(bytes, bytes.len() as u64))?;
        check_names(entries.iter().map(|entry| entry.name.as_str()))?;
        Ok(Self { entries })
    }

    /// Whether it holds a list, and so no names of its own.
    pub fn is_list(&self) -> bool {
        self.entries.iter().enumerate().all(|(index, entry)| !entry.form.has_name && entry.name == index.to_string())
    }

    /// Writes the arrays, in any format, as [`save`](super::save) does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.stage(path)?.commit()
    }

    /// [`save`](Self::save) without the commit.
    #[doc(hidden)]
    pub fn stage(&self, path: impl AsRef<Path>) -> Result<Staged> {
        let records = self.entries.iter().map(|Entry { name, array, form }| Record { name, array: array.view(), form });
        stage_records(path.as_ref(), &records.collect::<Vec<_>>())
    }

    /// The arrays in the file's order. Those without names have `"0"`, `"1"` and so on.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Stored)> {
        self.entries.iter().map(|entry| (entry.name.as_str(), &entry.array))
    }

    /// Takes the arrays out.
    pub fn into_arrays(self) -> Vec<(String, Stored)> {
        self.entries.into_iter().map(|entry| (entry.name, entry.array)).collect()
    }

    pub(super) fn into_dense(self) -> Result<Vec<(String, HostArray)>> {
        limits::check_densified(self.iter().map(|(name, array)| (name, array.view())))?;
        let dense = |Entry { name, array, .. }| match array {
            Stored::Dense(array) => Ok((name, array)),
            Stored::Sparse(array) => match array.into_dense() {
                Ok(array) => Ok((name, array)),
                Err(error) => Err(in_array(format_args!("{name:?}"), error)),
            },
        };
        self.entries.into_iter().map(dense).collect()
    }
}
