//! Cuts a batch into bands of rows that are small enough to stay in the cache.

use std::ops::Range;

use crate::memory::even_part;

/// Enough pixels that the weights, which may come from memory, are used many times once they are in the cache.
///
/// A first layer has few channels and a tall filter, so it gets more, and copies fewer rows twice.
pub(super) fn band_pixels(channels: usize) -> usize {
    if channels < 8 { 1024 } else { 256 }
}

/// Some rows of one image, or all the rows of several.
#[derive(Clone)]
pub(super) struct Band {
    pub(super) images: Range<usize>,
    pub(super) rows: Range<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Bands {
    batch: usize,
    rows: usize,
    /// One of these two is trivial: either images are grouped or they are cut.
    image_groups: usize,
    cuts: usize,
}

impl Bands {
    /// Bands of at most `height` rows.
    pub(super) fn new(batch: usize, rows: usize, height: usize) -> Self {
        let height = height.max(1);
        Self { batch, rows, image_groups: batch.div_ceil((height / rows).max(1)), cuts: rows.div_ceil(height) }
    }

    pub(super) fn count(&self) -> usize {
        self.image_groups * self.cuts
    }

    /// The same rows in a few more bands, if they can be cut further.
    pub(super) fn finer(&self) -> Option<Self> {
        if self.image_groups < self.batch {
            Some(Self { image_groups: self.image_groups + 1, ..*self })
        } else {
            (self.cuts < self.rows).then_some(Self { cuts: self.cuts + 1, ..*self })
        }
    }

    /// No band is larger than the first.
    pub(super) fn get(&self, index: usize) -> Band {
        Band {
            images: even_part(self.batch, self.image_groups, index / self.cuts),
            rows: even_part(self.rows, self.cuts, index % self.cuts),
        }
    }
}

impl Band {
    pub(super) fn lines(&self) -> usize {
        self.images.len() * self.rows.len()
    }
}
