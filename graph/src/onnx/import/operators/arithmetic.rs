//! Functions of each element, and of each pair.

use super::prelude::*;
use super::{dense, integer_layers};

const FUNCTIONS: [(&str, Unary); 27] = [
    ("Abs", Unary::Abs),
    ("Acos", Unary::Arccos),
    ("Acosh", Unary::Arccosh),
    ("Asin", Unary::Arcsin),
    ("Asinh", Unary::Arcsinh),
    ("Atan", Unary::Arctan),
    ("Atanh", Unary::Arctanh),
    ("Ceil", Unary::Ceil),
    ("Cos", Unary::Cos),
    ("Cosh", Unary::Cosh),
    ("Erf", Unary::Erf),
    ("Exp", Unary::Exp),
    ("Expm1", Unary::Expm1),
    ("Floor", Unary::Floor),
    ("Log", Unary::Log),
    ("Log1p", Unary::Log1p),
    ("Neg", Unary::Negative),
    ("Not", Unary::LogicalNot),
    ("Reciprocal", Unary::Reciprocal),
    ("Sigmoid", Unary::Sigmoid),
    ("Sign", Unary::Sign),
    ("Sin", Unary::Sin),
    ("Sinh", Unary::Sinh),
    ("Softsign", Unary::Softsign),
    ("Sqrt", Unary::Sqrt),
    ("Tan", Unary::Tan),
    ("Tanh", Unary::Tanh),
];

const COMPARISONS: [(&str, Arithmetic); 8] = [
    ("And", Arithmetic::LogicalAnd),
    ("Equal", Arithmetic::Equal),
    ("Greater", Arithmetic::Greater),
    ("GreaterOrEqual", Arithmetic::GreaterEqual),
    ("Less", Arithmetic::Lesser),
    ("LessOrEqual", Arithmetic::LesserEqual),
    ("Or", Arithmetic::LogicalOr),
    ("Xor", Arithmetic::LogicalXor),
];

pub(super) fn add(t: &mut Table) {
    FUNCTIONS.into_iter().for_each(|(name, function)| t.one(name, "", move |n| n.input(0)?.map(function)));
    COMPARISONS.into_iter().for_each(|(name, kind)| t.one(name, "", move |n| n.input(0)?.is(kind, n.input(1)?)));
    for (name, numpy) in [("Round", "_npi_around"), ("IsNaN", "_npi_isnan"), ("BitwiseNot", "_npi_bitwise_not")] {
        t.one(name, "", move |n| n.input(0)?.numpy(numpy, &[], &[]));
    }
    for (name, numpy) in [("And", "_npi_bitwise_and"), ("Or", "_npi_bitwise_or"), ("Xor", "_npi_bitwise_xor")] {
        t.one(format!("Bitwise{name}"), "", move |n| n.input(0)?.numpy(numpy, &[], &[n.input(1)?]));
    }
    for (name, kind) in [("Max", Arithmetic::Maximum), ("Min", Arithmetic::Minimum), ("Sum", Arithmetic::Add)] {
        t.one(name, "", move |n| n.all()?[1..].iter().try_fold(n.input(0)?, |all, &next| all.binary(kind, next)));
    }
    t.formula("Mean", "", |n, first| {
        n.all()?[1..].iter().try_fold(first, |sum, next| sum.add(next.widened()?))?.div(n.inputs.len() as f64)
    });
    t.one("Add", "", |n| {
        let [a, b] = n.first()?;
        dense::with_bias(a, b).or_else(|| dense::with_bias(b, a)).unwrap_or_else(|| a.add(b))
    });
    t.one("Mul", "", |n| {
        let [a, b] = n.first()?;
        integer_layers::scaled_sums(a, b).or_else(|| integer_layers::scaled_sums(b, a)).unwrap_or_else(|| a.mul(b))
    });
    t.one("Sub", "", |n| n.input(0)?.sub(n.input(1)?));
    t.one("Div", "", |n| n.input(0)?.div(n.input(1)?));
    t.one("Pow", "", power);
    t.one("Mod", "fmod", modulo);
    t.one("BitShift", "direction", shift);
    t.one("IsInf", "detect_negative detect_positive", |n| {
        match (n.input(0)?, n.flag("detect_negative", true)?, n.flag("detect_positive", true)?) {
            (x, true, true) => x.numpy("_npi_isinf", &[], &[]),
            (x, true, false) => x.numpy("_npi_isneginf", &[], &[]),
            (x, false, true) => x.numpy("_npi_isposinf", &[], &[]),
            (x, false, false) => n.graph.full(&x.shape(), 0.0, DType::Bool),
        }
    });
    t.one("Where", "", |n| n.input(0)?.choose(n.input(1)?, n.input(2)?));
    // The other attributes are for floats of eight bits.
    t.one("Cast", "to saturate round_mode", |n| cast(n.input(0)?, required("to", n.dtype("to")?)?));
    t.one("CastLike", "saturate round_mode", |n| cast(n.input(0)?, n.input(1)?.dtype()));
}

fn cast(x: Value<'_>, dtype: DType) -> Result<Value<'_>> {
    Ok(x.cast(dtype)?.hinting(x.hint().filter(|hint| dtype == DType::F32 && matches!(hint, Hint::Sums { .. }))))
}

fn power<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let [base, exponent] = n.first()?;
    let common = match (base.dtype(), exponent.dtype()) {
        (own, other) if own == other => own,
        (own, other) if other == DType::F64 || other.is_float() && !own.is_float() => DType::F64,
        (own, _) if own.is_float() => own.widened(),
        _ => DType::I64,
    };
    base.cast(common)?.binary(Arithmetic::Power, exponent.cast(common)?)?.cast(base.dtype())
}

fn modulo<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let [a, b] = n.first()?;
    let rest = match (n.flag("fmod", false)?, a.dtype().is_float()) {
        (false, _) => a.binary(Arithmetic::Mod, b)?,
        (true, true) => a.numpy("_npi_fmod", &[], &[b])?,
        (true, false) => a.sub(a.div(b)?.mul(b)?)?,
    };
    // mxrs's own remainder by zero is zero.
    if a.dtype().is_float() { b.choose(rest, f64::NAN) } else { Ok(rest) }
}

fn shift<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let ([x, count], direction) = (n.first()?, required("direction", n.text("direction")?)?);
    ensure!(!x.dtype().is_float() && ["LEFT", "RIGHT"].contains(&direction), "it shifts integers LEFT or RIGHT");
    let (wide, count, bits) = (x.cast(DType::I64)?, count.cast(DType::I64)?, 8.0 * x.dtype().size() as f64);
    // A shift to the right by 63 leaves only the sign too, and its factor would be negative.
    let most = if direction == "LEFT" { bits - 1.0 } else { f64::min(bits - 1.0, 62.0) };
    let within = count.clip(0.0, most)?;
    let factor = n.graph.scalar(2.0, DType::I64)?.binary(Arithmetic::Power, within)?;
    let (shifted, fill) = match direction {
        "LEFT" => (wide.mul(factor)?, n.graph.scalar(0.0, DType::I64)?),
        _ => (wide.numpy("_npi_floor_divide", &[], &[factor])?, wide.clip(-1.0, 0.0)?),
    };
    within.is(Arithmetic::Equal, count)?.choose(shifted, fill)?.cast(x.dtype())
}
