//! Factorisations of one matrix, in f64 and row by row.

use std::sync::atomic::{AtomicUsize, Ordering};

use mxrs_cpu::rows::{add_scaled, for_rows};

use crate::op::prelude::*;

/// A matrix with rows of `columns` elements, or its transpose.
pub(super) fn widened<T: Number>(matrix: &[T], columns: usize, transposed: bool) -> Vec<f64> {
    let rows = matrix.len() / columns;
    (0..matrix.len()).map(|at| matrix[if transposed { at % rows * columns + at / rows } else { at }].as_f64()).collect()
}

/// Turns each matrix into what `body` gives, in parallel. Where it gives nothing the result is zeros, and the first
/// such matrix is returned.
pub(super) fn map_matrices<T: Number>(
    x: &[T],
    side: usize,
    y: &mut [T],
    body: impl Fn(Vec<f64>) -> Option<Vec<f64>> + Sync,
) -> Option<usize> {
    let (failed, size) = (AtomicUsize::new(usize::MAX), side * side);
    for_rows(y, size, |index, y| match body(widened(&x[index * size..][..size], side, false)) {
        Some(result) => narrow(&result, y),
        None => {
            y.fill(T::default());
            failed.fetch_min(index, Ordering::Relaxed);
        }
    });
    Some(failed.into_inner()).filter(|&index| index != usize::MAX)
}

/// Adds a multiple of one row to another.
fn add_row(matrix: &mut [f64], width: usize, factor: f64, from: usize, to: usize, skipped: usize) {
    let rows = [from, to].map(|row| row * width + skipped..(row + 1) * width);
    let [from, to] = matrix.get_disjoint_mut(rows).expect("the rows differ");
    add_scaled(factor, from, to);
}

/// Turns `b` into the `x` of `a x = b`, reading only one triangle of `a`.
pub(super) fn substitute(a: &[f64], side: usize, lower: bool, b: &mut [f64]) {
    let width = b.len() / side;
    for row in (0..side).map(|step| if lower { step } else { side - 1 - step }) {
        for known in if lower { 0..row } else { row + 1..side } {
            add_row(b, width, -a[row * side + known], known, row, 0);
        }
        b[row * width..][..width].iter_mut().for_each(|x| *x /= a[row * side + row]);
    }
}

/// The lower factor, from the lower triangle, if the matrix is positive definite. A NaN passes on.
pub(super) fn cholesky(mut a: Vec<f64>, side: usize) -> Option<Vec<f64>> {
    for row in 0..side {
        for column in 0..=row {
            let known: f64 = a[row * side..][..column].iter().zip(&a[column * side..]).map(|(a, b)| a * b).sum();
            let rest = a[row * side + column] - known;
            if column == row && rest <= 0.0 {
                return None;
            }
            a[row * side + column] = if column == row { rest.sqrt() } else { rest / a[column * side + column] };
        }
        a[row * side..][row + 1..side].fill(0.0);
    }
    Some(a)
}

/// Makes `a` upper triangular, with partial pivoting, and does the same to the rows of `b`, which may be empty.
/// Gives the sign of the exchanges, unless the matrix is singular.
fn eliminate(a: &mut [f64], side: usize, b: &mut [f64]) -> Option<f64> {
    let (mut sign, width) = (1.0, b.len() / side);
    for step in 0..side {
        let size = |row: &usize| a[row * side + step].abs();
        let pivot = (step..side).rev().max_by(|a, b| size(a).total_cmp(&size(b))).filter(|row| size(row) != 0.0)?;
        if pivot != step {
            (0..side).for_each(|column| a.swap(step * side + column, pivot * side + column));
            (0..width).for_each(|column| b.swap(step * width + column, pivot * width + column));
            sign = -sign;
        }
        for row in step + 1..side {
            let factor = -a[row * side + step] / a[step * side + step];
            add_row(a, side, factor, step, row, step + 1);
            if width > 0 {
                add_row(b, width, factor, step, row, 0);
            }
        }
    }
    Some(sign)
}

pub(super) fn inverse(mut a: Vec<f64>, side: usize) -> Option<Vec<f64>> {
    let mut result: Vec<_> = (0..a.len()).map(|at| f64::from(at % (side + 1) == 0)).collect();
    eliminate(&mut a, side, &mut result)?;
    substitute(&a, side, false, &mut result);
    Some(result)
}

/// Numbers whose product is the determinant.
pub(super) fn determinant_factors(mut a: Vec<f64>, side: usize) -> Vec<f64> {
    let Some(sign) = eliminate(&mut a, side, &mut []) else { return vec![0.0] };
    a.into_iter().step_by(side + 1).chain([sign]).collect()
}
