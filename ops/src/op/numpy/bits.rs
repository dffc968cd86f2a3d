//! Functions of two whole numbers that no arithmetic gives: those of their bits, and the least common multiple.

use super::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Whole {
    And,
    Or,
    Xor,
    Lcm,
}

fn lcm(a: i64, b: i64) -> i64 {
    let (a, b) = (a.unsigned_abs(), b.unsigned_abs());
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    a.checked_div(divisor).unwrap_or(0).wrapping_mul(b).cast_signed()
}

impl Attributes for Whole {}

/// It takes two arrays of int64 in one shape.
impl Operator for Whole {
    fn name(&self) -> &'static str {
        "_mxrs_whole_numbers"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["lhs", "rhs"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_shape(inputs)?;
        ensure!(same_dtype(inputs)? == DType::I64, "it takes int64");
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let pairs = call.input::<i64>(0).iter().zip(call.input::<i64>(1));
        for (y, (&a, &b)) in call.output::<i64>().iter_mut().zip(pairs) {
            *y = match self {
                Self::And => a & b,
                Self::Or => a | b,
                Self::Xor => a ^ b,
                Self::Lcm => lcm(a, b),
            };
        }
        Ok(())
    }
}

fn apply(g: &mut Rule<'_>, function: Whole, [a, b]: [Slot; 2], dtype: DType) -> Result<Slot> {
    ensure!(!dtype.is_float(), "it takes integers or bools");
    let logic = [
        (Whole::And, Arithmetic::LogicalAnd),
        (Whole::Or, Arithmetic::LogicalOr),
        (Whole::Xor, Arithmetic::LogicalXor),
    ];
    if let Some((_, logic)) = logic.into_iter().find(|pair| pair.0 == function && dtype == DType::Bool) {
        let (a, b) = (g.as_type(a, dtype)?, g.as_type(b, dtype)?);
        return g.apply(op::Binary::broadcast(logic), &[a, b]).and_then(|y| g.as_type(y, dtype));
    }
    let shape = common_shape(&g.shape(a), &g.shape(b))?;
    let wide: Vec<_> = [a, b]
        .iter()
        .map(|&x| g.as_type(x, DType::I64).and_then(|x| g.broadcast_to(x, &shape)))
        .collect::<Result<_>>()?;
    g.apply(function, &wide).and_then(|y| g.as_type(y, dtype))
}

fn with_number(g: &mut Rule<'_>, function: Whole, number: f64) -> Result<Slot> {
    g.filled(&[], number, DType::I64).and_then(|number| apply(g, function, [Input(0), number], g.dtype(Input(0))))
}

pub(super) fn register(registry: &mut Registry) {
    for (of_arrays, of_number, function) in [
        ("_npi_bitwise_and", "_npi_bitwise_and_scalar", Whole::And),
        ("_npi_bitwise_or", "_npi_bitwise_or_scalar", Whole::Or),
        ("_npi_bitwise_xor", "_npi_bitwise_xor_scalar", Whole::Xor),
        ("_npi_lcm", "_npi_lcm_scalar", Whole::Lcm),
    ] {
        registry.compose(&[of_arrays], Form::Takes(2), move |_| {
            steps(move |g| apply(g, function, [Input(0), Input(1)], promoted(g.dtype(Input(0)), g.dtype(Input(1)))))
        });
        registry.compose(&[of_number], Form::Elementwise, move |a| {
            let number = a.or("scalar", 1.0)?;
            a.get::<bool>("is_int")?;
            steps(move |g| with_number(g, function, number))
        });
    }
    registry.compose(&["_npi_bitwise_not"], Form::Elementwise, |_| steps(|g| with_number(g, Whole::Xor, -1.0)));
}
