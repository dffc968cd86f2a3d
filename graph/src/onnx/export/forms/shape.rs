//! Operators that reshape, reorder, repeat, cut and join arrays.

use mxrs_ops::operator::Attribute;

use super::prelude::*;
use super::reduce::along_or_flat;

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, _: &op::Identity| Ok(n.data()));
    forms.add(|n, _: &op::BlockGrad| Ok(n.data()));
    forms.add(|n, _: &op::GradientMultiplier| Ok(n.data()));
    forms.add(|n, _: &op::Cast| Ok(n.data()));
    forms.add(|n, _: &op::AmpCast| Ok(n.data()));
    forms.add(|n, _: &op::CastStorage| Ok(n.data()));
    forms.add(|n, _: &op::AmpMulticast| n.several(n.inputs.clone()));
    forms.add(|n, _: &op::Flatten| if n.rank(0) > 0 { Ok(n.data().map("Flatten")) } else { n.fit(n.data()) });
    forms.add(|n, op: &op::ExpandDims| Ok(n.data().unsqueeze([op.axis as i64])));
    forms.add(|n, _: &op::Reshape| n.fit(n.data()));
    forms.add(|n, _: &op::ReshapeLike| n.fit(n.data()));
    forms.add(|n, _: &op::Squeeze| n.fit(n.data()));
    forms.add(|n, _: &op::WithShape| n.fit(n.data()));
    forms.add(|n, op: &op::Transpose| {
        let order = n.axes(&op.axes);
        Ok(if order.is_empty() { n.data().transpose((0..n.rank(0)).rev()) } else { n.data().transpose(order) })
    });
    forms.add(|n, op: &op::SwapAxis| {
        let mut order: Vec<_> = (0..n.rank(0)).collect();
        order.swap(n.axis(op.dim1) as usize, n.axis(op.dim2) as usize);
        Ok(n.data().transpose(order))
    });
    forms.add(|n, op: &op::DepthToSpace| Ok(n.data().map("DepthToSpace").set("blocksize", op.block_size as i64)));
    forms.add(|n, op: &op::SpaceToDepth| Ok(n.data().map("SpaceToDepth").set("blocksize", op.block_size as i64)));
    forms.add(|n, _: &op::BroadcastTo| broadcast(n));
    forms.add(|n, _: &op::BroadcastAxis| broadcast(n));
    forms.add(|n, _: &op::BroadcastLike| broadcast(n));
    forms.add(tile);
    forms.add(repeat);
    forms.add(|n, op: &op::Concat| Ok(Value::concat(&n.inputs, n.axis(op.dim))));
    forms.add(|n, op: &op::Stack| {
        let axis = op.axis as i64;
        Ok(Value::concat(&n.inputs.iter().map(|x| x.unsqueeze([axis])).collect::<Vec<_>>(), axis))
    });
    forms.add(split_evenly);
    forms.add(split);
    forms.add(|n, op: &op::SliceAxis| {
        Ok(n.data().slice(n.axis(op.axis), op.begin as i64, op.end.map_or(END, |end| end as i64)))
    });
    forms.add(slice);
    forms.add(slice_like);
    forms.add(|n, op: &op::Reverse| {
        let axes = n.axes(&op.axis);
        let [begins, ends, steps] = [-1, i64::MIN, -1].map(|int| n.graph.ints(&vec![int; axes.len()]));
        Ok(if axes.is_empty() { n.data() } else { n.data().op("Slice", &[begins, ends, n.graph.ints(&axes), steps]) })
    });
    forms.add(|n, op: &op::Pad| {
        Ok(n.data()
            .op("Pad", &[pads(n, &op.pad_width), n.data().number(op.constant_value)])
            .set("mode", op.mode.write().as_str()))
    });
}

fn broadcast<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    Ok(n.data().expand(n.output_shape()?))
}

fn tile<'g>(n: &Node<'_, 'g>, op: &op::Tile) -> Result<Value<'g>> {
    let (given, rank) = (ints(&op.reps), n.output().shape.len());
    let reps = [vec![1; rank - given.len()], given].concat();
    Ok(n.data().unsqueeze(0..rank as i64 - n.rank(0)).with_ints("Tile", &reps))
}

fn repeat<'g>(n: &Node<'_, 'g>, op: &op::Repeat) -> Result<Value<'g>> {
    let (x, axis) = along_or_flat(n, n.data(), op.axis);
    let mut reps = vec![1; n.output().shape.len() + 1];
    reps[axis as usize + 1] = op.repeats as i64;
    n.fit(x.unsqueeze([axis + 1]).with_ints("Tile", &reps))
}

/// MXNet has the two widths of each axis together, and ONNX all the first ones first.
pub(super) fn pads<'g>(n: &Node<'_, 'g>, widths: &[usize]) -> Value<'g> {
    let (starts, ends) = (widths.iter().step_by(2), widths.iter().skip(1).step_by(2));
    n.graph.ints(&Vec::from_iter(starts.chain(ends).map(|&width| width as i64)))
}

fn split_evenly<'g>(n: &Node<'_, 'g>, op: &op::SliceChannel) -> Result<Value<'g>> {
    let parts = n.graph.node("Split", &[Some(n.data())], &vec![n.data().dtype; op.num_outputs]);
    parts[0].set("axis", n.axis(op.axis)).set("num_outputs", op.num_outputs as i64);
    squeezed(n, parts, n.axis(op.axis))
}

fn split<'g>(n: &Node<'_, 'g>, op: &op::SplitV2) -> Result<Value<'g>> {
    let (axis, count) = (n.axis(op.axis), op.sections as i64);
    let bounds: Vec<_> = match count {
        0 => ints(&op.indices).into_iter().chain([END]).collect(),
        _ => n.fixed(0, axis).map(|len| (0..=count).map(|at| at * (len / count) + at.min(len % count)).collect())?,
    };
    squeezed(n, bounds.windows(2).map(|part| n.data().slice(axis, part[0], part[1])).collect(), axis)
}

/// The parts of a split, without their axis if the outputs lack it.
fn squeezed<'g>(n: &Node<'_, 'g>, parts: Vec<Value<'g>>, axis: i64) -> Result<Value<'g>> {
    let squeezes = n.output().shape.len() < n.shape(0).len();
    n.several(parts.into_iter().map(|part| if squeezes { part.squeeze(axis) } else { part }))
}

fn slice<'g>(n: &Node<'_, 'g>, op: &op::Slice) -> Result<Value<'g>> {
    let at = |list: &[Option<isize>], axis: usize| list.get(axis).copied().flatten().map(|int| int as i64);
    let range = |axis: usize| {
        let step = at(&op.step, axis).unwrap_or(1);
        let (first, last) = if step > 0 { (0, END) } else { (-1, i64::MIN) };
        [at(&op.begin, axis).unwrap_or(first), at(&op.end, axis).unwrap_or(last), axis as i64, step]
    };
    let ranges: Vec<_> = (0..op.begin.len()).map(range).collect();
    let lists = [0, 1, 2, 3].map(|field| n.graph.ints(&ranges.iter().map(|range| range[field]).collect::<Vec<_>>()));
    Ok(n.data().op("Slice", &lists))
}

fn slice_like<'g>(n: &Node<'_, 'g>, op: &op::SliceLike) -> Result<Value<'g>> {
    let named = n.axes(&op.axes);
    let axes = if named.is_empty() { (0..n.rank(0)).collect() } else { named };
    let ends: Vec<_> = axes.iter().map(|&axis| n.output().shape[axis as usize].clone()).collect();
    Ok(n.data().op("Slice", &[n.graph.ints(&vec![0; axes.len()]), n.lengths(&ends)?, n.graph.ints(&axes)]))
}
