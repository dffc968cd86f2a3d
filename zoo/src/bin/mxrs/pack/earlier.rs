//! Tells an earlier pack of the same images, which may be replaced, from another data set under the same prefix.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mxrs_gluon::data::{IRHeader, ImageListDataset, RecordFileDataset};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::file::{read_text, refuse_interrupted};

use super::encode::Encoding;
use super::listing::Listing;
use crate::outputs::{Group, Outputs};
use crate::terminal::report;

/// How many of the earlier records are compared with the images.
const SAMPLES: usize = 8;

/// The files under a prefix.
pub struct Files {
    pub records: PathBuf,
    pub index: PathBuf,
    pub list: PathBuf,
    pub names: PathBuf,
}

impl Files {
    /// Refuses what packing these images may not replace.
    pub fn check(&self, listing: &Listing, encoding: &Encoding, outputs: &Outputs) -> Result<()> {
        let (writes_list, writes_names) = (listing.folder().is_some(), self.new_names(listing).is_some());
        let texts = [(&self.list, writes_list), (&self.names, writes_names)].into_iter().filter(|it| it.1);
        outputs.check([&self.records, &self.index].into_iter().chain(texts.map(|it| it.0)))?;
        // The pack that was interrupted had passed these checks.
        if refuse_interrupted(&self.records).is_err() {
            return Ok(());
        }
        let earlier = self.records.is_file().then(|| RecordFileDataset::open(&self.records).ok()).flatten();
        let earlier = earlier.filter(|records| self.has_same_images(records, listing, encoding));
        let is_nameless = listing.class_names().is_none();
        for (path, is_foreign) in [
            (&self.records, earlier.is_none()),
            (&self.index, earlier.is_none() && !is_index(&self.index)),
            (&self.names, earlier.is_none() && (writes_names || is_nameless)),
            (&self.list, writes_list && !self.has_own_list(listing, earlier.as_ref())),
        ] {
            if is_foreign && path.is_file() {
                return Err(Group::DataSet.foreign(path));
            }
        }
        if is_nameless && self.names.exists() {
            report(format_args!("{} goes on naming these records' classes", self.names.display()));
        }
        Ok(())
    }

    /// The text of the class names, unless their file has these names already. It may be the one that they came from.
    pub fn new_names(&self, listing: &Listing) -> Option<String> {
        let names = |text: &str| -> Vec<String> {
            text.split(['\n', '\r']).map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
        };
        let old = self.names.is_file().then(|| read_text(&self.names).ok()).flatten();
        listing.class_names().filter(|new| old.is_none_or(|old| names(&old) != names(new)))
    }

    /// The earlier list, with its paths starting from the folder that is being packed.
    fn earlier_list(&self, listing: &Listing) -> Option<ImageListDataset> {
        let folder = listing.folder().filter(|_| self.list.is_file())?;
        Some(ImageListDataset::open(&self.list).ok()?.root(folder))
    }

    /// Whether most of the records were made from these images. Some may have been removed or mended since.
    fn has_same_images(&self, records: &RecordFileDataset, listing: &Listing, encoding: &Encoding) -> bool {
        let list = self.earlier_list(listing);
        let is_of_an_image = |index: &usize| {
            let Ok(record) = records.get(*index) else { return false };
            let Ok((header, packed)) = IRHeader::unpack(&record) else { return false };
            // The ids of a folder's images change as it grows, and the list tells what they were.
            let listed = list.as_ref().and_then(|list| {
                list.path(list.entries().iter().position(|entry| entry.header().id() == header.id())?).ok()
            });
            let by_id = || listing.images.iter().find(|it| it.header.id() == header.id()).map(|it| it.path.clone());
            listed.or_else(by_id).is_some_and(|path| encoding.could_make(packed, &path))
        };
        let samples = (0..records.len()).step_by(records.len().div_ceil(SAMPLES).max(1));
        records.is_empty() || 2 * samples.clone().filter(is_of_an_image).count() > samples.len()
    }

    /// Whether the list is as `pack` wrote it for the earlier records, or says nothing that the new one will not.
    fn has_own_list(&self, listing: &Listing, earlier: Option<&RecordFileDataset>) -> bool {
        let (Some(list), Some(folder)) = (self.earlier_list(listing), listing.folder()) else { return false };
        let is_in_its_class = |index: usize| {
            let (path, name) = (list.path(index).ok()?, list.class_names()?.get(list.label(index).ok()?)?);
            Some(path.strip_prefix(folder).ok()?.iter().next()?.to_string_lossy().trim() == name)
        };
        let is_as_written = earlier.is_some_and(|records| records.len() == list.len())
            && (0..list.len()).all(|index| is_in_its_class(index) == Some(true));
        let says_the_same = || {
            let lines: HashSet<_> = listing.images.iter().filter_map(|image| listing.line(image)).collect();
            read_text(&self.list).is_ok_and(|old| old.split_inclusive('\n').all(|line| lines.contains(line)))
                && list.len() == earlier.map_or(lines.len(), Dataset::len)
        };
        is_as_written || says_the_same()
    }
}

/// An index is of no use without its records, but other programs give the same ending to their files.
fn is_index(path: &Path) -> bool {
    path.is_file() && read_text(path).is_ok_and(|text| text.split_whitespace().all(|word| word.parse::<u64>().is_ok()))
}
