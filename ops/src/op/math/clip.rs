use mxrs_cpu::elementwise::{map, zip};

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["clip"], Clip::parse);
}

attributes! {
    /// `clip`: keeps each element between two bounds. A NaN stays.
    Clip { required { a_min: f64, a_max: f64 } }
}

impl Operator for Clip {
    fn name(&self) -> &'static str {
        "clip"
    }

    fn properties(&self) -> Properties {
        Properties::ELEMENTWISE
    }

    fn check(&self) -> Result<()> {
        ensure!(self.a_min <= self.a_max, "its a_min {} must not be above its a_max {}", self.a_min, self.a_max);
        Ok(())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_number(inputs)?;
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_number!(call.dtype(), T => {
            let (low, high) = (T::from_f64(self.a_min), T::from_f64(self.a_max));
            map(call.input(0), call.output(), move |x: T| x.at_least(low).at_most(high));
        });
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        Some(Expression::new(inputs, "within(a, p, q)").numbers([self.a_min, self.a_max]))
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(Gate::Within(self.a_min, self.a_max), &[Head(0), Input(0)])?)])
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::Pointwise(PostOp::Clip(self.a_min, self.a_max)))
    }
}

/// Passes the first input where the second meets a condition, and gives zero elsewhere.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Gate {
    Positive,
    /// The bounds are included.
    Within(f64, f64),
}

impl Attributes for Gate {}

impl Operator for Gate {
    fn name(&self) -> &'static str {
        "_mxrs_gate"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["head", "data"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_number!(call.dtype(), T => {
            let (head, x, zero) = (call.input::<T>(0), call.input(1), T::default());
            match *self {
                Self::Positive => zip(head, x, call.output(), move |head, x| if x > zero { head } else { zero }),
                Self::Within(low, high) => {
                    let (low, high) = (T::from_f64(low), T::from_f64(high));
                    zip(head, x, call.output(), move |head, x| if (x >= low) & (x <= high) { head } else { zero });
                }
            }
        });
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        Some(match *self {
            Self::Positive => Expression::new(inputs, "b > 0 ? a : T(0)"),
            Self::Within(low, high) => Expression::new(inputs, "b >= p && b <= q ? a : T(0)").numbers([low, high]),
        })
    }

    /// Linear in its first input, and flat in its second.
    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(*self, &[Head(0), Input(1)])?)])
    }
}
