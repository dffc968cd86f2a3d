//! The elements that a mask picks, and where they are.

use mxrs_base::geometry::dense;
use mxrs_base::number::typed;
use mxrs_storage::View;

use crate::op::Take;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_boolean_mask"], BooleanMask::parse);
    registry.add(&["_npx_nonzero"], Nonzero::parse);
}

/// The flat places of the elements that are not zero.
fn set_places(mask: View<'_>) -> Vec<usize> {
    with_stored!(mask.dtype(), T => {
        (0..).zip(typed::<T>(mask.bytes())).filter_map(|(place, value)| value.is_true().then_some(place)).collect()
    })
}

impl Rule<'_> {
    /// The flat places of a mask's set elements. The work fails unless there are `count`.
    pub(crate) fn set_places(&mut self, mask: Slot, count: usize) -> Result<Slot> {
        let places = self.flattened(mask).and_then(|flat| self.apply(Nonzero { count: Some(count) }, &[flat]))?;
        self.flattened(places)
    }

    /// The positions `places` along an axis, of which there may be none.
    pub(crate) fn picked(&mut self, x: Slot, places: Slot, axis: usize) -> Result<Slot> {
        match self.spec(places).size() {
            0 => self.part(x, axis, 0..0),
            _ => self.apply(Take::new().axis(axis as isize), &[x, places]),
        }
    }
}

attributes! {
    /// `_npx_nonzero`: a row of coordinates for each element that is not zero, in int64.
    Nonzero { inner { count: Option<usize> } }
}

impl Operator for Nonzero {
    fn name(&self) -> &'static str {
        "_npx_nonzero"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["x"])
    }

    fn properties(&self) -> Properties {
        Properties { decided_by: self.count.is_none().then_some(0), ..Properties::MOVES }
    }

    fn settled(&self, values: View<'_>, _: &[&Spec]) -> Result<Op> {
        Ok(Self { count: Some(set_places(values).len()) }.into())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output([self.count.unwrap_or(inputs[0].size()), inputs[0].shape().len().max(1)], DType::I64)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (places, shape, count) = (set_places(call.inputs[0]), call.shape(0), call.outputs[0].spec().shape()[0]);
        ensure!(places.len() == count, "its mask picks {} elements, not {count}", places.len());
        let strides = dense(shape);
        for (coordinates, place) in call.output::<i64>().chunks_mut(shape.len().max(1)).zip(places) {
            for (axis, coordinate) in coordinates.iter_mut().enumerate() {
                *coordinate = shape.get(axis).map_or(0, |len| place / strides[axis] % len) as i64;
            }
        }
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}

attributes! {
    /// `_contrib_boolean_mask`: the positions along an axis where its second input, a vector, is not zero.
    BooleanMask {
        optional {
            /// The default is 0.
            axis: isize = 0,
        }
        inner { count: Option<usize> }
    }
}

impl Recipe for BooleanMask {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let (shape, mask) = (g.shape(Input(0)), g.shape(Input(1)));
        let axis = axis_of(self.axis, &shape)?;
        ensure!(mask == [shape[axis]], "its mask has shape {mask} for data of {shape}");
        let places = g.set_places(Input(1), self.count.unwrap_or(shape[axis]))?;
        g.picked(Input(0), places, axis)
    }
}

impl Operator for BooleanMask {
    fn name(&self) -> &'static str {
        "_contrib_boolean_mask"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "index"])
    }

    fn properties(&self) -> Properties {
        Properties { decided_by: self.count.is_none().then_some(1), ..Properties::MOVES }
    }

    fn settled(&self, mask: View<'_>, _: &[&Spec]) -> Result<Op> {
        Ok(Self { count: Some(set_places(mask).len()), ..*self }.into())
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}
