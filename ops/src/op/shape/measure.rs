use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["shape_array"], |_| Ok(Measure::Shape));
    registry.add(&["size_array"], |_| Ok(Measure::Size));
}

/// What the input's shape says, as a vector of int64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// `shape_array`: the length along each axis.
    Shape,
    /// `size_array`: the number of elements.
    Size,
}

impl Measure {
    fn of(self, shape: &Shape) -> Shape {
        if self == Self::Size { [shape.size()].into() } else { shape.clone() }
    }
}

impl Attributes for Measure {}

impl Operator for Measure {
    fn name(&self) -> &'static str {
        if *self == Self::Size { "size_array" } else { "shape_array" }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_role(0, Role::Shape)
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output([self.of(inputs[0].shape()).len()], DType::I64)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let lengths = self.of(call.shape(0));
        call.output().iter_mut().zip(lengths.iter()).for_each(|(y, &len)| *y = len as i64);
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
