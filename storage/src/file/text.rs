//! Text files as editors and shells save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::IgnoredAny;

use super::content::Content;
use super::decoding::decode;
use super::errors::{cannot_read, invalid, naming};
use super::opening::look_at;
use crate::error::{Error, Result};

const LIMIT: u64 = 256 << 20;

/// Reads a text file of at most 256 MiB: UTF-8 with or without a byte-order mark, or UTF-16 with one.
///
/// An empty file is refused, and so is one that stands in another's place, as a Git LFS pointer does.
pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    naming(path, || {
        let is_long = look_at(path)?.len() > LIMIT;
        let (file, mut bytes) = (File::open(path).map_err(cannot_read)?, Vec::new());
        // The start of a long file may show that it is no text at all.
        file.take(if is_long { 4096 } else { LIMIT + 1 }).read_to_end(&mut bytes).map_err(cannot_read)?;
        if let Some(content) = Content::of(&bytes).filter(|content| !matches!(content, Content::Json | Content::Markup))
        {
            return Err(invalid(content.to_string()));
        }
        if is_long || bytes.len() as u64 > LIMIT {
            return Err(invalid(format!("a text file may have at most {} MiB", LIMIT >> 20)));
        }
        let (text, is_malformed) = decode(&bytes);
        let unreadable = if is_malformed { text.find(char::REPLACEMENT_CHARACTER) } else { text.find('\0') };
        if let Some(at) = unreadable {
            let line = 1 + text[..at].matches('\n').count();
            return Err(invalid(format!("line {line} is not UTF-8 text; save the file as UTF-8")));
        }
        Ok(text.into_owned())
    })
}

/// Reads a file with an entry on each line, and gives `entry` each of its [`lines`] with that line's number.
pub fn read_lines<T>(path: &Path, mut entry: impl FnMut(usize, &str) -> Result<T, String>) -> Result<Vec<T>> {
    let text = read_text(path)?;
    let content = Content::of(text.as_bytes());
    if content == Some(Content::Json) && serde_json::from_str::<IgnoredAny>(&text).is_ok() {
        return Err(Error::file(path, format!("{}, not a list with one entry on each line", Content::Json)));
    }
    let entries = lines(&text).map(|(number, line)| entry(number, &line)).collect::<Result<_, _>>();
    entries.map_err(|reason| match content {
        Some(Content::Markup) => Error::file(path, Content::Markup),
        _ => Error::file(path, reason),
    })
}

/// The lines that are not blank, trimmed, each with its number.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    // DOS ends a file with Ctrl-Z.
    let is_padding = |character: char| character.is_whitespace() || character == '\u{1A}';
    // Where files were joined, any line may be the start of one.
    let clean =
        move |line: &str| decode(line.trim_matches(is_padding).as_bytes()).0.trim_matches(is_padding).to_owned();
    (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(clean)).filter(|(_, line)| !line.is_empty())
}
