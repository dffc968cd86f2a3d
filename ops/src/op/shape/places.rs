//! Operators that give positions, for a `take` that follows. They appear in no symbol file.

use std::any::Any;
use std::sync::Arc;

use crate::op::prelude::*;

/// Positions that are known beforehand, as a vector of int64.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Indices(Arc<[i64]>);

impl Indices {
    pub(crate) fn new(places: impl IntoIterator<Item = usize>) -> Self {
        Self(places.into_iter().map(|place| place as i64).collect())
    }
}

impl Attributes for Indices {
    fn equals(&self, other: &dyn Any) -> bool {
        same_fields(self, other)
    }
}

impl Operator for Indices {
    fn name(&self) -> &'static str {
        "_mxrs_indices"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&[])
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output([self.0.len()], DType::I64)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        call.output().copy_from_slice(&self.0);
        Ok(())
    }
}

/// How an axis goes on beyond its ends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Beyond {
    /// With its last element.
    Edge,
    /// Mirrored at its end, so that the last element comes twice.
    Symmetric,
    /// Mirrored at its last element.
    Reflect,
    /// From its other end.
    Wrap,
}

/// For each position of an axis that has been padded, the one that it copies.
#[derive(Debug)]
struct Padded {
    len: usize,
    widths: [usize; 2],
    beyond: Beyond,
}

impl Attributes for Padded {}

impl Operator for Padded {
    fn name(&self) -> &'static str {
        "_mxrs_padded_places"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&[])
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        ensure!(self.len > 0, "an empty axis can be padded only with a constant");
        output([self.widths.into_iter().fold(self.len, usize::saturating_add)], DType::I64)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let len = self.len as i64;
        let mirrored =
            |place: i64, period: i64, last: i64| place.rem_euclid(period).min(last - place.rem_euclid(period));
        for (source, place) in call.output::<i64>().iter_mut().zip(-(self.widths[0] as i64)..) {
            *source = match self.beyond {
                Beyond::Edge => place.clamp(0, len - 1),
                Beyond::Symmetric => mirrored(place, 2 * len, 2 * len - 1),
                Beyond::Reflect => mirrored(place, (2 * len - 2).max(1), 2 * len - 2),
                Beyond::Wrap => place.rem_euclid(len),
            };
        }
        Ok(())
    }
}

/// For an axis of this length that is followed by a new element for each of its input's indices: the order in which
/// each new one stands before the old one that its index names.
#[derive(Debug)]
pub(crate) struct InsertionOrder(pub(crate) usize);

impl Attributes for InsertionOrder {}

impl Operator for InsertionOrder {
    fn name(&self) -> &'static str {
        "_mxrs_insertion_order"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output([self.0.saturating_add(inputs[0].size())], DType::I64)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (len, indices) = (self.0, call.numbers(0));
        if let Some(index) = indices.iter().find(|index| index.is_nan() || index.abs() > len as f64) {
            bail!("index {index} is outside an axis of length {len}");
        }
        let before = |index: f64| if index < 0.0 { index + len as f64 } else { index } as usize;
        let key = |at: usize| at.checked_sub(len).map_or((at, true), |new| (before(indices[new]), false));
        let order = call.output::<i64>();
        order.iter_mut().zip(0..).for_each(|(place, at)| *place = at);
        order.sort_by_key(|&at| key(at as usize));
        Ok(())
    }
}

impl Rule<'_> {
    /// `x` with copies of its own elements before and after an axis.
    pub(crate) fn continued(&mut self, x: Slot, axis: usize, widths: [usize; 2], beyond: Beyond) -> Result<Slot> {
        let places = self.apply(Padded { len: self.shape(x)[axis], widths, beyond }, &[])?;
        self.apply(crate::op::Take::new().axis(axis as isize), &[x, places])
    }
}
