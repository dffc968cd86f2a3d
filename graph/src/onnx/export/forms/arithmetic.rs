//! Functions of two arrays, or of an array and a number.

use mxrs_ops::op::Arithmetic;

use super::prelude::*;

type Formula = for<'g> fn(Value<'g>, Value<'g>) -> Value<'g>;

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, _: &op::AddN| Ok(n.inputs[1..].iter().fold(n.data().wide(), |sum, x| sum + x.wide())));
    forms.add(|n, op: &op::Binary| {
        let [a, b] =
            [0, 1].map(|input| if n.data().dtype.is_float() { n.inputs[input] } else { n.inputs[input].wide() });
        Ok(formula(op.kind)?(a, b))
    });
    forms.add(|n, op: &op::Scalar| {
        let (formula, x, number) = (formula(op.kind.arithmetic())?, n.data().wide(), n.scalar(op.scalar));
        Ok(if op.kind.is_reversed() { formula(number, x) } else { formula(x, number) })
    });
}

fn formula(kind: Arithmetic) -> Result<Formula> {
    Ok(match kind {
        Arithmetic::Add => |a, b| a + b,
        Arithmetic::Sub => |a, b| a - b,
        Arithmetic::Mul => |a, b| a * b,
        Arithmetic::Div => |a, b| if a.dtype.is_float() { a / b } else { unless_zero(b, |b| a / b) },
        Arithmetic::Mod => modulo,
        Arithmetic::Power => |a, b| a.binary("Pow", b),
        Arithmetic::Maximum => |a, b| a.binary("Max", b),
        Arithmetic::Minimum => |a, b| a.binary("Min", b),
        // The squares could overflow in a narrower type.
        Arithmetic::Hypot => |a, b| {
            let (a, b) = (a.cast(DType::F64), b.cast(DType::F64));
            (a * a + b * b).map("Sqrt")
        },
        Arithmetic::Equal => |a, b| a.is("Equal", b),
        Arithmetic::NotEqual => |a, b| a.is("Equal", b).map("Not"),
        Arithmetic::Greater => |a, b| a.is("Greater", b),
        Arithmetic::GreaterEqual => |a, b| a.is("GreaterOrEqual", b),
        Arithmetic::Lesser => |a, b| a.is("Less", b),
        Arithmetic::LesserEqual => |a, b| a.is("LessOrEqual", b),
        Arithmetic::LogicalAnd => |a, b| logical("And", a, b),
        Arithmetic::LogicalOr => |a, b| logical("Or", a, b),
        Arithmetic::LogicalXor => |a, b| logical("Xor", a, b),
        _ => bail!(""),
    })
}

fn logical<'g>(op: &'static str, a: Value<'g>, b: Value<'g>) -> Value<'g> {
    a.cast(DType::Bool).binary(op, b.cast(DType::Bool))
}

/// Zero where the divisor is zero, which `divide` never sees.
fn unless_zero<'g>(divisor: Value<'g>, divide: impl Fn(Value<'g>) -> Value<'g>) -> Value<'g> {
    divisor.choose(divide(divisor.choose(divisor, 1.0)), 0.0)
}

/// MXNet's remainder has the divisor's sign. ONNX has that one only for integers.
fn modulo<'g>(a: Value<'g>, b: Value<'g>) -> Value<'g> {
    unless_zero(b, |b| {
        let rest = a.binary("Mod", b).set("fmod", a.dtype.is_float());
        if a.dtype.is_float() { (rest * b.map("Sign")).is("Less", 0.0).choose(rest + b, rest) } else { rest }
    })
}
