//! Functions of each element that take several steps.

use std::f64::consts::{FRAC_PI_2, PI};

use super::prelude::*;

/// A function of two arrays of one data type, which broadcast.
type Formula = fn(&mut Rule<'_>, Slot, Slot) -> Result<Slot>;

macro_rules! formulas {
    ($($name:literal = $formula:expr, $gives:expr $(, $prefix:literal)*;)*) => {
        /// Each function with its result's data type, and its forms for a number on the right and then on the left.
        const FORMULAS: &[(&str, Formula, fn(DType) -> DType, &[&str])] =
            &[$((concat!("_npi_", $name), $formula, $gives, &[$(concat!("_npi_", $prefix, $name, "_scalar")),*])),*];
    };
}

formulas! {
    "arctan2" = arctan2, fractional, "", "r";
    "copysign" = copysign, std::convert::identity, "", "r";
    "floor_divide" = floor_divide, std::convert::identity, "", "r";
    "fmax" = |g, a, b| unless_nan(g, Arithmetic::GreaterEqual, a, b), std::convert::identity, "";
    "fmin" = |g, a, b| unless_nan(g, Arithmetic::LesserEqual, a, b), std::convert::identity, "";
    "fmod" = fmod, std::convert::identity, "", "r";
    "ldexp" = |g, a, b| g.apply(ScalarKind::RPower.by(2.0), &[b]).and_then(|it| g.mul(a, it)), fractional, "", "r";
    "logaddexp" = logaddexp, fractional, "";
}

fn both(g: &mut Rule<'_>, kind: Arithmetic, a: Slot, b: Slot) -> Result<Slot> {
    g.apply(op::Binary::broadcast(kind), &[a, b])
}

/// The data type for the steps, between which float16 would overflow and round.
fn working(dtype: DType) -> DType {
    dtype.widened()
}

fn largest(float: DType) -> f64 {
    match float {
        DType::F16 => 65504.0,
        DType::BF16 => mxrs_storage::bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        DType::F64 | DType::U8 | DType::I32 | DType::I8 | DType::I64 | DType::Bool => f64::MAX,
    }
}

/// With the largest numbers for the infinities, whose differences and ratios would be NaN.
fn finite(g: &mut Rule<'_>, x: Slot) -> Result<Slot> {
    let limit = largest(g.dtype(x));
    g.apply(ScalarKind::Minimum.by(limit), &[x]).and_then(|x| g.apply(ScalarKind::Maximum.by(-limit), &[x]))
}

/// Whether a float is below zero or is -0, whose reciprocal is.
fn has_minus(g: &mut Rule<'_>, x: Slot) -> Result<Slot> {
    let sum = g.apply(Unary::Reciprocal, &[x]).and_then(|reciprocal| both(g, Arithmetic::Add, x, reciprocal))?;
    g.apply(ScalarKind::Lesser.by(0.0), &[sum])
}

fn negated_where(g: &mut Rule<'_>, condition: Slot, x: Slot) -> Result<Slot> {
    g.apply(Unary::Negative, &[x]).and_then(|negated| g.choose(condition, negated, x))
}

fn signs_differ(g: &mut Rule<'_>, a: Slot, b: Slot) -> Result<Slot> {
    let negative = ScalarKind::Lesser.by(0.0);
    let (a, b) = (g.apply(negative, &[a])?, g.apply(negative, &[b])?);
    both(g, Arithmetic::NotEqual, a, b)
}

/// As in MXNet, -0 counts as positive.
fn copysign(g: &mut Rule<'_>, a: Slot, b: Slot) -> Result<Slot> {
    signs_differ(g, a, b).and_then(|differ| negated_where(g, differ, a))
}

fn fmod(g: &mut Rule<'_>, a: Slot, b: Slot) -> Result<Slot> {
    copysign(g, b, a).and_then(|b| both(g, Arithmetic::Mod, a, b))
}

/// Of floats it is the floor of the rounded quotient, as in MXNet: `1 // 0.1` is 10.
fn floor_divide(g: &mut Rule<'_>, a: Slot, b: Slot) -> Result<Slot> {
    let quotient = g.div(a, b)?;
    if g.dtype(a).is_float() {
        return g.apply(Unary::Floor, &[quotient]);
    }
    let (rest, negative) = (both(g, Arithmetic::Mod, a, b)?, signs_differ(g, a, b)?);
    both(g, Arithmetic::LogicalAnd, rest, negative).and_then(|rounded_up| g.sub(quotient, rounded_up))
}

/// `a` where it wins the comparison or `b` is NaN, and `b` elsewhere.
fn unless_nan(g: &mut Rule<'_>, comparison: Arithmetic, a: Slot, b: Slot) -> Result<Slot> {
    let (wins, is_nan) = (both(g, comparison, a, b)?, both(g, Arithmetic::NotEqual, b, b)?);
    both(g, Arithmetic::LogicalOr, wins, is_nan).and_then(|first| g.choose(first, a, b))
}

fn logaddexp(g: &mut Rule<'_>, a: Slot, b: Slot) -> Result<Slot> {
    // A maximum and a minimum would both give a tie's gradient to `a`.
    let first = both(g, Arithmetic::GreaterEqual, a, b)?;
    let (high, low) = (g.choose(first, a, b)?, g.choose(first, b, a)?);
    let distance = finite(g, high).and_then(|high| g.sub(low, high))?;
    let distance = g.apply(ScalarKind::Minimum.by(0.0), &[distance])?;
    let excess = g.apply(Unary::Exp, &[distance]).and_then(|ratio| g.apply(Unary::Log1p, &[ratio]))?;
    both(g, Arithmetic::Add, high, excess)
}

/// Measures from the nearest axis, so that the gradient holds on the axes too.
fn arctan2(g: &mut Rule<'_>, y: Slot, x: Slot) -> Result<Slot> {
    let (y, x) = (finite(g, y)?, finite(g, x)?);
    let (height, width) = (g.apply(Unary::Abs, &[y])?, g.apply(Unary::Abs, &[x])?);
    let steep = both(g, Arithmetic::Greater, height, width)?;
    let across = g.apply(Unary::Negative, &[x]).and_then(|negated| g.choose(steep, negated, y))?;
    let along = g.choose(steep, y, x).and_then(|along| g.or_else(along, along, 1.0))?;
    let turn = g.div(across, along).and_then(|ratio| g.apply(Unary::Arctan, &[ratio]))?;

    let level = has_minus(g, x).and_then(|left| g.scale(left, PI))?;
    let axis = g.filled(&[], FRAC_PI_2, g.dtype(x)).and_then(|upright| g.choose(steep, upright, level))?;
    let axis = has_minus(g, y).and_then(|below| negated_where(g, below, axis))?;
    both(g, Arithmetic::Add, axis, turn)
}

fn halves_to_even(g: &mut Rule<'_>, x: Slot) -> Result<Slot> {
    let nearest = g.apply(Unary::Round, &[x])?;
    let even = g.scale(x, 0.5).and_then(|half| g.apply(Unary::Round, &[half])).and_then(|it| g.scale(it, 2.0))?;
    let distance = g.sub(x, nearest).and_then(|it| g.apply(Unary::Abs, &[it]))?;
    g.apply(ScalarKind::Equal.by(0.5), &[distance]).and_then(|tie| g.choose(tie, even, nearest))
}

fn around(g: &mut Rule<'_>, decimals: isize) -> Result<Slot> {
    let dtype = g.dtype(Input(0));
    if !dtype.is_float() && decimals >= 0 {
        return Ok(Input(0));
    }
    let x = g.as_type(Input(0), if dtype.is_float() { working(dtype) } else { DType::F64 })?;
    let y = if decimals == 0 {
        halves_to_even(g, x)?
    } else {
        // A whole power of ten is exact, and its reciprocal is not.
        let power = 10f64.powf(decimals.unsigned_abs() as f64);
        let (up, down) = (ScalarKind::Mul.by(power), ScalarKind::Div.by(power));
        let (there, back) = if decimals > 0 { (up, down) } else { (down, up) };
        g.apply(there, &[x]).and_then(|x| halves_to_even(g, x)).and_then(|y| g.apply(back, &[y]))?
    };
    g.as_type(y, dtype)
}

fn nan_to_num(g: &mut Rule<'_>, nan: f64, posinf: Option<f64>, neginf: Option<f64>) -> Result<Slot> {
    let (x, limit) = (Input(0), largest(g.dtype(Input(0))));
    if !g.dtype(x).is_float() {
        return Ok(x);
    }
    let mut y = both(g, Arithmetic::Equal, x, x).and_then(|is_number| g.or_else(is_number, x, nan))?;
    for (infinity, value) in [(f64::INFINITY, posinf.unwrap_or(limit)), (f64::NEG_INFINITY, neginf.unwrap_or(-limit))] {
        y = g.apply(ScalarKind::NotEqual.by(infinity), &[x]).and_then(|kept| g.or_else(kept, y, value))?;
    }
    Ok(y)
}

fn evaluate(g: &mut Rule<'_>, formula: Formula, [a, b]: [Slot; 2], dtype: DType) -> Result<Slot> {
    let (a, b) = (g.as_type(a, working(dtype))?, g.as_type(b, working(dtype))?);
    formula(g, a, b).and_then(|y| g.as_type(y, dtype))
}

pub(super) fn register(registry: &mut Registry) {
    for &(name, formula, gives, with_numbers) in FORMULAS {
        registry.compose(&[name], Form::Takes(2), move |_| {
            steps(move |g| {
                let dtype = gives(promoted(g.dtype(Input(0)), g.dtype(Input(1))));
                evaluate(g, formula, [Input(0), Input(1)], dtype)
            })
        });
        for (&name, reversed) in with_numbers.iter().zip([false, true]) {
            registry.compose(&[name], Form::Elementwise, move |a| {
                let scalar = a.or("scalar", 1.0)?;
                let is_int = a.or("is_int", f64::fract(scalar) == 0.0)?;
                steps(move |g| {
                    let dtype = match gives(g.dtype(Input(0))) {
                        dtype if !dtype.is_float() && !is_int => DType::F64,
                        DType::Bool => DType::I64,
                        dtype => dtype,
                    };
                    let number = g.filled(&[], scalar, dtype)?;
                    evaluate(g, formula, if reversed { [number, Input(0)] } else { [Input(0), number] }, dtype)
                })
            });
        }
    }
    registry.compose(&["_npi_around"], Form::Elementwise, |a| {
        let decimals = a.get("decimals")?.or(a.get("decimal")?).unwrap_or(0);
        steps(move |g| around(g, decimals))
    });
    registry.compose(&["_npi_nan_to_num"], Form::Elementwise, |a| {
        a.get::<bool>("copy")?;
        let (nan, posinf, neginf) = (a.or("nan", 0.0)?, a.get("posinf")?, a.get("neginf")?);
        steps(move |g| nan_to_num(g, nan, posinf, neginf))
    });
}
