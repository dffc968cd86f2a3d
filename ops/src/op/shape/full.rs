use mxrs_cpu::elementwise::for_chunks;

use crate::attributes::Unread;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_full"], Full::parse);
    registry.add(&["_ones"], |unread| Full::parse_constant(unread, 1.0));
    registry.add(&["ones_like"], |_| Ok(Like::Ones));
    registry.add(&["_zeros"], |unread| Full::parse_constant(unread, 0.0));
    registry.add(&["zeros_like"], |_| Ok(Like::Zeros));
    registry.add(&["_zeros_without_dtype"], Full::parse_untyped_zeros);
    registry.order("_full", "shape ctx dtype value");
    registry.order("_zeros_without_dtype", "shape ctx dtype");
}

attributes! {
    /// `_full`, `_zeros` and `_ones`: an array with one value throughout.
    Full {
        required { shape: Vec<usize>, value: f64 }
        optional {
            /// The default is float32.
            dtype: DType = DType::F32,
        }
        ignored { "ctx" }
    }
}

impl Full {
    pub(crate) fn parse_constant(unread: &mut Unread<'_>, value: f64) -> Result<Self> {
        let full = Self::new(unread.require::<Vec<usize>>("shape")?, value);
        unread.ignore(&["ctx"]);
        Ok(Self { dtype: unread.or("dtype", full.dtype)?, ..full })
    }

    /// Its `dtype` is a number, as in parameter files, or -1 for the default.
    pub(super) fn parse_untyped_zeros(unread: &mut Unread<'_>) -> Result<Self> {
        let code = unread.take::<isize>("dtype")?.filter(|&code| code != -1).unwrap_or(0);
        let Some(dtype) = i32::try_from(code).ok().and_then(DType::from_code) else {
            bail!("its dtype {code} is no data type that mxrs has")
        };
        Ok(Self::parse_constant(unread, 0.0)?.dtype(dtype))
    }
}

impl Operator for Full {
    fn name(&self) -> &'static str {
        "_full"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&[])
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output(&self.shape[..], self.dtype)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        fill(self.value, &mut call);
        Ok(())
    }

    fn expression(&self, _: &[&Spec]) -> Option<Expression> {
        Some(constant(self.value, self.dtype))
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::Constant(self.value))
    }
}

fn stored(value: f64, dtype: DType) -> f64 {
    if dtype == DType::Bool { f64::from(value != 0.0) } else { value }
}

fn constant(value: f64, dtype: DType) -> Expression {
    Expression::new(&[], if dtype == DType::F16 { "rounded_to_half(p)" } else { "p" })
        .numbers([stored(value, dtype)])
        .giving(dtype)
}

pub(super) fn fill(value: f64, call: &mut Call<'_, '_>) {
    let dtype = call.outputs[0].spec().dtype();
    let value = stored(value, dtype);
    with_stored!(dtype, T => for_chunks(call.output(), |_, chunk| chunk.fill(T::from_f64(value))));
}

/// An array with the shape and data type of the input, and one value throughout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Like {
    /// `zeros_like`
    Zeros,
    /// `ones_like`
    Ones,
}

impl Attributes for Like {}

impl Operator for Like {
    fn name(&self) -> &'static str {
        if *self == Self::Ones { "ones_like" } else { "zeros_like" }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_role(0, Role::Shape)
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::ELEMENTWISE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        fill(f64::from(*self == Self::Ones), &mut call);
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        Some(constant(f64::from(*self == Self::Ones), inputs[0].dtype()))
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::Constant(f64::from(*self == Self::Ones)))
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
