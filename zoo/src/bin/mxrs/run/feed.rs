//! The inputs that are made for each batch: photos, and the zeros that go with them.

use std::ops::Range;

use anyhow::Result;
use mxrs_gluon::graph::analysis::{Fitting, Specs, outputs_by_item};
use mxrs_gluon::graph::{Array, Inferred, Spec};
use mxrs_gluon::prelude::*;

use super::photos::{PhotoLayout, Photos};

const LARGEST_BATCH: usize = 16;
/// Fewer photos make a batch if they have more values than this together.
const MOST_VALUES: usize = 1 << 21;

pub struct Feed {
    pub fitting: Fitting,
    /// Of all that is given, the photos as one batch included.
    pub specs: Specs,
    /// With their input.
    pub photos: Option<(String, Photos, PhotoLayout)>,
    /// The begin states and labels that are not given.
    pub zeros: Vec<String>,
}

/// Photos that go through in several parts.
pub struct Batches {
    pub ranges: Vec<Range<usize>>,
    /// For each output, whether the parts' results are to be joined. Otherwise they are all the same.
    pub joins: Vec<bool>,
}

impl Feed {
    pub fn all(&self) -> Range<usize> {
        0..self.photos.as_ref().map_or(0, |(_, photos, _)| photos.count())
    }

    fn specs_for(&self, count: usize) -> Result<Specs> {
        let mut specs = self.specs.clone();
        if let Some((name, photos, layout)) = &self.photos {
            specs.insert(name.clone(), Spec::new(photos.shape(*layout, count), specs[name].dtype())?);
        }
        Ok(specs)
    }

    /// The parts in which many photos can go through, unless that could change a result.
    pub fn batches(&self) -> Option<Batches> {
        let (_, photos, layout) = self.photos.as_ref()?;
        let (count, values) = (photos.count(), photos.shape(*layout, 1).iter().product::<usize>());
        let size = Some((MOST_VALUES / values).clamp(1, LARGEST_BATCH)).filter(|&size| size < count)?;
        let ranges: Vec<_> = (0..count).step_by(size).map(|start| start..count.min(start + size)).collect();
        let sizes = [size, ranges.last()?.len(), count];
        let infer = |&size: &usize| self.fitting.try_infer(&self.specs_for(size).ok()?);
        let inferred: Vec<Inferred> = sizes.iter().map(infer).collect::<Option<_>>()?;
        Some(Batches { ranges, joins: outputs_by_item(self.fitting.symbol(), &sizes, &inferred)? })
    }

    pub fn arrays(&self, range: Range<usize>, context: Context) -> Result<Vec<(String, Array)>> {
        let (inferred, mut arrays) = (self.fitting.infer(&self.specs_for(range.len())?)?, Vec::new());
        for (name, spec) in inferred.arguments.into_iter().filter(|(name, _)| self.zeros.contains(name)) {
            arrays.push((name, Array::full(spec.shape(), 0.0, spec.dtype(), context)?));
        }
        if let Some((name, photos, layout)) = &self.photos {
            let (batch, dtype) = (photos.read(*layout, range)?, self.specs[name].dtype());
            let batch = if batch.dtype() == dtype { batch } else { batch.astype(dtype)? };
            arrays.push((name.clone(), batch.as_in_context(context)?.array()?.clone()));
        }
        Ok(arrays)
    }
}
