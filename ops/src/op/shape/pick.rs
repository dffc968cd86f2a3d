//! Operators that look elements up along one axis.

use mxrs_cuda::kernels::lookup::Choice;

use super::index::{Gather, Indexing, PickMode};
use crate::attributes::Unread;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["batch_take"], BatchTake::parse);
    registry.add(&["pick", "choose_element_0index"], Pick::parse_with_axis);
    registry.add(&["take"], Take::parse);
}

attributes! {
    /// `pick`: one element along an axis for each position, chosen by an array of indices.
    Pick {
        optional {
            /// The default is the last.
            axis: isize = -1,
            /// Keeps the axis, with length one.
            keepdims: bool = false,
            /// The default takes the nearest end.
            mode: PickMode = PickMode::Clip,
        }
    }
}

impl Pick {
    /// Elsewhere `None` is the default, but here it would mean the flattened array, which MXNet refuses too.
    pub(crate) fn parse_with_axis(unread: &mut Unread<'_>) -> Result<Self> {
        ensure!(
            !unread.pairs.iter().any(|&(key, text)| key == "axis" && text.trim() == "None"),
            "its axis must not be None"
        );
        Self::parse(unread)
    }
}

impl Indexing for Pick {
    fn chosen(&self, data: &Shape, index: &Shape) -> Result<Shape> {
        let (mut kept, axis) = (data.clone(), axis_of(self.axis, data)?);
        ensure!(std::mem::replace(&mut kept[axis], 1) > 0, "axis {axis} is empty");
        let fits = *index == kept || index[..] == [&data[..axis], &data[axis + 1..]].concat();
        let shape = if self.keepdims { kept } else { without_axes(data, |at| at == axis) };
        ensure!(fits, "its index must have shape {shape}");
        Ok(shape)
    }

    fn choice(&self, data: &Shape) -> Result<Option<(Choice, PickMode)>> {
        Ok(Some((Choice::Elements(along(Some(self.axis), data)?), self.mode)))
    }
}

impl Operator for Pick {
    fn name(&self) -> &'static str {
        "pick"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "index"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Gather(self.clone()).into())
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::ForFile => (self.mode == PickMode::Raise).then(|| self.clone().mode(PickMode::Clip).into()),
            _ => None,
        }
    }
}

attributes! {
    /// `batch_take`: the [`Pick`] of older models, along the last axis.
    BatchTake {}
}

impl BatchTake {
    fn resolved(&self, _: &Spec, _: &Spec) -> Result<Pick> {
        Ok(Pick::new())
    }
}

impl Operator for BatchTake {
    fn name(&self) -> &'static str {
        "batch_take"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["a", "indices"])
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved(inputs[0], inputs[1])?.into())
    }
}

attributes! {
    /// `take`: the slices along an axis that an array of indices chooses. Its axes take the place of that one.
    Take {
        optional {
            /// The default is 0.
            axis: isize = 0,
            /// The default takes the nearest end.
            mode: PickMode = PickMode::Clip,
        }
    }
}

impl Indexing for Take {
    fn chosen(&self, data: &Shape, indices: &Shape) -> Result<Shape> {
        let axis = axis_of(self.axis, data)?;
        Ok([&data[..axis], indices, &data[axis + 1..]].concat().into())
    }

    fn choice(&self, data: &Shape) -> Result<Option<(Choice, PickMode)>> {
        Ok(Some((Choice::Rows(along(Some(self.axis), data)?), self.mode)))
    }
}

impl Operator for Take {
    fn name(&self) -> &'static str {
        "take"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["a", "indices"])
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Gather(self.clone()).into())
    }
}

/// As [`Pick`], but any number of elements from each line along this axis, or from the flattened array.
#[derive(Clone, Debug)]
pub(crate) struct PickMany(pub(crate) Option<isize>);

impl Attributes for PickMany {}

impl Indexing for PickMany {
    fn chosen(&self, _: &Shape, indices: &Shape) -> Result<Shape> {
        Ok(indices.clone())
    }

    fn choice(&self, data: &Shape) -> Result<Option<(Choice, PickMode)>> {
        Ok(Some((Choice::Elements(along(self.0, data)?), PickMode::Clip)))
    }
}

impl Operator for PickMany {
    fn name(&self) -> &'static str {
        "_mxrs_pick_many"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "indices"])
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Gather(self.clone()).into())
    }
}
