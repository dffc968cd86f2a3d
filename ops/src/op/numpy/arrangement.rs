//! Operators that move, repeat, join and pad elements.

use super::prelude::*;
use crate::op::Beyond;

fn moveaxis(g: &mut Rule<'_>, source: &[isize], destination: &[isize]) -> Result<Slot> {
    ensure!(source.len() == destination.len(), "its source and destination must name as many axes");
    let shape = g.shape(Input(0));
    let (moved, taken) = (named_axes(source, &shape)?, named_axes(destination, &shape)?);
    let (mut order, axes) = (vec![0; shape.len()], 0..shape.len());
    for (from, to) in axes.clone().filter(|&axis| !moved[axis]).zip(axes.filter(|&axis| !taken[axis])) {
        order[to] = from;
    }
    for (&from, &to) in source.iter().zip(destination) {
        order[axis_of(to, &shape)?] = axis_of(from, &shape)?;
    }
    g.permuted(Input(0), &order)
}

/// Moves an axis to lie before the one at `start`.
fn rollaxis(g: &mut Rule<'_>, axis: isize, start: isize) -> Result<Slot> {
    let shape = g.shape(Input(0));
    let before = if start == shape.len() as isize { shape.len() } else { axis_of(start, &shape)? };
    moveaxis(g, &[axis], &[(before - usize::from(axis_of(axis, &shape)? < before)) as isize])
}

/// Quarter turns, from the first of two axes towards the second.
fn rot90(g: &mut Rule<'_>, turns: isize, axes: &[isize]) -> Result<Slot> {
    let (shape, &[from, to]) = (g.shape(Input(0)), axes) else { bail!("it needs two axes, not {axes:?}") };
    let (first, second) = (axis_of(from, &shape)?, axis_of(to, &shape)?);
    ensure!(first != second, "its two axes must differ");
    let flipped = match turns.rem_euclid(4) {
        0 => return Ok(Input(0)),
        1 => to,
        2 => return g.apply(op::Reverse::new(vec![from, to]), &[Input(0)]),
        _ => from,
    };
    let mut order: Vec<_> = (0..shape.len()).collect();
    order.swap(first, second);
    g.apply(op::Reverse::new(vec![flipped]), &[Input(0)]).and_then(|y| g.permuted(y, &order))
}

/// A -2 keeps the length of the axis that it lines up with, from the right.
fn broadcast_to(g: &mut Rule<'_>, codes: &[isize]) -> Result<Slot> {
    let own = g.shape(Input(0));
    let length = |(at, &code): (usize, &isize)| match code {
        -2 => own.get((own.len() + at).checked_sub(codes.len())?).copied(),
        _ => code.try_into().ok(),
    };
    let Some(shape) = codes.iter().enumerate().map(length).collect() else { bail!("its shape {codes:?} does not fit") };
    g.broadcast_to(Input(0), &shape)
}

/// The input and an axis of it, or without an axis the flattened input.
fn along_or_flat(g: &mut Rule<'_>, axis: Option<isize>) -> Result<(Slot, usize)> {
    match axis {
        Some(axis) => Ok((Input(0), axis_of(axis, &g.shape(Input(0)))?)),
        None => Ok((g.flattened(Input(0))?, 0)),
    }
}

fn roll(g: &mut Rule<'_>, shifts: &[isize], axes: &[Option<isize>]) -> Result<Slot> {
    ensure!(shifts.len() == 1 || shifts.len() == axes.len(), "it needs one shift, or one for each axis");
    let mut y = None;
    for (&shift, &axis) in shifts.iter().cycle().zip(axes) {
        let (x, axis) = along_or_flat(g, axis)?;
        let (x, len) = (y.unwrap_or(x), g.shape(x)[axis]);
        let cut = len - shift.checked_rem_euclid(len as isize).unwrap_or(0) as usize;
        if cut < len {
            let parts = [g.part(x, axis, cut..len)?, g.part(x, axis, 0..cut)?];
            y = Some(g.joined(&parts, axis)?);
        }
    }
    g.reshape(y.unwrap_or(Input(0)), g.shape(Input(0)))
}

fn repeat(g: &mut Rule<'_>, repeats: &[usize], axis: Option<isize>) -> Result<Slot> {
    let (x, axis) = along_or_flat(g, axis)?;
    let repeated = |g: &mut Rule<'_>, x, times| g.apply(op::Repeat::new(times).axis(Some(axis as isize)), &[x]);
    if let [times] = *repeats {
        return repeated(g, x, times);
    }
    ensure!(repeats.len() == g.shape(x)[axis], "it needs one count, or one for each element along its axis");
    let each =
        repeats.iter().zip(0..).map(|(&times, at)| g.part(x, axis, at..at + 1).and_then(|x| repeated(g, x, times)));
    let parts: Vec<_> = each.collect::<Result<_>>()?;
    g.joined(&parts, axis)
}

/// Joins the inputs along an axis, or flattened.
pub(super) fn concatenate(g: &mut Rule<'_>, axis: Option<isize>) -> Result<Slot> {
    let mut parts = g.promoted_inputs()?;
    for part in parts.iter_mut().filter(|_| axis.is_none()) {
        *part = g.flattened(*part)?;
    }
    g.joined(&parts, axis_of(axis.unwrap_or(0), &g.shape(parts[0]))?)
}

/// With at least `rank` axes, up to three. A vector becomes a row, and a third axis comes last.
fn at_least(g: &mut Rule<'_>, x: Slot, rank: usize) -> Result<Slot> {
    let mut shape = g.shape(x).to_vec();
    while shape.len() < rank {
        shape.insert(if shape.len() < 2 { 0 } else { 2 }, 1);
    }
    g.reshape(x, shape.into())
}

/// Joins the inputs along an axis, once each has at least `rank` axes.
fn stacked(g: &mut Rule<'_>, rank: usize, axis: usize) -> Result<Slot> {
    let parts: Vec<_> = g.promoted_inputs()?.into_iter().map(|x| at_least(g, x, rank)).collect::<Result<_>>()?;
    g.joined(&parts, axis)
}

choice! {
    /// What `_npi_pad` pads with.
    Padding {
        Constant = "constant",
        Edge = "edge",
        Reflect = "reflect",
        Symmetric = "symmetric",
        Maximum = "maximum",
        Minimum = "minimum",
    }
}

fn pad(g: &mut Rule<'_>, widths: &[usize], mode: Padding, value: f64) -> Result<Slot> {
    let mut y = Input(0);
    ensure!(widths.len() == 2 * g.shape(y).len(), "its pad_width must have two lengths for each axis");
    for (axis, widths) in widths.chunks(2).enumerate() {
        let (mut shape, mut parts) = (g.shape(y), vec![y]);
        let (len, skipped) = (shape[axis], usize::from(mode == Padding::Reflect));
        let mirror = [(Padding::Reflect, Beyond::Reflect), (Padding::Symmetric, Beyond::Symmetric)];
        if let Some(&(_, beyond)) = mirror.iter().find(|(known, _)| *known == mode)
            && widths.iter().any(|&width| width > len.saturating_sub(skipped))
        {
            y = g.continued(y, axis, [widths[0], widths[1]], beyond)?;
            continue;
        }
        for (side, &width) in widths.iter().enumerate().filter(|(_, width)| **width > 0) {
            ensure!(len > 0 || mode == Padding::Constant, "an empty axis can be padded only with a constant");
            shape[axis] = width;
            let (along, copied) = (vec![axis as isize], if mode == Padding::Edge { 1 } else { width });
            let border = match mode {
                Padding::Constant => g.filled(&shape, value, g.dtype(y))?,
                Padding::Maximum => g.apply(op::Reduce::max().axis(along).keepdims(true), &[y])?,
                Padding::Minimum => g.apply(op::Reduce::min().axis(along).keepdims(true), &[y])?,
                Padding::Edge | Padding::Reflect | Padding::Symmetric => {
                    let start = if side == 0 { skipped } else { len - skipped - copied };
                    g.part(y, axis, start..start + copied).and_then(|copy| g.apply(op::Reverse::new(along), &[copy]))?
                }
            };
            let border = g.broadcast_to(border, &shape)?;
            parts.insert(side * parts.len(), border);
        }
        y = g.joined(&parts, axis)?;
    }
    Ok(y)
}

pub(super) fn register(registry: &mut Registry) {
    registry.compose(&["_npi_transpose", "_np_transpose"], Form::Takes(1), |a| {
        let op = op::Transpose::new().axes(a.get::<Vec<_>>("axes")?.unwrap_or_default());
        steps_of(NumpyFunction::Transpose, move |g| g.apply(op.clone(), &[Input(0)]))
    });
    registry.compose(&["_npi_moveaxis", "_np_moveaxis"], Form::Takes(1), |a| {
        let (source, destination): (Vec<_>, Vec<_>) = (a.require("source")?, a.require("destination")?);
        steps(move |g| moveaxis(g, &source, &destination))
    });
    registry.compose(&["_npi_rollaxis"], Form::Takes(1), |a| {
        let (axis, start) = (a.require("axis")?, a.or("start", 0)?);
        steps(move |g| rollaxis(g, axis, start))
    });
    registry.compose(&["_npi_rot90"], Form::Takes(1), |a| {
        let (turns, axes) = (a.or("k", 1)?, a.or("axes", vec![0, 1])?);
        steps(move |g| rot90(g, turns, &axes))
    });
    registry.compose(&["_npi_broadcast_to", "_np_broadcast_to"], Form::Takes(1), |a| {
        let codes: Vec<_> = a.require("shape")?;
        steps_of(NumpyFunction::BroadcastTo, move |g| broadcast_to(g, &codes))
    });
    registry.compose(&["_npi_flip"], Form::Takes(1), |a| {
        let axes: Option<Vec<_>> = a.get("axis")?;
        steps(move |g| {
            let axes = axes.clone().unwrap_or_else(|| (0..g.shape(Input(0)).len() as isize).collect());
            g.apply(op::Reverse::new(axes), &[Input(0)])
        })
    });
    registry.compose(&["_npi_roll", "_np_roll"], Form::Takes(1), |a| {
        let (shifts, axes): (Vec<_>, Option<Vec<isize>>) = (a.require("shift")?, a.get("axis")?);
        let axes: Vec<_> = axes.map_or(vec![None], |axes| axes.into_iter().map(Some).collect());
        steps(move |g| roll(g, &shifts, &axes))
    });
    registry.compose(&["_npi_repeats"], Form::Takes(1), |a| {
        let (repeats, axis): (Vec<_>, _) = (a.require("repeats")?, a.get("axis")?);
        steps(move |g| repeat(g, &repeats, axis))
    });
    registry.compose(&["_npi_concatenate"], Form::Variadic, |a| {
        let axis = a.get("axis")?.or(a.get("dim")?).unwrap_or(Some(0));
        steps(move |g| concatenate(g, axis))
    });
    registry.compose(&["_npi_hstack"], Form::Variadic, |a| {
        a.get::<isize>("dim")?;
        steps(|g| concatenate(g, (g.shape(Input(0)).len() > 1).then_some(1)))
    });
    registry.compose(&["_npi_vstack"], Form::Variadic, |_| steps(|g| stacked(g, 2, 0)));
    registry.compose(&["_npi_column_stack"], Form::Variadic, |_| {
        steps(|g| {
            let column = |g: &mut Rule<'_>, x| {
                if g.shape(x).len() < 2 { g.reshape(x, [g.spec(x).size(), 1].into()) } else { Ok(x) }
            };
            let parts: Vec<_> = g.promoted_inputs()?.into_iter().map(|x| column(g, x)).collect::<Result<_>>()?;
            g.joined(&parts, 1)
        })
    });
    registry.compose(&["_npi_dstack"], Form::Variadic, |a| {
        a.get::<isize>("dim")?;
        steps(|g| stacked(g, 3, 2))
    });
    for (names, rank) in [
        ["_npi_atleast_1d", "_np_atleast_1d"],
        ["_npi_atleast_2d", "_np_atleast_2d"],
        ["_npi_atleast_3d", "_np_atleast_3d"],
    ]
    .into_iter()
    .zip(1..)
    {
        registry.compose(&names, Form::Reshape, move |a| {
            ensure!(a.get::<usize>("num_args")?.is_none_or(|count| count == 1), "mxrs has it only for one array");
            steps(move |g| at_least(g, Input(0), rank))
        });
    }
    registry.compose(&["_npi_advanced_indexing_multiple"], Form::Takes(2), |_| {
        steps(|g| g.apply(op::GatherNd::new(), &[Input(0), Input(1)]))
    });
    registry.compose(&["_npi_stack"], Form::Variadic, |a| {
        let axis = a.or("axis", 0)?;
        steps(move |g| g.promoted_inputs().and_then(|parts| g.apply(op::Stack::new(parts.len()).axis(axis), &parts)))
    });
    registry.compose(&["_npi_pad"], Form::Takes(1), |a| {
        // A tuple of pairs.
        let widths = a.require::<String>("pad_width")?.replace(['(', ')', '[', ']'], "");
        let Some(widths) = <Vec<usize> as crate::attributes::Attribute>::read(&widths) else {
            bail!("its pad_width must be pairs of whole numbers that are not negative");
        };
        let mode = a.or("mode", Padding::Constant)?;
        let value = a.get("constant_values")?.or(a.get("constant_value")?).unwrap_or(0.0);
        ensure!(a.get::<String>("reflect_type")?.is_none_or(|it| it == "even"), "its reflect_type must be even");
        let plain_mode = match mode {
            Padding::Constant => Some(op::PadMode::Constant),
            Padding::Edge => Some(op::PadMode::Edge),
            Padding::Reflect => Some(op::PadMode::Reflect),
            Padding::Symmetric | Padding::Maximum | Padding::Minimum => None,
        };
        steps_of(plain_mode.map(|mode| NumpyFunction::Pad { widths: widths.clone(), mode, value }), move |g| {
            pad(g, &widths, mode, value)
        })
    });
    registry.order("_npi_concatenate", "num_args dim");
    registry.order("_npi_stack", "axis num_args");
    registry.order("_npi_pad", "pad_width mode constant_value reflect_type");
}
