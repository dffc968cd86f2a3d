//! Images in a RecordIO file.

use std::path::Path;
use std::sync::Arc;

use mxrs_autograd::{NDArray, Result};

use super::decode::decode;
use super::pixels::Color;
use super::{class_names_beside, faces, label_array};
use crate::data::dataset::item;
use crate::data::{Dataset, IRHeader, RecordFileDataset, classes, files, host};

/// Enough for a header with one label, however that is stored.
const SHORT_HEADER: usize = 32;

/// The images of a `.rec` file, as `mxrs pack` and MXNet's `im2rec` write it.
///
/// A sample is a uint8 image and a float32 label, which is a vector where the record has one. The classes of `NAME.rec`
/// are named by the lines of `NAME-classes.txt`, if that is there.
///
/// In InsightFace's layout the records that hold ranges of keys are no samples, and an image's label is its first one,
/// the identity.
#[derive(Clone)]
pub struct ImageRecordDataset {
    records: RecordFileDataset,
    /// In InsightFace's layout, each sample's record.
    faces: Option<Arc<[usize]>>,
    names: Option<Arc<[String]>>,
    color: Color,
}

impl ImageRecordDataset {
    /// Opens the file as [`RecordFileDataset::open`] does, with its index or without one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(RecordFileDataset::open(path)?)
    }

    /// Over records that are already open.
    pub fn new(records: RecordFileDataset) -> Result<Self> {
        if records.is_empty() {
            return Err(files::fault(records.path(), "the file is empty"));
        }
        let faces = faces::images(&records).map(Arc::from);
        Ok(Self { names: class_names_beside(records.path())?, faces, records, color: Color::Rgb })
    }

    /// The default is RGB.
    #[must_use]
    pub fn color(self, color: Color) -> Self {
        Self { color, ..self }
    }

    /// The ids and labels of a sample.
    pub fn header(&self, index: usize) -> Result<IRHeader> {
        let index = self.record_of(index)?;
        let unpack = |most| Ok(self.unpack(index, &self.records.read(index, most)?)?.0);
        unpack(SHORT_HEADER).or_else(|_: mxrs_autograd::Error| unpack(usize::MAX))
    }

    fn record_of(&self, index: usize) -> Result<usize> {
        self.faces.as_ref().map_or(Ok(index), |faces| item(faces, index).copied())
    }

    fn unpack<'a>(&self, index: usize, record: &'a [u8]) -> Result<(IRHeader, &'a [u8])> {
        IRHeader::unpack(record).map_err(|error| self.records.fault(index, error))
    }
}

impl Dataset for ImageRecordDataset {
    type Sample = (NDArray, NDArray);

    fn len(&self) -> usize {
        self.faces.as_ref().map_or(self.records.len(), |faces| faces.len())
    }

    fn get(&self, index: usize) -> Result<Self::Sample> {
        let index = self.record_of(index)?;
        let record = self.records.get(index)?;
        let (header, encoded) = self.unpack(index, &record)?;
        let image = decode(encoded, |reason| self.records.fault(index, reason))?.into_array(self.color)?;
        Ok((image, if self.faces.is_some() { host::scalar(header.labels()[0]) } else { label_array(&header) }?))
    }

    fn sample_name(&self, index: usize) -> String {
        self.records.sample_name(self.record_of(index).unwrap_or(index))
    }

    fn is_damaged(&self, index: usize) -> bool {
        files::blames_file(self.get(index))
    }

    fn label(&self, index: usize) -> Result<usize> {
        let (header, record) = (self.header(index)?, self.record_of(index)?);
        let labels = if self.faces.is_some() { &header.labels()[..1] } else { header.labels() };
        classes::class_of(labels, self.class_names()).map_err(|reason| self.records.fault(record, reason))
    }

    fn class_names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }
}
