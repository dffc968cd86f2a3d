//! IDX, the format of MNIST's files: two zeros, a type, a rank, the length of each axis, and the values, all big-endian.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use mxrs_autograd::{Error, Result, Shape};
use mxrs_storage::file::Content;
use mxrs_storage::heap;

use super::FILE_LIMIT;
use crate::data::files::{self, fault};

const EXPECTED: &str = "an IDX file of unsigned bytes or integers";
const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];
/// The most that deflate can shrink anything.
const GZIP_RATIO: u64 = 1032;

/// A file whose header has been read and is believable.
pub(super) struct IdxFile<'a> {
    path: &'a Path,
    reader: Box<dyn Read>,
    pub(super) shape: Shape,
    /// The bytes of one value: 1 for unsigned bytes, or 2 or 4 for signed integers.
    pub(super) width: usize,
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => fault(path, "the file is cut off"),
        _ => fault(path, format!("the file cannot be read: {error}")),
    }
}

impl<'a> IdxFile<'a> {
    /// The content tells whether it is gzipped.
    pub(super) fn open(path: &'a Path) -> Result<Self> {
        let (file, len) = files::open(path)?;
        let mut plain = BufReader::new(file);
        let is_gzipped = plain.fill_buf().map_err(|error| unreadable(path, error))?.starts_with(&GZIP_MAGIC);
        let mut reader: Box<dyn Read> = if is_gzipped { Box::new(MultiGzDecoder::new(plain)) } else { Box::new(plain) };
        let mut mark = Vec::new();
        reader.by_ref().take(4).read_to_end(&mut mark).map_err(|error| unreadable(path, error))?;
        let (width, rank) = match mark[..] {
            [0, 0, 0x08, rank @ 1..=4] => (1, rank),
            [0, 0, 0x0B, rank @ 1..=4] => (2, rank),
            [0, 0, 0x0C, rank @ 1..=4] => (4, rank),
            [] => return Err(fault(path, "the file is empty, as if cut off before its first byte")),
            [0] | [0, 0] | [0, 0, _] => return Err(unreadable(path, io::ErrorKind::UnexpectedEof.into())),
            _ => {
                let inside = if is_gzipped { "inside its gzip, " } else { "" };
                let reason = match Content::of_reader(mark.chain(reader)) {
                    Some(content) => format!("{inside}{content} (it is not {EXPECTED})"),
                    None => format!("this is not {EXPECTED}"),
                };
                return Err(fault(path, reason));
            }
        };
        let mut word = || {
            let mut word = [0; 4];
            reader.read_exact(&mut word).map(|()| word).map_err(|error| unreadable(path, error))
        };
        let shape: Shape = (0..rank).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<Result<_>>()?;
        let claimed = shape.iter().fold(width as u64, |bytes, &len| bytes.saturating_mul(len as u64));
        if claimed > len.saturating_mul(if is_gzipped { GZIP_RATIO } else { 1 }) {
            return Err(fault(path, format!("it is cut off or damaged: {len} bytes cannot hold the shape {shape}")));
        }
        if claimed > FILE_LIMIT {
            return Err(fault(path, format!("its shape {shape} takes {claimed} bytes, and the limit is {FILE_LIMIT}")));
        }
        Ok(Self { path, reader, shape, width })
    }

    /// The bytes of all the values.
    pub(super) fn read(self) -> Result<Vec<u8>> {
        let (path, shape, mut bytes) = (self.path, &self.shape, Vec::new());
        let claimed = shape.size() * self.width;
        // Asking for one byte more makes gzip check its sum, and shows whether the file goes on.
        heap::reserve(&mut bytes, claimed + 1)?;
        self.reader.take(claimed as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(path, error))?;
        match bytes.len() {
            len if len < claimed => {
                Err(fault(path, format!("it is cut off: {len} bytes do not fill the shape {shape}")))
            }
            len if len > claimed => Err(fault(path, format!("it holds more than the shape {shape} in its header"))),
            _ => Ok(bytes),
        }
    }
}
