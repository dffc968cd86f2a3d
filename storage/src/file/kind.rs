//! Tells what a file is from its first bytes.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use super::errors::{cannot_read, invalid, refuse_interrupted};
use super::{npy, npz, params};
use crate::error::Result;

const HEAD_BYTES: usize = 64;
/// A safetensors file is the slowest to tell: by the brace after its eight-byte length.
const SHORTEST_TELLING_HEAD: usize = 9;
/// The pickled number that opens PyTorch's older format.
const PYTORCH_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46";
/// Python 2 pickles as text, with no mark of its own.
const TEXT_PICKLE_STARTS: [&[u8]; 4] = [b"(dp", b"((dp", b"(lp", b"ccopy_reg"];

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
    refuse_interrupted(path)?;
    // Look before opening, which would wait for ever on a pipe.
    let metadata = fs::metadata(path).map_err(cannot_read)?;
    if metadata.is_dir() {
        return Err(invalid("this is a directory, not a file"));
    }
    if !metadata.is_file() {
        return Err(invalid("this is a pipe or a device, not a regular file"));
    }
    let file = File::open(path).map_err(cannot_read)?;
    let length = file.metadata().map_err(cannot_read)?.len();
    let mut file = BufReader::new(file);
    let mut head = Vec::new();
    file.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(cannot_read)?;
    let kind = match binary_kind(&head) {
        Some(kind) => kind,
        None => match &first_text(&head, &mut file).map_err(cannot_read)?[..] {
            [b'{' | b'[', rest @ ..] if rest.first() != Some(&0) => Kind::Json,
            text => return Err(invalid(diagnose(&head, text))),
        },
    };
    file.rewind().map_err(cannot_read)?;
    Ok((kind, file, length))
}

fn binary_kind(head: &[u8]) -> Option<Kind> {
    match head {
        // This comes first, because a header's length can spell the start of another format.
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Some(Kind::Safetensors),
        _ if head.starts_with(&params::MAGIC) => Some(Kind::Params),
        _ if head.starts_with(npy::MAGIC) => Some(Kind::Npy),
        _ if npz::MAGICS.iter().any(|magic| head.starts_with(magic)) => Some(Kind::Npz),
        _ => None,
    }
}

/// The first characters after a byte-order mark and whitespace, as far as they are ASCII.
fn first_text(head: &[u8], rest: impl BufRead) -> io::Result<Vec<u8>> {
    let (head, is_utf16) = match head {
        [0xef, 0xbb, 0xbf, text @ ..] => (text, false),
        [0xff, 0xfe, text @ ..] | [0xfe, 0xff, text @ ..] => (text, true),
        _ => (head, false),
    };
    head.chain(rest)
        .bytes()
        .filter(|byte| !(is_utf16 && matches!(byte, Ok(0))))
        .skip_while(|byte| byte.as_ref().is_ok_and(u8::is_ascii_whitespace))
        .take(HEAD_BYTES)
        .collect()
}

fn diagnose(head: &[u8], text: &[u8]) -> &'static str {
    match head {
        [] => "the file is empty",
        _ if text.is_empty() => "the file is empty but for whitespace",
        _ if head.len() < SHORTEST_TELLING_HEAD => "the file is cut off: it is too short for any format",
        _ if text.starts_with(b"version https://git-lfs") => {
            "this is a Git LFS pointer, not the file it stands for; fetch that with `git lfs pull`"
        }
        _ if matches!(text, [b'<', b'!' | b'?' | b'a'..=b'z' | b'A'..=b'Z', ..]) => {
            "this is an HTML page (or XML), which a download often leaves in place of the file; fetch the raw file"
        }
        _ if head.starts_with(PYTORCH_MAGIC) => {
            "this is a PyTorch checkpoint, a pickle that mxrs never evaluates; save its tensors as .safetensors"
        }
        _ if matches!(head, [0x80, 2..=5, ..]) || TEXT_PICKLE_STARTS.iter().any(|start| head.starts_with(start)) => {
            "this is a Python pickle, such as MXNet's optimizer .states, which mxrs never evaluates"
        }
        [0x1f, 0x8b, ..] => "this is a gzip archive; unpack it first",
        _ => "this is not a .params, .npy, .npz, .safetensors or JSON file",
    }
}
