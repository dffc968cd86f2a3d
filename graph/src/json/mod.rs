//! MXNet's symbol files: every era is read, and 1.9.1's is written.

mod read;
mod unsupported;
mod write;

use std::io::Write;
use std::path::Path;

use mxrs_ops::{Error, Result};
use mxrs_storage::file::{self, Kind, Staged};

pub use self::read::{ListedNode, Listing};
pub use self::unsupported::Unsupported;
use crate::symbol::Symbol;

impl Symbol {
    /// Reads a symbol's JSON, as any MXNet wrote it, and checks every node.
    pub fn from_json(text: &str) -> Result<Self> {
        read::symbol(&file::decode(text.as_bytes()).0, false)
    }

    /// The JSON that MXNet 1.9.1 reads.
    pub fn to_json(&self) -> String {
        write::symbol(self)
    }

    /// Reads a symbol file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), false)
    }

    /// Reads a symbol file in which each operator that mxrs lacks becomes an [`Unsupported`].
    pub fn load_with_stand_ins(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), true)
    }

    fn read(path: &Path, stand_ins: bool) -> Result<Self> {
        let naming = |reason: String| Error::from(mxrs_storage::Error::file(path, reason));
        match file::identify(path)? {
            Kind::Json => read::symbol(&file::read_text(path)?, stand_ins).map_err(|error| match error {
                Error::UnknownOperators(_) => error,
                _ => naming(error.to_string()),
            }),
            kind => Err(naming(format!("this is not a symbol's JSON, but holds arrays ({kind})"))),
        }
    }

    /// Writes a symbol file. A failure leaves an older file whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.stage(path.as_ref())?.commit()?)
    }

    /// [`save`](Self::save) without the commit.
    #[doc(hidden)]
    pub fn stage(&self, path: &Path) -> Result<Staged> {
        let mut staged = Staged::create(path)?;
        let written = staged.write_all(self.to_json().as_bytes());
        written.map_err(|error| mxrs_storage::Error::file(path, format!("the file cannot be written: {error}")))?;
        Ok(staged)
    }
}
