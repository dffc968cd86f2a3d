//! Reductions, running totals and ranking.

use mxrs_ops::integers::integer_range;

use super::prelude::*;

type Reduction = for<'g> fn(Value<'g>, &[usize]) -> Result<Value<'g>>;

const REDUCTIONS: [(&str, Reduction); 10] = [
    ("Sum", sum),
    ("Prod", |x, axes| total(x, axes, op::Reduce::prod(), 1.0)),
    ("Max", |x, axes| extreme(x, axes, true)),
    ("Min", |x, axes| extreme(x, axes, false)),
    ("Mean", |x, axes| total(fractional(x)?, axes, op::Reduce::mean(), f64::NAN)),
    ("L1", |x, axes| sum(x.map(Unary::Abs)?, axes)),
    ("SumSquare", |x, axes| sum(x.widened()?.map(Unary::Square)?, axes)),
    ("L2", |x, axes| sum(fractional(x)?.map(Unary::Square)?, axes)?.map(Unary::Sqrt)),
    ("LogSum", |x, axes| sum(fractional(x)?, axes)?.map(Unary::Log)),
    ("LogSumExp", log_sum_exp),
];

pub(super) fn add(t: &mut Table) {
    for (name, reduction) in REDUCTIONS {
        t.one(format!("Reduce{name}"), "axes keepdims noop_with_empty_axes", move |n| {
            let x = n.input(0)?;
            let mut axes = n.axes(x.rank(), 1)?.unwrap_or_default();
            if axes.is_empty() && !n.flag("noop_with_empty_axes", false)? {
                axes.extend(0..x.rank());
            }
            without_axes(n, reduction(x, &axes)?.cast(x.dtype())?, &axes)
        });
    }
    t.one("ArgMax", "axis keepdims select_last_index", |n| position(n, "_npi_argmax"));
    t.one("ArgMin", "axis keepdims select_last_index", |n| position(n, "_npi_argmin"));
    t.one("CumSum", "exclusive reverse", |n| running(n, 0.0, |x, axis| x.map(op::Cumsum::new().axis(axis as isize))));
    t.one("CumProd", "exclusive reverse", |n| running(n, 1.0, running_product));
    t.many("TopK", "axis k largest sorted", top);
}

fn without_axes<'g>(n: &Node<'_, 'g>, y: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    if n.flag("keepdims", true)? { Ok(y) } else { y.squeeze(axes) }
}

fn fractional(x: Value<'_>) -> Result<Value<'_>> {
    if x.dtype().is_float() { x.widened() } else { x.cast(DType::F64) }
}

/// `of_nothing` is what it gives for no elements.
fn total<'g>(x: Value<'g>, axes: &[usize], op: op::Reduce, of_nothing: f64) -> Result<Value<'g>> {
    if x.size() > 0 {
        return x.reduce(op, axes.iter().copied());
    }
    let mut shape = x.shape();
    axes.iter().for_each(|&axis| shape[axis] = 1);
    x.graph.full(&shape, of_nothing, x.dtype())
}

fn sum<'g>(x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    total(x, axes, op::Reduce::sum(), 0.0)
}

fn extreme<'g>(x: Value<'g>, axes: &[usize], is_largest: bool) -> Result<Value<'g>> {
    let (least, most) = match (x.dtype(), integer_range(x.dtype())) {
        (DType::Bool, _) => (0.0, 1.0),
        (_, Some(range)) => (*range.start() as f64, *range.end() as f64),
        (_, None) => (f64::NEG_INFINITY, f64::INFINITY),
    };
    let x = x.cast(if x.dtype() == DType::Bool { DType::U8 } else { x.dtype() })?;
    if is_largest { total(x, axes, op::Reduce::max(), least) } else { total(x, axes, op::Reduce::min(), most) }
}

fn log_sum_exp<'g>(x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    let x = fractional(x)?;
    let largest = extreme(x, axes, true)?;
    let shift = largest.numpy("_npi_isfinite", &[], &[])?.choose(largest, 0.0)?;
    sum(x.sub(shift)?.map(Unary::Exp)?, axes)?.map(Unary::Log)?.add(shift)
}

fn position<'g>(n: &Node<'_, 'g>, numpy: &str) -> Result<Value<'g>> {
    let x = n.input(0)?;
    let axis = x.axis(n.int("axis", 0)?)?;
    let first = |x: Value<'g>| x.numpy(numpy, &[("axis", &axis.to_string()), ("keepdims", "True")], &[]);
    let found = match n.flag("select_last_index", false)? {
        true => n.graph.scalar(x.shape()[axis] as f64 - 1.0, DType::I64)?.sub(first(x.reverse(axis)?)?)?,
        false => first(x)?,
    };
    without_axes(n, found, &[axis])
}

/// Each element moved so far along an axis, with `fill` before them.
fn shifted(x: Value<'_>, axis: usize, distance: usize, fill: f64) -> Result<Value<'_>> {
    let mut widths = vec![[0; 2]; x.rank() - axis];
    widths[0][0] = distance;
    x.pad(&widths, fill)?.slice(axis, 0..x.shape()[axis])
}

fn running<'g>(n: &Node<'_, 'g>, start: f64, total: fn(Value<'g>, usize) -> Result<Value<'g>>) -> Result<Value<'g>> {
    let (x, is_reversed) = (n.input(0)?, n.flag("reverse", false)?);
    let axis = x.axis(n.input(1)?.int()?)?;
    let facing = |x: Value<'g>| if is_reversed { x.reverse(axis) } else { Ok(x) };
    facing(total(shifted(facing(x)?, axis, n.flag("exclusive", false)?.into(), start)?, axis)?)
}

/// Each round doubles how many elements a product has.
fn running_product(x: Value<'_>, axis: usize) -> Result<Value<'_>> {
    let mut distances = (0..usize::BITS).map(|round| 1 << round).take_while(|&distance| distance < x.shape()[axis]);
    distances.try_fold(x.widened()?, |y, distance| y.mul(shifted(y, axis, distance, 1.0)?))?.cast(x.dtype())
}

fn top<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let x = n.input(0)?;
    let (axis, count) = (x.axis(n.int("axis", -1)?)?, n.optional(1).map(Value::int).transpose()?);
    let count = length(required("k", count.or(n.optional_int("k")?))?)?;
    if count == 0 {
        return Ok(vec![x.slice(axis, 0..0)?, x.slice(axis, 0..0)?.cast(DType::I64)?]);
    }
    let op = op::TopK::new().axis(axis as isize).k(count as isize).is_ascend(!n.flag("largest", true)?);
    n.graph.apply_many(op.ret_typ(op::TopKOutput::Both).dtype(DType::I64), &[x])
}
