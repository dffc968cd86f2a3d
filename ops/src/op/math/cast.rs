//! Conversions between data types.

use mxrs_base::number::{typed, typed_mut};
use mxrs_cpu::elementwise::{copy, map};
use mxrs_storage::{View, ViewMut, bf16};

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["amp_cast"], AmpCast::parse);
    registry.add(&["amp_multicast"], AmpMulticast::parse);
    registry.add(&["Cast", "cast"], Cast::parse);
}

attributes! {
    /// `Cast`: converts to another data type. A float is cut towards zero to become an integer.
    Cast { required { dtype: DType } }
}

pub(super) fn convert(input: View<'_>, output: &mut ViewMut<'_>) {
    let (dtype, x) = (output.spec().dtype(), input.bytes());
    let y = output.bytes();
    with_stored!(input.dtype(), From => match dtype {
        _ if dtype == input.dtype() => copy(x, y),
        DType::Bool => map(typed(x), y, |x: From| u8::from(x.is_true())),
        DType::BF16 if input.dtype() == DType::F32 => map(typed(x), typed_mut(y), bf16::from_f32),
        DType::F32 if input.dtype() == DType::BF16 => map(typed(x), typed_mut(y), bf16::to_f32),
        DType::F32 | DType::F64 | DType::F16 | DType::BF16 | DType::U8 | DType::I32 | DType::I8 | DType::I64 => {
            with_stored!(dtype, To => map(typed(x), typed_mut(y), From::convert::<To>))
        }
    });
}

/// `x` in the data type of `like`.
pub(super) fn cast_like(g: &mut Rule<'_>, x: Slot, like: Slot) -> Result<Slot> {
    let dtype = g.spec(like).dtype();
    if g.spec(x).dtype() == dtype { Ok(x) } else { g.apply(Cast::new(dtype), &[x]) }
}

impl Operator for Cast {
    fn name(&self) -> &'static str {
        "Cast"
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::ELEMENTWISE }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(if inputs[0].dtype() == self.dtype { Definition::View } else { Definition::Primitive })
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(inputs[0].shape(), self.dtype)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        convert(call.inputs[0], &mut call.outputs[0]);
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        let text = match self.dtype {
            DType::Bool => "T(a != 0)",
            DType::F16 => "rounded_to_half(T(a))",
            DType::BF16 => return None,
            DType::F32 | DType::F64 | DType::U8 | DType::I32 | DType::I8 | DType::I64 => "convert<T>(a)",
        };
        Some(Expression::new(inputs, text).giving(self.dtype))
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(cast_like(g, Head(0), Input(0))?)])
    }
}

/// Whether mixed precision converts this data type.
fn is_mixed(dtype: DType) -> bool {
    dtype.widened() == DType::F32
}

attributes! {
    /// `amp_cast`: a [`Cast`] of float32 and the floats of 16 bits, which leaves other data types as they are.
    AmpCast { required { dtype: DType } }
}

impl AmpCast {
    fn resolved(&self, data: &Spec) -> Result<Cast> {
        Ok(Cast::new(if is_mixed(data.dtype()) { self.dtype } else { data.dtype() }))
    }
}

impl Operator for AmpCast {
    fn name(&self) -> &'static str {
        "amp_cast"
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::ELEMENTWISE }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved(inputs[0])?.into())
    }
}

attributes! {
    /// `amp_multicast`: each of `num_outputs` inputs, with float32 and the narrower floats converted to the widest.
    AmpMulticast {
        required { num_outputs: usize }
        optional {
            /// Converts to the narrower instead.
            cast_narrow: bool = false,
        }
    }
}

impl Operator for AmpMulticast {
    fn name(&self) -> &'static str {
        "amp_multicast"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_input_count(self.num_outputs).with_output_count(self.num_outputs)
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, items: Items::Apart, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        some_outputs(self.num_outputs)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let is_wanted = |&dtype: &DType| is_mixed(dtype) && dtype.is_half() == self.cast_narrow;
        let wanted = inputs.iter().map(|input| input.dtype()).find(is_wanted);
        let dtype = |input: &Spec| wanted.filter(|_| is_mixed(input.dtype())).unwrap_or(input.dtype());
        inputs.iter().map(|input| Ok(Spec::new(input.shape(), dtype(input))?)).collect()
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        call.inputs.iter().zip(call.outputs).for_each(|(&input, output)| convert(input, output));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        inputs.iter().zip(outputs).for_each(|(input, output)| work.copy(input, output));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        (0..self.num_outputs).map(|index| cast_like(g, Head(index), Input(index)).map(Some)).collect()
    }
}
