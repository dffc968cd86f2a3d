//! Operators on the diagonals of matrices.

use mxrs_base::geometry::Selection;

use super::square::square_side;
use crate::op::prelude::*;
use crate::op::{Diag, Reduce, Spread, Unary};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_linalg_extractdiag", "linalg_extractdiag"], ExtractDiag::parse);
    registry.add(&["_linalg_makediag", "linalg_makediag"], MakeDiag::parse);
    registry.add(&["_linalg_sumlogdiag", "linalg_sumlogdiag"], SumLogDiag::parse);
}

attributes! {
    /// `linalg_extractdiag`: a diagonal of each square matrix.
    ExtractDiag {
        optional {
            /// How far it lies above the main one. The default is 0.
            offset: isize = 0,
        }
    }
}

impl Recipe for ExtractDiag {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        square_side(g.inputs())?;
        g.apply(Diag::new().k(self.offset).axis1(-2).axis2(-1), &[Input(0)])
    }
}

impl Operator for ExtractDiag {
    fn name(&self) -> &'static str {
        "_linalg_extractdiag"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A"])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}

attributes! {
    /// `linalg_makediag`: for each vector along the last axis, the square matrix with that diagonal.
    MakeDiag {
        optional {
            /// How far it lies above the main one. The default is 0.
            offset: isize = 0,
        }
    }
}

impl Recipe for MakeDiag {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let (shape, distance) = (g.shape(Input(0)), self.offset.unsigned_abs());
        items_not_empty(&shape, 0..shape.len().saturating_sub(1))?;
        let Some((&len, stack)) = shape.split_last() else { bail!("its input has no axes") };
        let side = len.saturating_add(distance);
        let matrices = Spec::new([stack, &[side; 2]].concat(), same_float(g.inputs())?)?;
        let axes = vec![(shape.size() / len, (side * side) as isize), (len, side as isize + 1)];
        let places = Selection { first: if self.offset < 0 { distance * side } else { distance }, axes };
        g.apply(Spread(places, matrices.shape().clone()), &[Input(0)])
    }
}

impl Operator for MakeDiag {
    fn name(&self) -> &'static str {
        "_linalg_makediag"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A"])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}

attributes! {
    /// `linalg_sumlogdiag`: the sum of the logarithms of each square matrix's diagonal.
    SumLogDiag {}
}

impl Recipe for SumLogDiag {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let logarithms = ExtractDiag::new().steps(g).and_then(|diagonal| g.apply(Unary::Log, &[diagonal]))?;
        g.apply(Reduce::sum().axis(vec![-1]), &[logarithms])
    }
}

impl Operator for SumLogDiag {
    fn name(&self) -> &'static str {
        "_linalg_sumlogdiag"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A"])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}
