//! Operators that read or write at indices. A negative index counts from the end, and one out of range is an error.

use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    t.one("Gather", "axis", |n| gather(n.input(0)?, n.input(0)?.axis(n.int("axis", 0)?)?, n.input(1)?));
    t.one("GatherElements", "axis", |n| {
        gather_elements(n.input(0)?, n.input(0)?.axis(n.int("axis", 0)?)?, n.input(1)?)
    });
    t.one("GatherND", "batch_dims", |n| {
        let (x, batch_axes) = (n.input(0)?, length(n.int("batch_dims", 0)?)?);
        gather_at(x, rows_of_coordinates(n.input(1)?, batch_axes)?)
    });
    for name in ["Scatter", "ScatterElements"] {
        t.one(name, "axis reduction", |n| {
            let [x, indices, updates] = n.first()?;
            scatter(n, x, &coordinates_along(x, x.axis(n.int("axis", 0)?)?, indices)?, updates)
        });
    }
    t.one("ScatterND", "reduction", |n| scatter(n, n.input(0)?, &rows_of_coordinates(n.input(1)?, 0)?, n.input(2)?));
    t.one("TensorScatter", "axis mode", |n| {
        let [cache, update] = n.first()?;
        let (axis, zero) = (cache.axis(n.int("axis", -2)?)?, n.graph.scalar(0.0, DType::I64)?);
        let starts = n.optional(2).map_or(Ok(zero), |starts| starts.with_axes(0, axis))?;
        let mut steps = starts.add(n.graph.count_up(update.len(axis as i64)?, 0)?)?;
        if n.word("mode", &["linear", "circular"])? == "circular" {
            steps = steps.binary(Arithmetic::Mod, cache.shape()[axis] as f64)?;
        }
        let steps = steps.broadcast_to(&update.shape()[..=axis])?;
        scatter(
            n,
            cache,
            &(0..axis).map(|at| own_coordinate(steps, at)).chain([Ok(steps)]).collect::<Result<Vec<_>>>()?,
            update,
        )
    });
    t.one("OneHot", "axis", |n| {
        let [indices, depth, values] = n.first()?;
        let (depth, axis) = (length(depth.int()?)?, axis_among(n.int("axis", -1)?, indices.rank() + 1)?);
        ensure!(values.shape() == [2], "its values must be two, not shape {}", values.shape());
        let indices = from_the_start(indices.cast(DType::I64)?, depth)?.unsqueeze(axis)?;
        let is_hot = indices.is(Arithmetic::Equal, n.graph.count_up(depth, indices.rank() - axis - 1)?)?;
        is_hot.choose(values.at(0, 1)?, values.at(0, 0)?)
    });
}

fn from_the_start(indices: Value<'_>, len: usize) -> Result<Value<'_>> {
    ensure!(
        matches!(indices.dtype(), DType::I32 | DType::I64),
        "its indices must be integers, not {}",
        indices.dtype()
    );
    let indices = indices.cast(DType::I64)?;
    indices.add(indices.clip(-1.0, 0.0)?.mul(-(len as f64))?)
}

pub(super) fn gather<'g>(x: Value<'g>, axis: usize, indices: Value<'g>) -> Result<Value<'g>> {
    let (len, checking) = (x.shape()[axis], op::Take::new().mode(op::PickMode::Raise));
    if indices.rank() == 0 && indices.reads() == Reads::Constants {
        let index = indices.int()?;
        ensure!((-(len as i64)..len as i64).contains(&index), "axis {axis} has length {len}, and no index {index}");
        return x.at(axis, index.rem_euclid(len as i64) as usize);
    }
    let indices = from_the_start(indices, len)?;
    match x.shape()[..] {
        // As an embedding, its gradient has only the rows that were read, and it can be stored as bytes.
        [rows, width] if axis == 0 && x.reads() == Reads::Weights && x.dtype().is_float() && indices.rank() > 0 => {
            let checked = x.graph.count_up(rows, 0)?.op(checking, &[indices])?;
            checked.op(op::Embedding::new(rows, width).dtype(x.dtype()), &[x])
        }
        _ => x.op(checking.axis(axis as isize), &[indices]),
    }
}

/// Each element's position along one of an array's axes.
fn own_coordinate(like: Value<'_>, axis: usize) -> Result<Value<'_>> {
    like.graph.count_up(like.shape()[axis], like.rank() - axis - 1)?.broadcast_to(&like.shape())
}

/// For each of `x`'s axes: the indices along one, and their own positions along the others.
fn coordinates_along<'g>(x: Value<'g>, axis: usize, indices: Value<'g>) -> Result<Vec<Value<'g>>> {
    ensure!(indices.rank() == x.rank(), "its indices must have {} axes, not shape {}", x.rank(), indices.shape());
    (0..x.rank()).map(|at| if at == axis { indices.cast(DType::I64) } else { own_coordinate(indices, at) }).collect()
}

/// The coordinates that lie along the last axis, after those along the first `batch_axes`.
fn rows_of_coordinates(indices: Value<'_>, batch_axes: usize) -> Result<Vec<Value<'_>>> {
    let (last, count) = (indices.axis(-1)?, indices.len(-1)?);
    ensure!(batch_axes <= last && (1..=32).contains(&count), "its indices cannot have shape {}", indices.shape());
    let given: Vec<_> = (0..count).map(|at| indices.cast(DType::I64)?.at(last, at)).collect::<Result<_>>()?;
    (0..batch_axes).map(|axis| own_coordinate(given[0], axis)).chain(given.iter().copied().map(Ok)).collect()
}

/// As mxrs's operators take them, which is with one axis more than there need be.
fn stacked<'g>(coordinates: &[Value<'g>]) -> Result<Value<'g>> {
    coordinates[0].graph.stack(coordinates, 0)?.unsqueeze(1)
}

fn gather_at<'g>(x: Value<'g>, coordinates: Vec<Value<'g>>) -> Result<Value<'g>> {
    x.op(op::GatherNd::new(), &[stacked(&coordinates)?])?.squeeze(&[0])
}

pub(super) fn gather_elements<'g>(x: Value<'g>, axis: usize, indices: Value<'g>) -> Result<Value<'g>> {
    gather_at(x, coordinates_along(x, axis, indices)?)
}

fn scatter<'g>(n: &Node<'_, 'g>, x: Value<'g>, coordinates: &[Value<'g>], updates: Value<'g>) -> Result<Value<'g>> {
    let reduction = n.word("reduction", &["none", "add", "mul", "max", "min"])?;
    ensure!(reduction == "none", "mxrs has it only without a reduction, not with {reduction}");
    ensure!(
        coordinates.len() <= x.rank(),
        "it has coordinates along {} axes, for shape {}",
        coordinates.len(),
        x.shape()
    );
    let (places, shape, axes) = (stacked(coordinates)?, x.shape(), coordinates.len());
    let marks =
        n.graph.full(&places.shape()[1..], 1.0, DType::Bool)?.op(op::ScatterNd::new(&shape[..axes]), &[places])?;
    let written = updates.unsqueeze(0)?.op(op::ScatterNd::new(&shape[..]), &[places])?;
    marks.with_axes(0, x.rank() - axes)?.choose(written, x)
}
