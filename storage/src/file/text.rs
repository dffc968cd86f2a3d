//! Text files as editors and shells save them.

use std::io::Read;
use std::path::Path;

use super::errors::{cannot_read, invalid, naming};
use crate::error::Result;

const LIMIT: u64 = 256 << 20;

/// Reads a text file of at most 256 MiB: UTF-8 with or without a byte-order mark, or UTF-16 with one.
pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    naming(path, || {
        let file = std::fs::File::open(path).map_err(cannot_read)?;
        let mut bytes = Vec::new();
        let declared = file.metadata().map_err(cannot_read)?.len();
        if declared > LIMIT || file.take(LIMIT + 1).read_to_end(&mut bytes).map_err(cannot_read)? as u64 > LIMIT {
            return Err(invalid(format!("a text file may have at most {} MiB", LIMIT >> 20)));
        }
        let utf16 = |unit: fn([u8; 2]) -> u16| {
            let (units, rest) = bytes[2..].as_chunks();
            let text: Option<String> = char::decode_utf16(units.iter().copied().map(unit)).map(|c| c.ok()).collect();
            text.filter(|_| rest.is_empty()).ok_or_else(|| invalid("the file is not valid UTF-16"))
        };
        match bytes[..] {
            [0xFF, 0xFE, ..] => utf16(u16::from_le_bytes),
            [0xFE, 0xFF, ..] => utf16(u16::from_be_bytes),
            _ => match std::str::from_utf8(&bytes) {
                Ok(text) => Ok(text.trim_start_matches('\u{FEFF}').into()),
                Err(error) => {
                    let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
                    Err(invalid(format!("line {line} is not UTF-8; save the file as UTF-8")))
                }
            },
        }
    })
}
