//! Array files: MXNet's `.params`, NumPy's `.npy` and `.npz`, and `.safetensors`.
//!
//! ```
//! use mxrs_storage::{HostArray, file};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.params");
//! let bias = HostArray::from_slice(&[0.5f32, -1.0], [2])?;
//! file::save(&path, [("arg:bias", bias.view())])?;
//!
//! let arrays = file::load(&path)?;
//! assert_eq!(arrays[0].0, "arg:bias");
//! assert_eq!(arrays[0].1.values::<f32>()?, [0.5, -1.0]);
//! # Ok::<(), mxrs_storage::Error>(())
//! ```

mod array_file;
mod content;
mod decoding;
mod elements;
mod errors;
mod hidden;
mod kind;
mod limits;
pub mod mxnet;
mod npy;
mod npz;
mod opening;
mod params;
mod replacement;
mod safetensors;
mod source;
mod staged;
mod stored;
mod text;
mod write;

use std::path::Path;

pub use array_file::ArrayFile;
#[doc(hidden)]
pub use content::Content;
#[doc(hidden)]
pub use decoding::decode;
use errors::naming;
#[doc(hidden)]
pub use errors::refuse_interrupted;
#[doc(hidden)]
pub use hidden::{Claim, abandon_saves};
pub use kind::Kind;
#[doc(hidden)]
pub use opening::{as_it_was_saved, is_present, open_regular};
#[doc(hidden)]
pub use replacement::Replacement;
#[doc(hidden)]
pub use staged::{Staged, commit_all, commit_in_place_of, refuse_protected};
use stored::{Form, Record};
pub use stored::{Stored, StoredView};
#[doc(hidden)]
pub use text::{lines, read_lines, read_text};
use write::stage_records;

use crate::error::Result;
use crate::host_array::HostArray;

const _: () = assert!(cfg!(target_endian = "little"), "array files are read and written without swapping bytes");

/// Reads every array of a file onto `cpu(0)`, in the file's order. The content tells the format.
///
/// Names are as stored, and arrays without names get `"0"`, `"1"` and so on. Sparse arrays become dense, which they
/// do not in an [`ArrayFile`].
pub fn load(path: impl AsRef<Path>) -> Result<Vec<(String, HostArray)>> {
    naming(path.as_ref(), || ArrayFile::load(&path)?.into_dense())
}

/// Writes arrays to a file. A failure leaves an older file whole.
///
/// The ending picks the format: `.npy` (exactly one array), `.npz`, `.safetensors`, and MXNet's for any other. In
/// MXNet's format, arrays named `"0"`, `"1"` and so on in that order are written as a list without names. Sparse arrays
/// become dense in `.npy` and `.safetensors`.
pub fn save<'a>(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (&'a str, impl Into<StoredView<'a>>)>,
) -> Result<()> {
    stage(path, arrays)?.commit()
}

/// [`save`] without the commit.
#[doc(hidden)]
pub fn stage<'a>(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (&'a str, impl Into<StoredView<'a>>)>,
) -> Result<Staged> {
    let form = &Form::default();
    let records = arrays.into_iter().map(|(name, array)| Record { name, array: array.into(), form });
    stage_records(path.as_ref(), &records.collect::<Vec<_>>())
}

/// Tells a file's format without reading its arrays.
///
/// If it is none of the [`Kind`]s, the error says what it is: a Git LFS pointer, an HTML page, a pickle and so on.
pub fn identify(path: impl AsRef<Path>) -> Result<Kind> {
    kind_of(path.as_ref())
}

fn kind_of(path: &Path) -> Result<Kind> {
    naming(path, || {
        let (kind, file, length) = kind::open(path)?;
        if kind == Kind::Npz {
            // Only its list of members tells NumPy's zip from any other.
            npz::open(file, length)?;
        }
        Ok(kind)
    })
}
