//! Operators that move elements about, or read a shape.

use super::prelude::*;

/// The most parts of a split.
const MOST_PARTS: usize = 1 << 16;

pub(super) fn add(t: &mut Table) {
    t.one("Identity", "", |n| n.anything(0));
    t.one("Shape", "start end", |n| {
        let (shape, rank) = (n.input(0)?.shape(), n.input(0)?.rank() as i64);
        let [start, end] = [n.int("start", 0)?, n.int("end", rank)?].map(|at| from_either_end(at, rank).clamp(0, rank));
        let lengths = &shape[start as usize..end.max(start) as usize];
        n.graph.table(&[lengths.len()], |at| lengths[at] as i64)
    });
    t.one("Size", "", |n| n.graph.constant(&[n.input(0)?.size() as i64], []));
    t.one("Reshape", "allowzero", reshape);
    t.one("Flatten", "axis", |n| {
        let (x, axis) = (n.input(0)?, n.int("axis", 1)?);
        let (shape, axis) = (x.shape(), if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? });
        let size = |lengths: &[usize]| Shape::from(lengths).size();
        if axis == 1 { x.map(op::Flatten::new()) } else { x.reshape(&[size(&shape[..axis]), size(&shape[axis..])]) }
    });
    t.one("Squeeze", "axes", |n| {
        let x = n.input(0)?;
        let every = || (0..x.rank()).filter(|&axis| x.shape()[axis] == 1).collect();
        x.squeeze(&n.axes(x.rank(), 1)?.filter(|axes| !axes.is_empty()).unwrap_or_else(every))
    });
    t.one("Unsqueeze", "axes", |n| {
        let (x, count) = (n.input(0)?, required("axes", n.list("axes", 1)?)?.len());
        let mut axes = n.axes(x.rank() + count.min(mxrs_storage::Spec::MAX_RANK), 1)?.unwrap_or_default();
        axes.sort_unstable();
        axes.into_iter().try_fold(x, Value::unsqueeze)
    });
    t.one("Transpose", "perm", |n| {
        let x = n.input(0)?;
        x.transpose(&n.ints("perm")?.map_or_else(|| Ok((0..x.rank()).rev().collect()), |order| lengths(&order))?)
    });
    t.one("Concat", "axis", |n| {
        let (parts, axis) = (n.all()?, n.input(0)?.axis(required("axis", n.optional_int("axis")?)?)?);
        // An empty part may have any shape.
        let filled =
            Vec::from_iter(parts.iter().copied().filter(|part| part.size() > 0 || part.rank() == parts[0].rank()));
        n.graph.concat(&filled, axis)
    });
    t.many("Split", "axis num_outputs split", |n| {
        let x = n.input(0)?;
        let (axis, count) = (x.axis(n.int("axis", 0)?)?, n.count("num_outputs", n.outputs.len() as i64)?);
        ensure!(count == n.outputs.len(), "its num_outputs is {count}, but it has {}", n.outputs.len());
        let len = x.shape()[axis];
        let equal =
            || (0..count).map(|at| len.saturating_sub(at * len.div_ceil(count)).min(len.div_ceil(count))).collect();
        split(x, axis, &n.list("split", 1)?.map_or_else(|| Ok(equal()), |sizes| lengths(&sizes))?)
    });
    t.one("Slice", "axes ends starts", slice);
    t.one("Expand", "", |n| {
        let (x, wanted) = (n.input(0)?, lengths(&n.input(1)?.ints()?)?);
        let mut shape = [vec![1; x.rank().saturating_sub(wanted.len())], wanted].concat();
        let own = x.shape();
        shape.iter_mut().rev().zip(own.iter().rev()).filter(|(len, _)| **len == 1).for_each(|(len, own)| *len = *own);
        x.broadcast_to(&shape)
    });
    t.one("Tile", "", |n| {
        let (x, repeats) = (n.input(0)?, lengths(&n.input(1)?.ints()?)?);
        ensure!(repeats.len() == x.rank(), "it has {} repeats for {} axes", repeats.len(), x.rank());
        // As a broadcast, it can follow a length that is open.
        (0..x.rank()).filter(|&axis| repeats[axis] != 1 || x.shape()[axis] == 1).try_fold(x, |y, axis| {
            let mut shape = y.shape();
            shape[axis] = shape[axis].saturating_mul(repeats[axis]);
            if y.shape()[axis] == 1 || shape.size() == 0 {
                return y.slice(axis, 0..shape[axis].min(1))?.broadcast_to(&shape);
            }
            y.map(op::Tile::new(Vec::from_iter((0..x.rank()).map(|at| if at == axis { repeats[at] } else { 1 }))))
        })
    });
    t.one("DepthToSpace", "blocksize mode", |n| {
        let (x, block) = (n.input(0)?, n.count("blocksize", None)?);
        let [batch, channels, height, width] = x.lengths()?;
        if n.word("mode", &["DCR", "CRD"])? == "DCR" {
            return x.map(op::DepthToSpace::new(block));
        }
        let blocks = x.reshape(&[batch, channels / block / block, block, block, height, width])?;
        let shape = [batch, channels / block / block, height.saturating_mul(block), width.saturating_mul(block)];
        blocks.transpose(&[0, 1, 4, 2, 5, 3])?.reshape(&shape)
    });
    t.one("SpaceToDepth", "blocksize mode", |n| {
        let (x, block) = (n.input(0)?, n.count("blocksize", None)?);
        let ([batch, channels, height, width], y) = (x.lengths()?, x.map(op::SpaceToDepth::new(block))?);
        if n.word("mode", &["DCR", "CRD"])? == "DCR" {
            return Ok(y);
        }
        let blocks = x.reshape(&[batch, channels, height / block, block, width / block, block])?;
        blocks.transpose(&[0, 1, 3, 5, 2, 4])?.reshape(&y.shape())
    });
    t.one("ReverseSequence", "batch_axis time_axis", |n| {
        let (x, axes) = (n.input(0)?, [n.int("time_axis", 0)?, n.int("batch_axis", 1)?]);
        ensure!(matches!(axes, [0, 1] | [1, 0]) && x.rank() > 1, "its first two axes must be time and the batch");
        let (time, reverse) = (axes[0] as usize, op::SequenceReverse::new().use_sequence_length(true));
        x.move_axis(time, 0)?.op(reverse, &[n.input(1)?])?.move_axis(0, time)
    });
    t.one("Trilu", "upper", |n| {
        let (x, diagonal) = (n.input(0)?, n.optional(1).map_or(Ok(0), Value::int)?);
        let (rows, columns) = (n.graph.count_up(x.len(-2)?, 1)?, n.graph.count_up(x.len(-1)?, 0)?);
        let side = if n.flag("upper", true)? { Arithmetic::GreaterEqual } else { Arithmetic::LesserEqual };
        columns.sub(rows)?.is(side, n.graph.constant(&[diagonal], [])?)?.choose(x, 0.0)
    });
}

fn from_either_end(at: i64, len: i64) -> i64 {
    if at < 0 { at.saturating_add(len) } else { at }
}

fn reshape<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let (x, codes, takes_zero) = (n.input(0)?, n.input(1)?.ints()?, n.flag("allowzero", false)?);
    let len = |(axis, &code): (usize, &i64)| match code {
        0 if !takes_zero => x.len(axis as i64),
        -1 => Ok(1),
        _ => code.try_into().or_else(|_| bail!("its shape {codes:?} has a negative length")),
    };
    let mut shape: Shape = codes.iter().enumerate().map(len).collect::<Result<_>>()?;
    if let Some(open) = codes.iter().position(|&code| code == -1) {
        ensure!(!codes[open + 1..].contains(&-1), "its shape {codes:?} leaves two lengths open");
        shape[open] = x.size().checked_div(shape.size()).unwrap_or(0);
    }
    ensure!(shape.size() == x.size(), "shape {} does not fit {codes:?}", x.shape());
    x.reshape(&shape)
}

pub(super) fn split<'g>(x: Value<'g>, axis: usize, sizes: &[usize]) -> Result<Vec<Value<'g>>> {
    let (len, mut end) = (x.shape()[axis], 0);
    ensure!(sizes.len() <= MOST_PARTS, "it has {} parts, and the limit is {MOST_PARTS}", sizes.len());
    ensure!(sizes.iter().sum::<usize>() == len, "its parts {sizes:?} do not add up to the length {len}");
    let part = |size: &usize| {
        end += size;
        x.slice(axis, end - size..end)
    };
    sizes.iter().map(part).collect()
}

fn slice<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let (x, starts, ends) =
        (n.input(0)?, required("starts", n.list("starts", 1)?)?, required("ends", n.list("ends", 2)?)?);
    let axes = n.axes(x.rank(), 3)?.unwrap_or_else(|| (0..starts.len()).collect());
    let steps = n.optional(4).map_or(Ok(vec![1; starts.len()]), Value::ints)?;
    let are_alike = [ends.len(), axes.len(), steps.len()] == [starts.len(); 3];
    ensure!(are_alike && !steps.contains(&0), "it needs a start, an end and a step other than zero for each axis");
    (0..axes.len()).try_fold(x, |y, at| {
        let (axis, len) = (axes[at], x.len(axes[at] as i64)? as i64);
        let (start, end, step) = (from_either_end(starts[at], len), from_either_end(ends[at], len), steps[at]);
        // Going backwards, it takes the same range of the reversed axis.
        let (y, start, end) = match step > 0 || len == 0 {
            true => (y, start.clamp(0, len), end.clamp(0, len)),
            // As in ONNX Runtime, the largest end means the start of the axis.
            false if ends[at] == i64::MAX || ends[at] == i64::from(i32::MAX) => {
                (y.reverse(axis)?, len - 1 - start.clamp(0, len - 1), len)
            }
            false => (y.reverse(axis)?, len - 1 - start.clamp(0, len - 1), len - 1 - end.clamp(-1, len - 1)),
        };
        let (part, step) = (y.slice(axis, start as usize..end.max(start) as usize)?, step.unsigned_abs().min(1 << 48));
        let steps = Vec::from_iter((0..=axis).map(|at| (at == axis).then_some(step as isize)));
        if step == 1 {
            Ok(part)
        } else {
            part.map(op::Slice::new(vec![None; axis + 1], vec![None; axis + 1]).step(steps))
        }
    })
}
