use super::cast::cast_like;
use super::{Reduce, Unary};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["norm"], Norm::parse);
}

attributes! {
    /// `norm`: the Euclidean length, or the sum of absolute values, over some axes. Its gradient at zero is zero.
    Norm {
        optional {
            /// 2 for the Euclidean length, which is the default, or 1.
            ord: usize = 2,
            /// The axes to reduce. The default is all.
            axis: Vec<isize> = Vec::new(),
            /// The output's data type. The default is the input's.
            out_dtype: Option<DType> = None,
            /// Keeps the reduced axes, with length one.
            keepdims: bool = false,
        }
    }
}

impl Norm {
    fn axes(&self) -> Reduce {
        Reduce::sum().axis(self.axis.clone()).keepdims(self.keepdims)
    }

    fn compute<T: Float, U: Number>(&self, call: &mut Call<'_, '_>) -> Result<()> {
        let (reduction, squares) = (self.axes().reduction(call.shape(0))?, self.ord == 2);
        let size = |x: T| x.as_f64().abs() * if squares { x.as_f64().abs() } else { 1.0 };
        let finish = |sum: f64| U::from_f64(if squares { sum.sqrt() } else { sum });
        reduction.fold((call.input(0), call.output()), 0.0, size, f64::plus, finish);
        Ok(())
    }
}

impl Operator for Norm {
    fn name(&self) -> &'static str {
        "norm"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        ensure!(matches!(self.ord, 1 | 2), "its ord must be 1 or 2, not {}", self.ord);
        ensure!(self.out_dtype.is_none_or(DType::is_float), "its out_dtype must be a floating-point type");
        Ok(())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let dtype = same_float(inputs)?;
        output(self.axes().infer(inputs)?[0].shape(), self.out_dtype.unwrap_or(dtype))
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => with_float!(call.outputs[0].spec().dtype(), U => self.compute::<T, U>(&mut call)))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (x, y) = (&inputs[0], outputs[0].flat());
        let (terms, code) =
            if self.ord == 2 { ("T(x) * x", "y = sqrt(total.value);") } else { ("fabs(x)", "y = total.value;") };
        let totals = Map::new(&x.shape(), DType::F64).read("x", x).fold(
            work,
            &self.axes().reduced(&x.shape())?,
            Total::Sum,
            terms,
        );
        Map::over(&y).totals(&totals).write("y", &y).run(work, code);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let x = Input(0);
        let kept = self.axes().kept_shape(&g.shape(x))?;
        let (factor, direction) = match self.ord {
            1 => (Head(0), g.apply(Unary::Sign, &[x])?),
            _ => (g.one_for_zero(Output(0)).and_then(|length| g.div(Head(0), length))?, x),
        };
        let factor = cast_like(g, factor, x)?;
        Ok(vec![Some(g.reshape(factor, kept).and_then(|factor| g.mul(direction, factor))?)])
    }
}
