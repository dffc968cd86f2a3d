//! Tells what a file is from its first bytes, so that every reader can name what it was given by mistake.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use super::decoding::decode;
use super::opening::open_regular;
use super::{npy, npz, params};

const HEAD_BYTES: u64 = 512;
/// How far a file is searched for the end of its leading whitespace.
const LONGEST_HEAD: usize = 16 << 20;
/// The pickled number that opens PyTorch's older format.
const PYTORCH_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46";
/// Python 2 pickles as text, with no mark of its own.
const TEXT_PICKLE_STARTS: [&[u8]; 7] = [b"(dp0", b"(dp1", b"((dp", b"(lp0", b"(lp1", b"ccopy_reg", b"cnumpy."];
const PAGE_STARTS: [&str; 5] = ["<!doctype", "<!--", "<?xml", "<html", "<head>"];
/// Each with where its mark lies.
const ARCHIVES: [(&str, usize, &[u8]); 7] = [
    ("a gzip", 0, b"\x1f\x8b"),
    ("a bzip2", 4, b"1AY&SY"),
    ("an xz", 0, b"\xfd7zXZ\0"),
    ("a zstd", 0, b"\x28\xb5\x2f\xfd"),
    ("a 7z", 0, b"7z\xbc\xaf\x27\x1c"),
    ("a RAR", 0, b"Rar!\x1a\x07"),
    ("a tar", 257, b"ustar\0"),
];
const OTHERS: [(&str, usize, &[u8]); 14] = [
    ("a JPEG image", 0, b"\xff\xd8\xff"),
    ("a PNG image", 0, b"\x89PNG\r\n"),
    ("a GIF image", 0, b"GIF87a"),
    ("a GIF image", 0, b"GIF89a"),
    ("a WebP image", 8, b"WEBPVP8"),
    ("a TIFF image", 0, b"II*\0"),
    ("a TIFF image", 0, b"MM\0*"),
    ("a HEIC image", 4, b"ftyphei"),
    ("a HEIC image", 4, b"ftypmif1"),
    ("an AVIF image", 4, b"ftypavi"),
    ("a JPEG XL image", 0, b"\0\0\0\x0cJXL "),
    ("a PDF document", 0, b"%PDF-"),
    ("an HDF5 file", 0, b"\x89HDF\r\n"),
    ("a RecordIO file", 0, b"\x0a\x23\xd7\xce"),
];

/// What a file's first bytes show it to be. As text, it says so to a user who meant another file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Content {
    Empty,
    Blank,
    Zeros,
    Params,
    Npy,
    Safetensors,
    Zip,
    Archive(&'static str),
    LfsPointer,
    Page,
    PyTorch,
    Pickle,
    Onnx,
    Other(&'static str),
    /// It starts as JSON does, and so may a name on a line.
    Json,
    /// It starts with a tag, as a name such as `<unk>` does too.
    Markup,
}

impl Content {
    /// `bytes` may be the whole file.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let marked = |marks: &[(&'static str, usize, &[u8])]| {
            let has = |at: usize, mark| bytes.get(at..).is_some_and(|rest| rest.starts_with(mark));
            marks.iter().find(|(_, at, mark)| has(*at, mark)).map(|(name, ..)| *name)
        };
        Some(match bytes {
            [] => Self::Empty,
            // This comes first, because a header's length can spell the start of another format.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            _ if bytes.starts_with(&params::MAGIC) => Self::Params,
            _ if bytes.starts_with(npy::MAGIC) => Self::Npy,
            _ if npz::MAGICS.iter().any(|magic| bytes.starts_with(magic)) => Self::Zip,
            _ if bytes.starts_with(PYTORCH_MAGIC) => Self::PyTorch,
            [0x80, 2..=5, ..] => Self::Pickle,
            _ if TEXT_PICKLE_STARTS.iter().any(|start| bytes.starts_with(start)) => Self::Pickle,
            [0, 0, 0x08..=0x0E, 1..=4, ..] => Self::Other("an IDX file, as MNIST's are"),
            // The version of the format, and then the producer's name or one of the fields after it.
            [0x08, 3..=31, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..] => Self::Onnx,
            // GNU's variant.
            _ if bytes.get(257..265) == Some(b"ustar  \0") => Self::Archive("a tar"),
            _ if bytes.first_chunk().is_some_and(|head| *head == [0; HEAD_BYTES as usize]) => Self::Zeros,
            _ => {
                let binary = marked(&ARCHIVES).map(Self::Archive).or(marked(&OTHERS).map(Self::Other));
                return binary.or_else(|| Self::of_text(&read_head(bytes).ok()?));
            }
        })
    }

    fn of_text(head: &[u8]) -> Option<Self> {
        let text = decode(head).0;
        let text = text.trim_ascii_start().as_bytes();
        let opens =
            |start: &&str| text.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start.as_bytes()));
        match text {
            [] => Some(Self::Blank),
            _ if text.starts_with(b"version https://git-lfs") => Some(Self::LfsPointer),
            _ if PAGE_STARTS.iter().any(opens) => Some(Self::Page),
            [b'<', b'!' | b'?' | b'a'..=b'z' | b'A'..=b'Z', ..] => Some(Self::Markup),
            [b'{' | b'[', rest @ ..] if rest.first() != Some(&0) => Some(Self::Json),
            _ => None,
        }
    }

    /// Of what a reader gives, which may be cut off.
    pub fn of_reader(reader: impl Read) -> Option<Self> {
        Self::of(&read_head(reader).ok()?)
    }

    /// Of a regular file.
    pub fn of_file(path: &Path) -> Option<Self> {
        Self::of_reader(open_regular(path).ok()?.0)
    }
}

/// Enough for [`Content::of`].
pub(super) fn read_head(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let (mut head, mut more) = (Vec::new(), HEAD_BYTES);
    while reader.by_ref().take(more).read_to_end(&mut head)? > 0
        && head.len() < LONGEST_HEAD
        && decode(&head).0.trim_ascii_start().len() < HEAD_BYTES as usize / 8
    {
        more = head.len() as u64;
    }
    Ok(head)
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "the file is empty",
            Self::Blank => "the file is empty but for whitespace",
            Self::Zeros => "the file starts with nothing but zeros, as an unfinished download or copy does",
            Self::Params => "this is a file of arrays (MXNet params)",
            Self::Npy => "this is a file of arrays (NumPy npy)",
            Self::Safetensors => "this is a file of arrays (safetensors)",
            Self::Zip => "this is a zip archive, as an .npz file or a spreadsheet is too; unpack it first",
            Self::Archive(kind) => return write!(f, "this is {kind} archive; unpack it first"),
            Self::LfsPointer => "this is a Git LFS pointer, not the file it stands for; fetch that with `git lfs pull`",
            Self::Page | Self::Markup => {
                "this is an HTML page (or XML), which a download often leaves in place of the file; fetch the raw file"
            }
            Self::PyTorch => {
                "this is a PyTorch checkpoint, a pickle that mxrs never evaluates; save its tensors as .safetensors"
            }
            Self::Pickle => "this is a Python pickle, such as MXNet's optimizer .states, which mxrs never evaluates",
            Self::Onnx => "this is an ONNX model, which has its graph and its weights in one file",
            Self::Other(what) => return write!(f, "this is {what}"),
            Self::Json => "this is JSON text",
        })
    }
}
