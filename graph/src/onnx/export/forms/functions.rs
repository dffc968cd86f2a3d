//! Functions of one array.

use std::f64::consts::{LOG2_E, LOG10_E, PI};

use mxrs_ops::op::Unary;

use super::prelude::*;

const ROUNDINGS: [Unary; 6] = [Unary::Ceil, Unary::Floor, Unary::Fix, Unary::Trunc, Unary::Rint, Unary::Round];

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, op: &op::Clip| Ok(n.data().wide().op("Clip", &[n.scalar(op.a_min), n.scalar(op.a_max)])));
    forms.add(|n, op: &op::SmoothL1| {
        let (x, steepness) = (n.data().wide(), op.scalar.powi(2));
        let size = x.map("Abs");
        Ok(size.is("Greater", 1.0 / steepness).choose(size - 0.5 / steepness, x * x * (0.5 * steepness)))
    });
    forms.add(|n, _: &op::RoundSte| apply(Unary::Round, n.data()));
    forms.add(|n, _: &op::SignSte| apply(Unary::Sign, n.data()));
    forms.add(|n, op: &op::Unary| apply(*op, n.data()));
}

pub(super) fn apply<'g>(function: Unary, x: Value<'g>) -> Result<Value<'g>> {
    match (same_in_onnx(function), formula(function)) {
        _ if !x.dtype.is_float() && ROUNDINGS.contains(&function) => Ok(x),
        (Some(op), _) if x.dtype.is_float() => Ok(x.map(op)),
        (Some("Relu"), _) => Ok(x.wide().binary("Max", 0.0)),
        (Some(op), _) => Ok(x.wide().map(op)),
        (_, Some(formula)) => Ok(formula(x.wide())),
        _ => bail!(""),
    }
}

fn same_in_onnx(function: Unary) -> Option<&'static str> {
    Some(match function {
        Unary::Abs => "Abs",
        Unary::Arccos => "Acos",
        Unary::Arccosh => "Acosh",
        Unary::Arcsin => "Asin",
        Unary::Arcsinh => "Asinh",
        Unary::Arctan => "Atan",
        Unary::Arctanh => "Atanh",
        Unary::Ceil => "Ceil",
        Unary::Cos => "Cos",
        Unary::Cosh => "Cosh",
        Unary::Erf => "Erf",
        Unary::Exp => "Exp",
        Unary::Floor => "Floor",
        Unary::Log => "Log",
        Unary::Negative => "Neg",
        Unary::Reciprocal => "Reciprocal",
        Unary::Relu => "Relu",
        Unary::Sigmoid => "Sigmoid",
        Unary::Sign => "Sign",
        Unary::Sin => "Sin",
        Unary::Sinh => "Sinh",
        Unary::Softsign => "Softsign",
        Unary::Sqrt => "Sqrt",
        Unary::Tan => "Tan",
        Unary::Tanh => "Tanh",
        _ => return None,
    })
}

fn formula(function: Unary) -> Option<for<'g> fn(Value<'g>) -> Value<'g>> {
    Some(match function {
        Unary::Cbrt => |x| odd(x, |size| size.binary("Pow", 1.0 / 3.0)),
        Unary::Degrees => |x| x * (180.0 / PI),
        // Unlike `exp(x) - 1`, this keeps its digits near zero.
        Unary::Expm1 => |x| (x * 0.5).map("Tanh") * (x.map("Exp") + 1.0),
        Unary::Fix | Unary::Trunc => |x| odd(x, |size| size.map("Floor")),
        Unary::Gamma => |x| {
            let x = x.cast(DType::F64);
            x.is("Greater", 0.0).choose(x.number(1.0), sine_of_half_turns(x).map("Sign")) * log_gamma(x).map("Exp")
        },
        Unary::Gammaln => |x| log_gamma(x.cast(DType::F64)),
        Unary::Log10 => |x| x.map("Log") * LOG10_E,
        Unary::Log1p => {
            |x| x.map("Abs").is("Less", 0.5).choose((x / (x + 2.0)).map("Atanh") * 2.0, (x + 1.0).map("Log"))
        }
        Unary::Log2 => |x| x.map("Log") * LOG2_E,
        Unary::LogicalNot => |x| x.is("Equal", 0.0),
        Unary::Radians => |x| x * (PI / 180.0),
        Unary::Rcbrt => |x| odd(x, |size| size.binary("Pow", 1.0 / 3.0)).map("Reciprocal"),
        // ONNX's Round takes halves to the even number, which neither of these does.
        Unary::Rint => |x| round_up_when(x, "Greater"),
        Unary::Round => |x| odd(x, |size| round_up_when(size, "GreaterOrEqual")),
        Unary::Rsqrt => |x| x.map("Sqrt").map("Reciprocal"),
        Unary::Square => |x| x * x,
        _ => return None,
    })
}

/// Extends a function of positive numbers, so that `f(-x)` is `-f(x)`.
fn odd<'g>(x: Value<'g>, function: impl Fn(Value<'g>) -> Value<'g>) -> Value<'g> {
    x.map("Sign") * function(x.map("Abs"))
}

/// Rounds up where the fraction compares so with a half.
fn round_up_when<'g>(x: Value<'g>, comparison: &'static str) -> Value<'g> {
    let floor = x.map("Floor");
    floor + (x - floor).is(comparison, 0.5).cast(x.dtype)
}

/// `sin(πx)`, which is exactly zero at whole numbers.
fn sine_of_half_turns(x: Value<'_>) -> Value<'_> {
    let whole = x.map("Floor");
    let is_odd = whole - (whole * 0.5).map("Floor") * 2.0;
    ((x - whole) * PI).map("Sin") * (is_odd * -2.0 + 1.0)
}

/// Stirling's series, far enough up for ten digits, with the reflection formula for what is not positive.
fn log_gamma(x: Value<'_>) -> Value<'_> {
    const SHIFT: u8 = 8;
    let is_positive = x.is("Greater", 0.0);
    let z = is_positive.choose(x, x.map("Neg") + 1.0);
    let (far, skipped) = (z + f64::from(SHIFT), (1..SHIFT).fold(z, |product, step| product * (z + f64::from(step))));
    let terms = [1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0];
    let series = terms.into_iter().fold(z.number(-1.0 / 1680.0), |sum, term| sum / (far * far) + term) / far;
    let direct = (far - 0.5) * far.map("Log") - far + (2.0 * PI).ln() / 2.0 + series - skipped.map("Log");
    is_positive.choose(direct, (sine_of_half_turns(x).map("Abs").map("Log") + direct).map("Neg") + PI.ln())
}
