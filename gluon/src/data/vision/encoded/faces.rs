//! InsightFace's layout of a `.rec` file, in which not every record is an image.
//!
//! The images have the keys from 1 on. After them comes a record for each identity, whose two labels are the range of
//! its images' keys. The record with key 0 holds the range of the identities' keys in the same way.

use crate::data::{Dataset, IRHeader, RecordFileDataset};

/// A header with two labels, and nothing after it.
const RANGE_BYTES: usize = 32;

/// The numbers of the records that are images, if the file has this layout.
pub(super) fn images(records: &RecordFileDataset) -> Option<Vec<usize>> {
    let (mut images, mut first_identity) = (Vec::new(), None);
    for number in 0..records.len() {
        match range(records, number) {
            // Without an index, the ids in the headers stand in for the keys.
            Some((id, start)) if id == 0 || records.keys()[number] == 0 => {
                first_identity = Some(first_identity.map_or(start, |other| start.max(other)));
            }
            Some(_) => {}
            None => images.push(number),
        }
    }
    let has_identities = records.len() - images.len() > 1;
    first_identity.filter(|&key| has_identities || key == (images.len() + 1) as f32).map(|_| images)
}

/// A record's id and the first key of its range, if it is a range.
fn range(records: &RecordFileDataset, number: usize) -> Option<(u64, f32)> {
    // This spares reading the images.
    let record = records.could_have(number, RANGE_BYTES).then(|| records.get(number).ok())??;
    let (header, content) = IRHeader::unpack(&record).ok()?;
    let are_keys = header.labels().iter().all(|label| *label >= 1.0 && label.fract() == 0.0);
    (content.is_empty() && header.labels().len() == 2 && are_keys).then(|| (header.id(), header.labels()[0]))
}
