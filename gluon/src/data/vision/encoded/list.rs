//! The `.lst` file, which lists images with their labels.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mxrs_autograd::{NDArray, Result};
use unicode_normalization::UnicodeNormalization;

use super::decode::imread;
use super::pixels::Color;
use super::{class_names_beside, label_array};
use crate::data::dataset::{Dataset, item};
use crate::data::files::{self, fault};
use crate::data::{IRHeader, classes};

/// One line of an image list.
#[derive(Clone, Debug)]
pub struct ListEntry {
    line: usize,
    header: IRHeader,
    path: String,
}

impl ListEntry {
    /// Its number in the file, from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// Its id and labels, as a record would hold them.
    pub fn header(&self) -> &IRHeader {
        &self.header
    }

    fn parse(line: usize, text: &str) -> Result<Self, String> {
        let fields = fields(text);
        let [id, labels @ .., path] = &fields[..] else { return Err(EXPECTED.into()) };
        let id = whole(id).ok_or_else(|| format!("its id {:?} is not a whole number; {EXPECTED}", shortened(id)))?;
        let number = |label: &&str| label.parse().map_err(|_| format!("its label {:?} is no number", shortened(label)));
        let header = match labels.iter().map(number).collect::<Result<Vec<f32>, _>>()?[..] {
            [] => return Err(EXPECTED.into()),
            [label] => IRHeader::new(label, id),
            ref labels => IRHeader::with_labels(labels, id),
        };
        Ok(Self { line, header, path: (*path).into() })
    }
}

const EXPECTED: &str = "a line must have an id, one or more labels and a path, with tabs between them";

/// A table of numbers is often saved with a decimal point or an exponent in every column.
fn whole(field: &str) -> Option<u64> {
    let is_exact =
        |number: &f64| number.fract() == 0.0 && (0.0..(1u64 << f64::MANTISSA_DIGITS) as f64).contains(number);
    let digits = field.trim_end_matches('0').strip_suffix('.').unwrap_or(field);
    digits.parse().ok().or_else(|| field.parse().ok().filter(is_exact).map(|number| number as u64))
}

fn shortened(field: &str) -> String {
    field.chars().take(40).collect()
}

fn fields(line: &str) -> Vec<&str> {
    // Spreadsheets put quotes round a field.
    fn unquoted(field: &str) -> &str {
        let field = field.trim();
        field.strip_prefix('"').and_then(|field| field.strip_suffix('"')).unwrap_or(field)
    }
    if line.contains('\t') {
        return line.split('\t').map(unquoted).collect();
    }
    // Where an editor has turned tabs into spaces, the path is what follows the numbers.
    let (mut fields, mut rest) = (Vec::new(), line);
    while let Some((number, after)) = rest.split_once(' ').filter(|(word, _)| word.parse::<f32>().is_ok()) {
        fields.push(number);
        rest = after.trim_start();
    }
    fields.push(unquoted(rest));
    fields
}

/// The images of a `.lst` file, each line of which has an id, one or more labels and a path, with tabs between them.
///
/// A sample is a uint8 image and a float32 label, which is a vector where the line has several. The classes of
/// `NAME.lst` are named by the lines of `NAME-classes.txt`, if that is there.
#[derive(Clone)]
pub struct ImageListDataset {
    list: PathBuf,
    root: PathBuf,
    entries: Arc<[ListEntry]>,
    names: Option<Arc<[String]>>,
    color: Color,
}

impl ImageListDataset {
    /// Reads the list, and decodes no image. Fails if it lists none.
    pub fn open(list: impl AsRef<Path>) -> Result<Self> {
        let list = list.as_ref();
        let entry = |line, text: &str| ListEntry::parse(line, text).map_err(|reason| format!("line {line}: {reason}"));
        let entries: Arc<[_]> = files::lines(list, entry)?.into();
        if entries.is_empty() {
            return Err(fault(list, "it lists no images"));
        }
        let root = list.parent().unwrap_or(list).into();
        Ok(Self { list: list.into(), root, entries, names: class_names_beside(list)?, color: Color::Rgb })
    }

    /// The folder that the paths start from. The default is the list's own.
    #[must_use]
    pub fn root(self, root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), ..self }
    }

    /// The default is RGB.
    #[must_use]
    pub fn color(self, color: Color) -> Self {
        Self { color, ..self }
    }

    /// The lines that are not blank.
    pub fn entries(&self) -> &[ListEntry] {
        &self.entries
    }

    /// The file of a sample. Where no file has the path as it is written, backslashes separate folders, as on Windows,
    /// and accents may be composed or decomposed, as on macOS.
    pub fn path(&self, index: usize) -> Result<PathBuf> {
        let written = &item(&self.entries, index)?.path;
        let slashed = written.replace('\\', "/");
        if written.is_ascii() && slashed == *written {
            return Ok(self.root.join(written));
        }
        let spellings = [written.clone(), slashed.clone(), slashed.nfc().collect(), slashed.nfd().collect()];
        let found = spellings.iter().map(|spelling| self.root.join(spelling)).find(|path| path.exists());
        Ok(found.unwrap_or_else(|| self.root.join(slashed)))
    }
}

impl Dataset for ImageListDataset {
    type Sample = (NDArray, NDArray);

    fn len(&self) -> usize {
        self.entries.len()
    }

    fn get(&self, index: usize) -> Result<Self::Sample> {
        Ok((imread(self.path(index)?, self.color)?, label_array(&self.entries[index].header)?))
    }

    fn sample_name(&self, index: usize) -> String {
        self.path(index).map_or_else(|_| format!("sample {index}"), |path| path.display().to_string())
    }

    fn is_damaged(&self, index: usize) -> bool {
        files::blames_file(self.get(index))
    }

    fn label(&self, index: usize) -> Result<usize> {
        let ListEntry { line, header, .. } = item(&self.entries, index)?;
        let class = classes::class_of(header.labels(), self.class_names());
        class.map_err(|reason| fault(&self.list, format!("line {line}: {reason}")))
    }

    fn class_names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }
}
