//! Operators whose output is their input.

use crate::cpu::elementwise::copy;
use crate::op::prelude::*;
use crate::op::recipe::{Recipe, by_recipe};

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

/// The kernel of every operator that [is a view](Operator::is_view), for when a copy is wanted.
pub(crate) fn copy_bytes(mut call: Call<'_, '_>) -> Result<()> {
    copy(call.input::<u8>(0), call.output());
    Ok(())
}

macro_rules! identity {
    ($type:ty, $name:literal, $gradient:expr) => {
        impl Operator for $type {
            fn name(&self) -> &'static str {
                $name
            }

            fn is_elementwise(&self) -> bool {
                true
            }

            fn is_view(&self, _: &[&Spec]) -> bool {
                true
            }

            fn takes_f16(&self) -> bool {
                true
            }

            fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
                like_first(inputs)
            }

            fn run(&self, call: Call<'_, '_>) -> Result<()> {
                $crate::op::copy_bytes(call)
            }

            fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
                Ok(vec![$gradient])
            }
        }
    };
}

pub(crate) use identity;

identity!(Identity, "_copy", Some(Head(0)));
identity!(BlockGrad, "BlockGrad", None);

attributes! {
    /// `_identity_with_attr_like_rhs`: a copy of the first input, which must have the second's shape.
    IdentityLike {}
}

impl Recipe for IdentityLike {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        same_shape(g.inputs()).map(|()| Input(0))
    }
}

by_recipe!(IdentityLike, "_identity_with_attr_like_rhs", ["lhs", "rhs"], {
    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![data.clone()])
    }
});
