//! Operators whose output is their input.

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["BlockGrad", "stop_gradient"], BlockGrad::parse);
    registry.add(&["_copy", "identity", "_copyto", "_npi_copyto", "_CrossDeviceCopy"], Identity::parse);
    registry.add(&["_identity_with_attr_like_rhs"], IdentityLike::parse);
}

attributes! {
    /// `_copy`: a copy of the input.
    Identity {}
}

attributes! {
    /// `BlockGrad`: a copy of the input that passes no gradient back.
    BlockGrad {}
}

impl Operator for Identity {
    fn name(&self) -> &'static str {
        "_copy"
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::ELEMENTWISE }
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::View)
    }
}

impl Operator for BlockGrad {
    fn name(&self) -> &'static str {
        "BlockGrad"
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::ELEMENTWISE }
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::View)
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}

attributes! {
    /// `_identity_with_attr_like_rhs`: a copy of the first input, which must have the second's shape.
    IdentityLike {}
}

impl Recipe for IdentityLike {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        same_shape(g.inputs()).map(|()| Input(0))
    }
}

impl Operator for IdentityLike {
    fn name(&self) -> &'static str {
        "_identity_with_attr_like_rhs"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["lhs", "rhs"])
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![data.clone()])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}
