//! Operators that put new elements among an array's, or in their place.

use super::prelude::*;
use crate::attributes::Reader;
use crate::op::InsertionOrder;

/// The values to write: a number, or else this input.
fn values(g: &mut Rule<'_>, number: Option<f64>, input: usize) -> Result<Slot> {
    let dtype = g.dtype(Input(0));
    match number {
        Some(number) => g.filled(&[], number, DType::F64).and_then(|number| g.as_type(number, dtype)),
        None => g.as_type(Input(input), dtype),
    }
}

/// With so many axes, for which leading ones of length one come or go.
fn with_rank(g: &mut Rule<'_>, x: Slot, rank: usize) -> Result<Slot> {
    let shape = [&vec![1; rank][..], &g.shape(x)].concat();
    let (dropped, kept) = shape.split_at(shape.len() - rank);
    ensure!(dropped.iter().all(|&len| len == 1), "values of shape {} have too many axes", g.shape(x));
    g.reshape(x, kept.into())
}

/// The data with new values where the mask is set. The mask covers the axes from `start` on.
fn assign_masked(g: &mut Rule<'_>, new: Slot, start: usize) -> Result<Slot> {
    let (shape, mask) = (g.shape(Input(0)), g.shape(Input(1)));
    let end = start.saturating_add(mask.len());
    ensure!(shape.get(start..end) == Some(&mask), "its mask has shape {mask} for data of {shape}");
    let around = |len: usize| Shape::from([&shape[..start], &[len], &shape[end..]].concat());
    let (data, new) = (g.reshape(Input(0), around(mask.size()))?, with_rank(g, new, around(0).len())?);
    let count = g.shape(new)[start];
    let new = g.broadcast_to(new, &around(count))?;
    let assigned = if count == 1 {
        let along: Shape = (0..around(0).len()).map(|axis| if axis == start { mask.size() } else { 1 }).collect();
        g.reshape(Input(1), along).and_then(|mask| g.choose(mask, new, data))?
    } else if g.spec(new).size() == 0 {
        data
    } else {
        let swap = op::SwapAxis::new().dim1(0).dim2(start as isize);
        let operands =
            [g.apply(swap.clone(), &[data])?, g.set_places(Input(1), count)?, g.apply(swap.clone(), &[new])?];
        g.apply(op::IndexCopy::new(), &operands).and_then(|rows| g.apply(swap, &[rows]))?
    };
    g.reshape(assigned, shape)
}

/// What `insert` is told about where.
#[derive(Clone, Copy)]
enum Before {
    Index(isize),
    Slice([Option<isize>; 3]),
    LastInput,
}

fn insert(g: &mut Rule<'_>, before: Before, number: Option<f64>, axis: Option<isize>) -> Result<Slot> {
    let x = if axis.is_some() { Input(0) } else { g.flattened(Input(0))? };
    let (mut shape, new) = (g.shape(x), values(g, number, 1)?);
    let (axis, mut new) = (axis_of(axis.unwrap_or(0), &shape)?, with_rank(g, new, shape.len())?);
    let len = shape[axis];
    let indices = match before {
        Before::Index(index) => {
            ensure!(index.unsigned_abs() <= len, "index {index} is outside an axis of length {len}");
            g.filled(&[], index as f64, DType::I64)?
        }
        Before::Slice([start, stop, step]) => {
            let all = g.apply(op::Arange::new(0.0).stop(len as f64).dtype(DType::I64), &[])?;
            g.apply(op::Slice::new(vec![start], vec![stop]).step(vec![step]), &[all])?
        }
        Before::LastInput => Input(g.inputs().len() - 1),
    };
    ensure!(g.shape(indices).len() <= 1, "its indices must be a number or a vector");
    if g.shape(indices).is_empty() {
        new = g.permuted(new, &(1..=axis).chain([0]).chain(axis + 1..shape.len()).collect::<Vec<_>>())?;
    }
    // One index takes all the values.
    shape[axis] = if g.spec(indices).size() == 1 { g.shape(new)[axis] } else { g.spec(indices).size() };
    let (new, indices) = (g.broadcast_to(new, &shape)?, g.broadcast_to(indices, &[shape[axis]].into())?);
    let (all, order) = (g.joined(&[x, new], axis)?, g.apply(InsertionOrder(len), &[indices])?);
    g.picked(all, order, axis)
}

pub(super) fn register(registry: &mut Registry) {
    registry.compose(&["_npi_boolean_mask_assign_scalar"], Form::Takes(2), |a| {
        let (number, start) = (a.require("value")?, a.or("start_axis", 0)?);
        steps(move |g| values(g, Some(number), 2).and_then(|new| assign_masked(g, new, start)))
    });
    registry.compose(&["_npi_boolean_mask_assign_tensor"], Form::Takes(3), |a| {
        let start = a.or("start_axis", 0)?;
        steps(move |g| values(g, None, 2).and_then(|new| assign_masked(g, new, start)))
    });
    type Count = fn(&mut Reader<'_, '_>) -> Result<usize>;
    let without_indices: Count = |a| Ok(1 + usize::from(a.get::<f64>("val")?.is_none()));
    let with_indices: Count = |a| Ok(2 + usize::from(a.get::<f64>("val")?.is_none()));
    let forms = [
        ("_npi_insert_scalar", without_indices),
        ("_npi_insert_slice", without_indices),
        ("_npi_insert_tensor", with_indices),
    ];
    for (name, count) in forms {
        registry.compose(&[name], Form::Counted { count, is_random: false }, move |a| {
            let (number, slice) = (a.get("val")?, [a.get("start")?, a.get("stop")?, a.get("step")?]);
            let (index, axis) = (a.get("int_ind")?, a.get("axis")?);
            let before = if name.ends_with("tensor") {
                Before::LastInput
            } else {
                index.map_or(Before::Slice(slice), Before::Index)
            };
            steps(move |g| insert(g, before, number, axis))
        });
    }
}
