//! Operators that read or make diagonals.

use super::prelude::*;
use crate::attributes::Reader;

fn read_diagonal(a: &mut Reader<'_, '_>) -> Result<op::Diag> {
    let (offset, rows, columns) = (a.get("offset")?, a.get("axis1")?, a.get("axis2")?);
    Ok(op::Diag::new().k(offset.unwrap_or(0)).axis1(rows.unwrap_or(0)).axis2(columns.unwrap_or(1)))
}

fn diagonal(g: &mut Rule<'_>, op: &op::Diag) -> Result<Slot> {
    let shape = g.shape(Input(0));
    ensure!(shape.len() >= 2, "its input must have at least two axes, not shape {shape}");
    let (rows, columns) = (axis_of(op.axis1, &shape)?, axis_of(op.axis2, &shape)?);
    if rows == columns
        || op.k == 0
        || op.k.unsigned_abs() < shape[if op.k < 0 { rows } else { columns }] && shape.size() > 0
    {
        return g.apply(op.clone(), &[Input(0)]);
    }
    // As in NumPy, a diagonal outside the matrix is empty.
    let (row, column) = (op.k.min(0).unsigned_abs(), op.k.max(0).unsigned_abs());
    let len = shape[rows].saturating_sub(row).min(shape[columns].saturating_sub(column));
    let others = (0..shape.len()).filter(|&axis| axis != rows && axis != columns).map(|axis| shape[axis]);
    g.filled(&others.chain([len]).collect::<Shape>(), 0.0, g.dtype(Input(0)))
}

fn with_diagonal(g: &mut Rule<'_>, vector: Slot, k: isize) -> Result<Slot> {
    match g.spec(vector).size() {
        0 => g.filled(&[k.unsigned_abs(); 2], 0.0, g.dtype(vector)),
        _ => g.apply(op::Diag::new().k(k), &[vector]),
    }
}

pub(super) fn register(registry: &mut Registry) {
    registry.compose(&["_npi_diagonal", "_np_diagonal"], Form::Takes(1), |a| {
        let op = read_diagonal(a)?;
        steps(move |g| diagonal(g, &op))
    });
    registry.compose(&["_npi_trace", "_np_trace"], Form::Takes(1), |a| {
        let op = read_diagonal(a)?;
        steps(move |g| {
            let x = diagonal(g, &op)?;
            let (shape, last) = (g.shape(x), g.shape(x).len() - 1);
            g.sum(x, [last]).and_then(|y| g.reshape(y, shape[..last].to_vec().into()))
        })
    });
    registry.compose(&["_npi_diag", "_np_diag"], Form::Takes(1), |a| {
        let k = a.or("k", 0)?;
        steps(move |g| {
            let shape = g.shape(Input(0));
            ensure!(matches!(shape.len(), 1 | 2), "its input must have one or two axes, not shape {shape}");
            if shape.len() == 1 { with_diagonal(g, Input(0), k) } else { diagonal(g, &op::Diag::new().k(k)) }
        })
    });
    registry.compose(&["_npi_diagflat", "_np_diagflat"], Form::Takes(1), |a| {
        let k = a.or("k", 0)?;
        steps(move |g| g.flattened(Input(0)).and_then(|x| with_diagonal(g, x, k)))
    });
}
