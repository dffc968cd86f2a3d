//! Operators that take elements by index or by condition.

use mxrs_ops::op::PickMode;

use super::prelude::*;

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, _: &op::Embedding| Ok(n.inputs[1].gather(0, indices(n, n.data(), (1, 0), PickMode::Clip))));
    forms.add(|n, op: &op::Take| {
        let axis = n.axis(op.axis);
        Ok(n.data().gather(axis, indices(n, n.inputs[1], (0, axis), op.mode)))
    });
    forms.add(|n, op: &op::Pick| pick(n, n.axis(op.axis), op.mode));
    forms.add(|n, _: &op::BatchTake| pick(n, n.rank(0) - 1, PickMode::Clip));
    forms.add(|n, op: &op::OneHot| {
        let classes = n.graph.ints(&[op.depth as i64]).count_up();
        let on = n.graph.numbers(&[op.on_value], &[], n.output().dtype).wide();
        Ok(n.data().cast(DType::I64).unsqueeze([-1]).is("Equal", classes).choose(on, op.off_value))
    });
    forms.add(|n, _: &op::GatherNd| n.fit(n.data().op("GatherND", &[coordinates(n)])));
    forms.add(|n, _: &op::ScatterNd| {
        let shape = [&n.shape(1)[1..], &n.output().shape[n.fixed(1, 0)? as usize..]].concat();
        let zeros = n.data().number(0.0).expand(n.output_shape()?);
        Ok(zeros.op("ScatterND", &[coordinates(n), n.reshape(n.data(), &shape)?]))
    });
    forms.add(|n, _: &op::Where| {
        Ok(n.data().unsqueeze(n.rank(0)..n.rank(1)).choose(n.inputs[1].wide(), n.inputs[2].wide()))
    });
    forms.add(|n, _: &op::Retain| {
        let named = n.inputs[1].cast(DType::I64).reshape(&[-1]).unsqueeze([1]).is("Equal", n.len(0, 0).count_up());
        let is_kept = named.wide().reduce("ReduceSum", [0]).squeeze(0).unsqueeze(1..n.rank(0));
        Ok(is_kept.choose(n.data().wide(), 0.0))
    });
    forms.add(diagonal);
}

/// Positions along an axis of an input. MXNet brings those that are outside it back in, where ONNX fails.
fn indices<'g>(n: &Node<'_, 'g>, positions: Value<'g>, (input, axis): (usize, i64), mode: PickMode) -> Value<'g> {
    let positions = positions.cast(DType::I64);
    let len = n.fixed(input, axis).map_or_else(|_| n.len(input, axis).squeeze(0), |len| positions.number(len as f64));
    match mode {
        PickMode::Wrap => positions.binary("Mod", len),
        PickMode::Raise => positions,
        _ => positions.clip(0.0, len - 1.0),
    }
}

fn pick<'g>(n: &Node<'_, 'g>, axis: i64, mode: PickMode) -> Result<Value<'g>> {
    let positions = indices(n, n.inputs[1], (0, axis), mode).unsqueeze((n.rank(1) < n.rank(0)).then_some(axis));
    let picked = n.data().op("GatherElements", &[positions]).set("axis", axis);
    Ok(if n.output().shape.len() < n.shape(0).len() { picked.squeeze(axis) } else { picked })
}

/// MXNet has the coordinates of an element on the first axis, and ONNX on the last.
fn coordinates<'g>(n: &Node<'_, 'g>) -> Value<'g> {
    n.inputs[1].cast(DType::I64).move_axis(n.rank(1), 0, n.rank(1) - 1)
}

fn diagonal<'g>(n: &Node<'_, 'g>, op: &op::Diag) -> Result<Value<'g>> {
    let (x, offset, rows, columns) = (n.data(), op.k as i64, n.axis(op.axis1), n.axis(op.axis2));
    let (first_row, first_column) = ((-offset).max(0), offset.max(0));
    if n.rank(0) == 1 {
        let (x, places) = (x.wide(), n.len(0, 0).count_up());
        let square = places.unsqueeze([1]).is("Equal", places).choose(x, 0.0);
        return Ok(square.with_ints("Pad", &[first_row, first_column, first_column, first_row]));
    }
    let others = (0..n.rank(0)).filter(|axis| ![rows, columns].contains(axis));
    let kept = vec![0; n.shape(0).len() - 2];
    let flat = x.transpose(others.chain([rows, columns])).reshape(&[kept, vec![-1]].concat());
    let (width, count) = (n.len(0, columns), n.lengths(&n.output().shape[n.shape(0).len() - 2..])?);
    let start = width * first_row as f64 + first_column as f64;
    Ok(flat.gather(-1, count.count_up() * (width + 1.0) + start))
}
