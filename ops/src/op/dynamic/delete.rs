use mxrs_storage::{View, heap};

use crate::call::numbers;
use crate::op::prelude::*;
use crate::op::{Indices, Slice, SliceAssignScalar};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_npi_delete"], Delete::parse);
}

attributes! {
    /// `_npi_delete`: a copy without some positions along an axis. Those are a slice, one index, or a second input.
    ///
    /// As in NumPy before 1.19, it passes over that input's indices that are negative or out of range.
    Delete {
        optional {
            /// Of the slice.
            start: Option<isize> = None,
            /// Of the slice.
            stop: Option<isize> = None,
            /// A slice must have one.
            step: Option<isize> = None,
            /// The one index.
            int_ind: Option<isize> = None,
            /// The default flattens the input.
            axis: Option<isize> = None,
        }
        inner { kept: Option<Indices> }
    }
}

impl Delete {
    fn takes_indices(&self) -> bool {
        self.int_ind.is_none() && self.step.is_none()
    }
}

impl Recipe for Delete {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let x = if self.axis.is_some() { Input(0) } else { g.flattened(Input(0))? };
        let axis = axis_of(self.axis.unwrap_or(0), &g.shape(x))?;
        let len = g.shape(x)[axis];
        let places = match (self.int_ind, &self.kept) {
            (Some(index), _) => {
                let Some(from) = range_of(index, None, len).filter(|from| !from.is_empty()) else {
                    bail!("index {index} is outside an axis of length {len}")
                };
                let parts = [g.part(x, axis, 0..from.start)?, g.part(x, axis, from.start + 1..len)?];
                return g.joined(&parts, axis);
            }
            (None, Some(kept)) => g.apply(kept.clone(), &[])?,
            (None, None) if self.takes_indices() || len == 0 => return Ok(x),
            (None, None) => {
                let (all, [start, stop, step]) =
                    (g.filled(&[len], 1.0, DType::U8)?, [self.start, self.stop, self.step]);
                let doomed = g.apply(Slice::new(vec![start], vec![stop]).step(vec![step]), &[all])?;
                let kept = g.apply(SliceAssignScalar::new(vec![start], vec![stop]).step(vec![step]), &[all])?;
                g.set_places(kept, len - g.spec(doomed).size())?
            }
        };
        g.picked(x, places, axis)
    }
}

impl Operator for Delete {
    fn name(&self) -> &'static str {
        "_npi_delete"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["arr", "obj"][..=usize::from(self.takes_indices())]).with_role(1, Role::Indices)
    }

    fn properties(&self) -> Properties {
        Properties { decided_by: (self.takes_indices() && self.kept.is_none()).then_some(1), ..Properties::MOVES }
    }

    fn settled(&self, doomed: View<'_>, inputs: &[&Spec]) -> Result<Op> {
        let len = along(self.axis, inputs[0].shape())?.count;
        let mut is_kept = heap::filled(true, len)?;
        let inside = numbers(doomed).into_iter().filter(|index| (0.0..len as f64).contains(index));
        inside.for_each(|index| is_kept[index as usize] = false);
        let kept = Indices::new((0..len).filter(|&at| is_kept[at]));
        Ok(Self { kept: Some(kept), ..self.clone() }.into())
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}
