//! Tells which format of arrays a file has.

use std::fmt;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::path::Path;

use super::content::{Content, read_head};
use super::errors::{cannot_read, invalid};
use super::opening::open_regular;
use crate::error::Result;

/// A safetensors file is the slowest to tell: by the brace after its eight-byte length.
const SHORTEST_TELLING_HEAD: usize = 9;

/// A file format that mxrs reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// MXNet's own array file, in any of its encodings.
    Params,
    /// One NumPy array.
    Npy,
    /// A zip of NumPy arrays, which MXNet 2.0 also writes as `.params`.
    Npz,
    /// A safetensors file.
    Safetensors,
    /// JSON text, such as a symbol file.
    Json,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Params => "MXNet params",
            Self::Npy => "NumPy npy",
            Self::Npz => "NumPy npz",
            Self::Safetensors => "safetensors",
            Self::Json => "JSON",
        })
    }
}

/// The file's kind, a reader at its start, and its length. Any zip counts as [`Kind::Npz`] here.
pub(super) fn open(path: &Path) -> Result<(Kind, BufReader<File>, u64)> {
    let (mut file, length) = open_regular(path)?;
    let head = read_head(&mut file).map_err(cannot_read)?;
    let kind = match Content::of(&head) {
        Some(Content::Params) => Kind::Params,
        Some(Content::Npy) => Kind::Npy,
        Some(Content::Zip) => Kind::Npz,
        Some(Content::Safetensors) => Kind::Safetensors,
        Some(Content::Json) => Kind::Json,
        Some(content @ (Content::Empty | Content::Blank)) => return Err(invalid(content.to_string())),
        _ if head.len() < SHORTEST_TELLING_HEAD => {
            return Err(invalid("the file is cut off: it is too short for any format"));
        }
        Some(content) => return Err(invalid(content.to_string())),
        None => return Err(invalid("this is not a .params, .npy, .npz, .safetensors or JSON file")),
    };
    file.rewind().map_err(cannot_read)?;
    Ok((kind, BufReader::new(file), length))
}
