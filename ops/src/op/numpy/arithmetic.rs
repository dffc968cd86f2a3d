//! Functions of each element.

use super::prelude::*;

/// The functions that keep integers.
const EXACT: &[(&[&str], Unary)] = &[
    (&["_npi_absolute", "_npi_abs"], Unary::Abs),
    (&["_npi_ceil"], Unary::Ceil),
    (&["_npi_fix"], Unary::Fix),
    (&["_npi_floor"], Unary::Floor),
    (&["_npi_negative"], Unary::Negative),
    (&["_npi_rint"], Unary::Rint),
    (&["_npi_sign"], Unary::Sign),
    (&["_npi_square"], Unary::Square),
    (&["_npi_trunc"], Unary::Trunc),
    (&["_npx_relu"], Unary::Relu),
];

/// The functions that make float32 of integers.
const FRACTIONAL: &[(&str, Unary)] = &[
    ("_npi_arccos", Unary::Arccos),
    ("_npi_arccosh", Unary::Arccosh),
    ("_npi_arcsin", Unary::Arcsin),
    ("_npi_arcsinh", Unary::Arcsinh),
    ("_npi_arctan", Unary::Arctan),
    ("_npi_arctanh", Unary::Arctanh),
    ("_npi_cbrt", Unary::Cbrt),
    ("_npi_cos", Unary::Cos),
    ("_npi_cosh", Unary::Cosh),
    ("_npi_degrees", Unary::Degrees),
    ("_npi_exp", Unary::Exp),
    ("_npi_expm1", Unary::Expm1),
    ("_npi_log", Unary::Log),
    ("_npi_log10", Unary::Log10),
    ("_npi_log1p", Unary::Log1p),
    ("_npi_log2", Unary::Log2),
    ("_npi_radians", Unary::Radians),
    ("_npi_reciprocal", Unary::Reciprocal),
    ("_npi_sin", Unary::Sin),
    ("_npi_sinh", Unary::Sinh),
    ("_npi_sqrt", Unary::Sqrt),
    ("_npi_tan", Unary::Tan),
    ("_npi_tanh", Unary::Tanh),
    ("_npx_sigmoid", Unary::Sigmoid),
];

/// What data type a function of two numbers gives.
#[derive(Clone, Copy, PartialEq)]
enum Gives {
    Promoted,
    Fractions,
    Truth,
}

macro_rules! pairs {
    ($($name:literal = $arithmetic:ident, $gives:ident $(, $prefix:literal $scalar:ident)*;)*) => {
        /// Each function of two arrays, with its forms for an array and a number.
        const PAIRS: &[(&str, Arithmetic, Gives, &[(&str, ScalarKind)])] = &[$((
            concat!("_npi_", $name),
            Arithmetic::$arithmetic,
            Gives::$gives,
            &[$((concat!("_npi_", $prefix, $name, "_scalar"), ScalarKind::$scalar)),*],
        )),*];
    };
}

pairs! {
    "add" = Add, Promoted, "" Plus;
    "subtract" = Sub, Promoted, "" Minus, "r" RMinus;
    "multiply" = Mul, Promoted, "" Mul;
    "true_divide" = Div, Fractions, "" Div, "r" RDiv;
    "mod" = Mod, Promoted, "" Mod, "r" RMod;
    "power" = Power, Promoted, "" Power, "r" RPower;
    "maximum" = Maximum, Promoted, "" Maximum;
    "minimum" = Minimum, Promoted, "" Minimum;
    "hypot" = Hypot, Fractions, "" Hypot;
    "equal" = Equal, Truth, "" Equal;
    "not_equal" = NotEqual, Truth, "" NotEqual;
    "greater" = Greater, Truth, "" Greater;
    "greater_equal" = GreaterEqual, Truth, "" GreaterEqual;
    "less" = Lesser, Truth, "" Lesser;
    "less_equal" = LesserEqual, Truth, "" LesserEqual;
    "logical_and" = LogicalAnd, Truth, "" LogicalAnd;
    "logical_or" = LogicalOr, Truth, "" LogicalOr;
    "logical_xor" = LogicalXor, Truth, "" LogicalXor;
}

fn of_arrays(g: &mut Rule<'_>, kind: Arithmetic, gives: Gives) -> Result<Slot> {
    let dtype = promoted(g.dtype(Input(0)), g.dtype(Input(1)));
    let dtype = if gives == Gives::Fractions { fractional(dtype) } else { dtype };
    let kind = match (dtype, kind) {
        (DType::Bool, Arithmetic::Add | Arithmetic::Maximum) => Arithmetic::LogicalOr,
        (DType::Bool, Arithmetic::Mul | Arithmetic::Minimum) => Arithmetic::LogicalAnd,
        _ => kind,
    };
    let (a, b) = (g.as_type(Input(0), dtype)?, g.as_type(Input(1), dtype)?);
    let op = if g.shape(a) == g.shape(b) { op::Binary::elemwise(kind) } else { op::Binary::broadcast(kind) };
    let y = g.apply(op, &[a, b])?;
    g.as_type(y, if gives == Gives::Truth { DType::Bool } else { dtype })
}

fn of_array(g: &mut Rule<'_>, op: op::Scalar, is_int: bool, gives: Gives) -> Result<Slot> {
    let dtype = match g.dtype(Input(0)) {
        dtype if dtype.is_float() || gives == Gives::Fractions => fractional(dtype),
        _ if !is_int => DType::F64,
        // The number need not fit the array's own data type.
        dtype if dtype == DType::Bool || gives == Gives::Truth => DType::I64,
        dtype => dtype,
    };
    let y = g.as_type(Input(0), dtype).and_then(|x| g.apply(op, &[x]))?;
    g.as_type(y, if gives == Gives::Truth { DType::Bool } else { dtype })
}

fn register_truths(registry: &mut Registry) {
    let not = |g: &mut Rule<'_>| g.apply(Unary::LogicalNot, &[Input(0)]).and_then(|y| g.as_type(y, DType::Bool));
    registry.compose(&["_npi_logical_not"], Form::Elementwise, move |_| steps(not));
    for (name, infinity) in [("_npi_isposinf", f64::INFINITY), ("_npi_isneginf", f64::NEG_INFINITY)] {
        registry.compose(&[name], Form::Elementwise, move |_| {
            steps(move |g| of_array(g, ScalarKind::Equal.by(infinity), false, Gives::Truth))
        });
    }
    registry.compose(&["_npi_isnan"], Form::Elementwise, |_| {
        steps(|g| {
            let y = g.apply(op::Binary::elemwise(Arithmetic::NotEqual), &[Input(0); 2])?;
            g.as_type(y, DType::Bool)
        })
    });
    for (name, kind) in [("_npi_isinf", ScalarKind::Equal), ("_npi_isfinite", ScalarKind::Lesser)] {
        registry.compose(&[name], Form::Elementwise, move |_| {
            steps(move |g| {
                let x = g.as_type(Input(0), fractional(g.dtype(Input(0))))?;
                let y = g.apply(Unary::Abs, &[x]).and_then(|size| g.apply(kind.by(f64::INFINITY), &[size]))?;
                g.as_type(y, DType::Bool)
            })
        });
    }
}

fn register_choices(registry: &mut Registry) {
    registry.compose(&["_npi_where"], Form::Takes(3), |_| {
        steps_of(NumpyFunction::Where { then: None, otherwise: None }, |g| g.choose(Input(0), Input(1), Input(2)))
    });
    registry.compose(&["_npi_where_rscalar"], Form::Takes(2), |a| {
        let y = a.require("scalar")?;
        steps_of(NumpyFunction::Where { then: None, otherwise: Some(y) }, move |g| g.or_else(Input(0), Input(1), y))
    });
    registry.compose(&["_npi_where_lscalar"], Form::Takes(2), |a| {
        let x = a.require("scalar")?;
        steps_of(NumpyFunction::Where { then: Some(x), otherwise: None }, move |g| {
            g.filled(&[], x, g.dtype(Input(1))).and_then(|x| g.choose(Input(0), x, Input(1)))
        })
    });
    registry.compose(&["_npi_where_scalar2"], Form::Elementwise, |a| {
        let (x, y) = (a.require("x")?, a.require("y")?);
        steps_of(NumpyFunction::Where { then: Some(x), otherwise: Some(y) }, move |g| {
            g.filled(&[], x, DType::F32).and_then(|x| g.or_else(Input(0), x, y))
        })
    });
}

pub(super) fn register(registry: &mut Registry) {
    for &(names, function) in EXACT {
        registry.compose(names, Form::Elementwise, move |_| steps(move |g| g.apply(function, &[Input(0)])));
    }
    for &(name, function) in FRACTIONAL {
        registry.compose(&[name], Form::Elementwise, move |_| {
            steps_of(NumpyFunction::Fractional(function), move |g| {
                g.as_type(Input(0), fractional(g.dtype(Input(0)))).and_then(|x| g.apply(function, &[x]))
            })
        });
    }
    for &(name, kind, gives, with_numbers) in PAIRS {
        registry.compose(&[name], Form::Takes(2), move |_| {
            steps_of(NumpyFunction::Binary(kind), move |g| of_arrays(g, kind, gives))
        });
        for &(name, kind) in with_numbers {
            registry.compose(&[name], Form::Elementwise, move |a| {
                let scalar = a.or("scalar", 1.0)?;
                let is_int = a.or("is_int", f64::fract(scalar) == 0.0)?;
                steps_of(NumpyFunction::Scalar(kind, scalar), move |g| of_array(g, kind.by(scalar), is_int, gives))
            });
        }
    }
    registry.compose(&["_npi_copy", "_np_copy"], Form::Elementwise, |_| {
        steps(|g| g.apply(op::Identity::new(), &[Input(0)]))
    });
    register_truths(registry);
    register_choices(registry);
}
