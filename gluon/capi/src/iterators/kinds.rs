//! The iterators by name.

use mxrs_base::{Result, bail};
use mxrs_storage::DType;

use super::batches::Batches;
use super::{records, tables};
use crate::attributes::Attributes;

pub struct Kind {
    pub name: &'static str,
    create: Option<fn(&Attributes) -> Result<Batches>>,
}

/// A front end needs every name, also of those that mxrs lacks.
pub static KINDS: [Kind; 9] = [
    Kind { name: "CSVIter", create: Some(tables::csv) },
    Kind { name: "ImageDetRecordIter", create: None },
    Kind { name: "ImageRecordInt8Iter", create: Some(|settings| records::open(settings, DType::I8)) },
    Kind { name: "ImageRecordIter", create: Some(|settings| records::open(settings, DType::F32)) },
    Kind { name: "ImageRecordIter_v1", create: Some(|settings| records::open(settings, DType::F32)) },
    Kind { name: "ImageRecordUInt8Iter", create: Some(|settings| records::open(settings, DType::U8)) },
    Kind { name: "ImageRecordUInt8Iter_v1", create: Some(|settings| records::open(settings, DType::U8)) },
    Kind { name: "LibSVMIter", create: None },
    Kind { name: "MNISTIter", create: Some(tables::mnist) },
];

impl Kind {
    pub fn create(&self, settings: &Attributes) -> Result<Batches> {
        let Some(create) = self.create else { bail!("mxrs does not have MXNet's {}", self.name) };
        create(settings).map_err(|error| error.in_operator(self.name, &[]))
    }
}
