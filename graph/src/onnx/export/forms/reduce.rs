//! Reductions.

use mxrs_ops::op::ReduceKind;

use super::prelude::*;

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, op: &op::Reduce| {
        let x = n.data().wide();
        let (function, x) = match op.kind {
            ReduceKind::Sum => ("ReduceSum", x),
            ReduceKind::Mean => ("ReduceMean", x),
            ReduceKind::Prod => ("ReduceProd", x),
            ReduceKind::Max => ("ReduceMax", x),
            ReduceKind::Min => ("ReduceMin", x),
            ReduceKind::NanSum => ("ReduceSum", without_nan(x, 0.0)),
            ReduceKind::NanProd => ("ReduceProd", without_nan(x, 1.0)),
        };
        reduce(n, op, function, x)
    });
    forms.add(|n, op: &op::SquareSum| reduce(n, &op.0, "ReduceSum", n.data().wide() * n.data().wide()));
    forms.add(|n, op: &op::Norm| {
        let x = n.data().cast(if n.data().dtype.is_float() { n.data().wide().dtype } else { DType::F64 });
        over(n, if op.ord == 1 { "ReduceL1" } else { "ReduceL2" }, x, &reduced_axes(n, &op.axis, false), op.keepdims)
    });
    forms.add(|n, op: &op::MeanVariance| {
        let (x, axes) = (n.data().wide(), reduced_axes(n, &op.axes, false));
        let (centred, mean) =
            (x - x.reduce("ReduceMean", axes.clone()), |x| over(n, "ReduceMean", x, &axes, op.keepdims));
        n.several([mean(x)?, mean(centred * centred)?])
    });
    forms.add(arg_extreme);
    forms.add(|n, _: &op::ArgmaxChannel| {
        Ok(n.data().wide().map("ArgMax").set("axis", 1i64).set("keepdims", false).typed(DType::I64))
    });
    forms.add(|n, op: &op::Cumsum| {
        let (x, axis) = along_or_flat(n, n.data().cast(n.output().dtype).wide(), op.axis);
        Ok(x.op("CumSum", &[n.graph.numbers(&[axis as f64], &[], DType::I64)]))
    });
}

fn without_nan(x: Value<'_>, neutral: f64) -> Value<'_> {
    x.is("Equal", x).choose(x, neutral)
}

fn reduced_axes(n: &Node<'_, '_>, axes: &[isize], exclude: bool) -> Vec<i64> {
    let named = n.axes(axes);
    (0..n.rank(0)).filter(|axis| named.is_empty() || named.contains(axis) != exclude).collect()
}

fn reduce<'g>(n: &Node<'_, 'g>, op: &op::Reduce, function: &'static str, x: Value<'g>) -> Result<Value<'g>> {
    over(n, function, x, &reduced_axes(n, &op.axis, op.exclude), op.keepdims)
}

fn over<'g>(n: &Node<'_, 'g>, op: &'static str, x: Value<'g>, axes: &[i64], keeps: bool) -> Result<Value<'g>> {
    if axes.is_empty() {
        return Ok(x);
    }
    n.fit_rank(x.with_ints(op, axes).set("keepdims", keeps), n.rank(0) - if keeps { 0 } else { axes.len() as i64 })
}

/// The value and its axis, counted from the front. Without an axis, the value is flattened.
pub(super) fn along_or_flat<'g>(n: &Node<'_, 'g>, x: Value<'g>, axis: Option<isize>) -> (Value<'g>, i64) {
    match axis {
        Some(axis) if n.rank(0) > 0 => (x, n.axis(axis)),
        _ => (x.reshape(&[-1]), 0),
    }
}

fn arg_extreme<'g>(n: &Node<'_, 'g>, op: &op::ArgExtreme) -> Result<Value<'g>> {
    let (named, keeps) = (op.axis, op.keepdims);
    let (x, axis) = along_or_flat(n, n.data().wide(), named);
    let positions =
        x.map(if op.least { "ArgMin" } else { "ArgMax" }).set("axis", axis).set("keepdims", keeps).typed(DType::I64);
    n.fit_rank(positions, named.map_or(1, |_| n.rank(0).max(1)) - i64::from(!keeps))
}
