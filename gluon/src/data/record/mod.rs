//! RecordIO, MXNet's file of byte strings.
//!
//! A record is one or more parts. A part is the magic number, a word that holds its kind in three bits and its length
//! in 29, and then that many bytes, padded to a multiple of four. Where a record holds the magic number at a multiple
//! of four it is cut in two and the number is left out, so that a reader can always find the start of the next part.

mod header;
mod index;
mod parts;
mod reader;
mod stream;
mod writer;

pub use header::IRHeader;
pub use reader::RecordFileDataset;
pub use stream::{RecordAppender, RecordCursor};
pub use writer::RecordWriter;

const MAGIC: [u8; 4] = 0xCED7_230A_u32.to_le_bytes();
const LENGTH_BITS: u32 = 29;
const LONGEST_RECORD: u64 = (1 << LENGTH_BITS) - 1;

/// The kinds of part.
const WHOLE: u32 = 0;
const FIRST: u32 = 1;
const MIDDLE: u32 = 2;
const LAST: u32 = 3;
