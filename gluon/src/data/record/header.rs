//! The labels at the start of an image record.

use mxrs_autograd::Result;
use mxrs_base::{bail, ensure};

/// The number of labels that follow, a label for when none do, and two ids.
const FIXED_BYTES: usize = 24;

/// What comes before the encoded image in a record.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct IRHeader {
    labels: Vec<f32>,
    is_vector: bool,
    ids: [u64; 2],
}

impl IRHeader {
    /// With one label, which is read as a number.
    pub fn new(label: f32, id: u64) -> Self {
        Self { labels: vec![label], is_vector: false, ids: [id, 0] }
    }

    /// With at least one label. They are read as a vector.
    pub fn with_labels(labels: impl Into<Vec<f32>>, id: u64) -> Self {
        Self { labels: labels.into(), is_vector: true, ids: [id, 0] }
    }

    /// Sets the second id, which is otherwise zero.
    pub fn with_id2(self, id2: u64) -> Self {
        Self { ids: [self.id(), id2], ..self }
    }

    /// The label or labels.
    pub fn labels(&self) -> &[f32] {
        &self.labels
    }

    /// Whether the labels are a vector, even if of one, and not a number.
    pub fn is_vector(&self) -> bool {
        self.is_vector
    }

    /// The image's number.
    pub fn id(&self) -> u64 {
        self.ids[0]
    }

    /// A second number, which MXNet does not use.
    pub fn id2(&self) -> u64 {
        self.ids[1]
    }

    /// A record of this header and then `content`.
    pub fn pack(&self, content: &[u8]) -> Result<Vec<u8>> {
        let (label, vector) = if self.is_vector { (0.0, &self.labels[..]) } else { (self.labels[0], &[][..]) };
        let count = u32::try_from(vector.len()).unwrap_or(0);
        ensure!(count > 0 || !self.is_vector, "a record cannot have {} labels", vector.len());
        let mut record = [count.to_le_bytes(), label.to_le_bytes()].concat();
        record.extend(self.ids.iter().flat_map(|id| id.to_le_bytes()));
        record.extend(vector.iter().flat_map(|label| label.to_le_bytes()));
        mxrs_storage::heap::reserve(&mut record, content.len())?;
        record.extend_from_slice(content);
        Ok(record)
    }

    /// A record's header, and the content after it.
    pub fn unpack(record: &[u8]) -> Result<(Self, &[u8])> {
        let Some((fixed, rest)) = record.split_first_chunk::<FIXED_BYTES>() else {
            bail!("its {} bytes are too few for the header of an image record", record.len());
        };
        let (words, ids) = (fixed.as_chunks::<4>().0, fixed.as_chunks::<8>().0);
        let (count, ids) = (u32::from_le_bytes(words[0]), [ids[1], ids[2]].map(u64::from_le_bytes));
        let Some((vector, content)) = rest.split_at_checked((count as usize).saturating_mul(4)) else {
            bail!("its header claims {count} labels, but only {} bytes follow", rest.len());
        };
        let labels = if count > 0 { vector.as_chunks().0 } else { &words[1..2] };
        let labels = labels.iter().copied().map(f32::from_le_bytes).collect();
        Ok((Self { labels, is_vector: count > 0, ids }, content))
    }
}
