//! Percentiles, differences, polynomials and closeness.

use super::prelude::*;
use crate::attributes::Reader;

choice! {
    /// What a percentile is that lies between two elements.
    Between { Linear = "linear", Lower = "lower", Higher = "higher", Midpoint = "midpoint", Nearest = "nearest" }
}

/// The result has the shape of `percents`, and then the axes that are left.
fn percentile(
    g: &mut Rule<'_>,
    percents: Slot,
    axes: Option<&[isize]>,
    between: Between,
    keepdims: bool,
) -> Result<Slot> {
    let (shape, dtype) = (g.shape(Input(0)), fractional(g.dtype(Input(0))));
    let reduced = axes.map_or(Ok(vec![true; shape.len()]), |axes| named_axes(axes, &shape))?;
    let (inside, outside): (Vec<_>, Vec<_>) = (0..shape.len()).partition(|&axis| reduced[axis]);
    let [len, rest] = [&inside, &outside].map(|axes| axes.iter().map(|&axis| shape[axis]).product::<usize>());
    ensure!(len > 0, "no elements have no percentile");
    let moved = g.as_type(Input(0), DType::F64).and_then(|x| g.permuted(x, &[inside, outside].concat()))?;
    let sorted = g.reshape(moved, [len, rest].into()).and_then(|x| g.apply(op::Sort::new().axis(Some(0)), &[x]))?;

    let flat = g.as_type(percents, DType::F64).and_then(|it| g.flattened(it))?;
    let place = g.apply(ScalarKind::Div.by(100.0), &[flat]).and_then(|share| g.scale(share, (len - 1) as f64))?;
    let (before, after) = (g.apply(Unary::Floor, &[place])?, g.apply(Unary::Ceil, &[place])?);
    let past = g.sub(place, before)?;
    let weight = match between {
        Between::Linear => past,
        Between::Lower => g.scale(past, 0.0)?,
        Between::Higher => g.apply(Unary::Ceil, &[past])?,
        Between::Midpoint => g.apply(Unary::Ceil, &[past]).and_then(|it| g.scale(it, 0.5))?,
        Between::Nearest => {
            g.apply(Op::parse("_npi_around", [])?, &[place]).and_then(|nearest| g.sub(nearest, before))?
        }
    };
    let check = op::RangeCheck::new(
        0..=len as i64 - 1,
        "place",
        "is outside the data, since a percentile is not from 0 to 100".into(),
    );
    let mut at = |place| g.apply(check.clone(), &[place]).and_then(|place| g.apply(op::Take::new(), &[sorted, place]));
    let (low, high) = (at(before)?, at(after)?);
    let (weight, gap) = (g.reshape(weight, [g.spec(flat).size(), 1].into())?, g.sub(high, low)?);
    let y = g.mul(gap, weight).and_then(|part| g.apply(op::Binary::elemwise(Arithmetic::Add), &[low, part]))?;
    let left = shape.iter().zip(reduced).filter_map(|(&len, is)| if is { keepdims.then_some(1) } else { Some(len) });
    g.as_type(y, dtype).and_then(|y| g.reshape(y, g.shape(percents).iter().copied().chain(left).collect()))
}

/// The differences of the flattened input's neighbours, between two ends that are each an input, a number or nothing.
fn ediff1d(g: &mut Rule<'_>, ends: [(bool, Option<f64>); 2]) -> Result<Slot> {
    let (x, dtype, len) = (g.flattened(Input(0))?, g.dtype(Input(0)), g.spec(Input(0)).size());
    let (later, earlier) = (g.part(x, 0, len.min(1)..len)?, g.part(x, 0, 0..len.saturating_sub(1))?);
    let (mut parts, mut input) = (vec![g.sub(later, earlier)?], 0);
    for (side, (is_input, number)) in ends.into_iter().enumerate() {
        input += usize::from(is_input);
        let end = match number {
            _ if is_input => g.flattened(Input(input)).and_then(|end| g.as_type(end, dtype))?,
            Some(number) => g.filled(&[1], number, dtype)?,
            None => continue,
        };
        parts.insert(side * parts.len(), end);
    }
    g.joined(&parts, 0)
}

/// By Horner's rule, with the highest power's coefficient first.
fn polyval(g: &mut Rule<'_>) -> Result<Slot> {
    let [coefficients, x] = g.promoted_inputs()?[..] else { bail!("it takes two inputs") };
    let all = g.flattened(coefficients)?;
    // Each is a few steps.
    let fits = g.shape(coefficients).len() <= 1 && g.spec(all).size() <= 256;
    ensure!(fits, "its coefficients must be a vector of at most 256");
    (0..g.spec(all).size()).try_fold(g.apply(op::Like::Zeros, &[x])?, |sum, power| {
        let (coefficient, raised) =
            (g.part(all, 0, power..power + 1).and_then(|it| g.reshape(it, [].into()))?, g.mul(sum, x)?);
        g.apply(op::Binary::broadcast(Arithmetic::Add), &[raised, coefficient])
    })
}

fn allclose(g: &mut Rule<'_>, [rtol, atol]: [f64; 2], nans_are_equal: bool) -> Result<Slot> {
    same_shape(g.inputs())?;
    let (a, b) = (g.as_type(Input(0), DType::F64)?, g.as_type(Input(1), DType::F64)?);
    let (gap, size) = (g.sub(a, b).and_then(|gap| g.apply(Unary::Abs, &[gap]))?, g.apply(Unary::Abs, &[b])?);
    let excess = g.scale(size, rtol).and_then(|allowed| g.sub(gap, allowed))?;
    let near = g.apply(ScalarKind::LesserEqual.by(atol), &[excess])?;
    let mut both = |kind, a, b| g.apply(op::Binary::elemwise(kind), &[a, b]);
    let mut close = both(Arithmetic::Equal, a, b).and_then(|equal| both(Arithmetic::LogicalOr, near, equal))?;
    if nans_are_equal {
        let (a, b) = (both(Arithmetic::NotEqual, a, a)?, both(Arithmetic::NotEqual, b, b)?);
        close = both(Arithmetic::LogicalAnd, a, b).and_then(|nans| both(Arithmetic::LogicalOr, close, nans))?;
    }
    let all = g.flattened(close).and_then(|close| g.apply(op::Reduce::prod(), &[close]))?;
    g.as_type(all, DType::I32).and_then(|all| g.reshape(all, [].into()))
}

pub(super) fn register(registry: &mut Registry) {
    let count = |a: &mut Reader<'_, '_>| Ok(1 + usize::from(a.get::<f64>("q_scalar")?.is_none()));
    registry.compose(&["_npi_percentile"], Form::Counted { count, is_random: false }, |a| {
        let (axes, between) = (a.get::<Vec<isize>>("axis")?, a.or("interpolation", Between::Linear)?);
        let (keepdims, percent) = (a.or("keepdims", false)?, a.get("q_scalar")?);
        steps(move |g| {
            let percents = percent.map_or(Ok(Input(1)), |percent| g.filled(&[], percent, DType::F64))?;
            percentile(g, percents, axes.as_deref(), between, keepdims)
        })
    });
    let count = |a: &mut Reader<'_, '_>| {
        Ok(1 + usize::from(a.or("to_begin_arr_given", false)?) + usize::from(a.or("to_end_arr_given", false)?))
    };
    registry.compose(&["_npi_ediff1d"], Form::Counted { count, is_random: false }, |a| {
        let begin = (a.or("to_begin_arr_given", false)?, a.get("to_begin_scalar")?);
        let end = (a.or("to_end_arr_given", false)?, a.get("to_end_scalar")?);
        steps(move |g| ediff1d(g, [begin, end]))
    });
    registry.compose(&["_npi_polyval"], Form::Takes(2), |_| steps(polyval));
    registry.compose(&["_contrib_allclose"], Form::Takes(2), |a| {
        let (tolerances, nans_are_equal) = ([a.or("rtol", 1e-5)?, a.or("atol", 1e-8)?], a.or("equal_nan", true)?);
        steps(move |g| allclose(g, tolerances, nans_are_equal))
    });
    registry.compose(&["_npx_constraint_check"], Form::Takes(1), |a| {
        let check = op::RangeCheck::new(
            1..=1,
            "a check gave",
            format!("for: {}", a.or("msg", "Constraint violated.".to_owned())?),
        );
        steps(move |g| {
            let all = g
                .as_type(Input(0), DType::Bool)
                .and_then(|it| g.as_type(it, DType::I32))
                .and_then(|it| g.flattened(it))?;
            let holds = g.apply(op::Reduce::prod(), &[all]).and_then(|all| g.apply(check.clone(), &[all]))?;
            g.as_type(holds, DType::Bool).and_then(|holds| g.reshape(holds, [].into()))
        })
    });
    registry.order("_npi_percentile", "axis interpolation keepdims q_scalar");
}
