//! Orthogonal decompositions of one matrix, in f64. Matrices are stored row by row, and so are their vectors.

use crate::rows::add_scaled;

/// The shifted steps that one eigenvalue may take. A real one takes about three.
const MOST_STEPS: usize = 90;
/// Jacobi's sweeps converge quadratically, and here start near the end.
const MOST_SWEEPS: usize = 30;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a_quads, a_rest), (b_quads, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let add = |sums: [f64; 4], (a, b): (&[f64; 4], &[f64; 4])| std::array::from_fn(|at| sums[at] + a[at] * b[at]);
    let sums = a_quads.iter().zip(b_quads).fold([0.0; 4], add);
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

fn identity(rows: usize, columns: usize) -> Vec<f64> {
    (0..rows * columns).map(|at| f64::from(at / columns == at % columns)).collect()
}

/// Brings the largest element near one, so that no square overflows, and returns the power of two that undoes it.
fn scale_down(a: &mut [f64]) -> Option<f64> {
    let largest = a.iter().try_fold(0.0, |largest: f64, x| x.is_finite().then(|| largest.max(x.abs())))?;
    let scale = largest.max(f64::MIN_POSITIVE).log2().floor().min(1023.0).exp2();
    a.iter_mut().for_each(|x| *x /= scale);
    Some(scale)
}

/// The unit normal of the mirror that takes `x` onto the first axis, with LAPACK's sign. `None` if it lies there.
fn reflector(mut x: Vec<f64>) -> Option<Vec<f64>> {
    x[1..].iter().find(|&&x| x != 0.0)?;
    scale_down(&mut x)?;
    x[0] += dot(&x, &x).sqrt().copysign(x[0]);
    let length = dot(&x, &x).sqrt();
    Some(x.into_iter().map(|x| x / length).collect())
}

/// Mirrors the end of each row.
fn reflect_rows(rows: &mut [f64], width: usize, normal: &[f64]) {
    for row in rows.chunks_mut(width).map(|row| &mut row[width - normal.len()..]) {
        add_scaled(-2.0 * dot(row, normal), normal, row);
    }
}

/// Mirrors the end of each column.
fn reflect_columns(a: &mut [f64], width: usize, normal: &[f64]) {
    let (first, mut sums) = (a.len() - normal.len() * width, vec![0.0; width]);
    a[first..].chunks(width).zip(normal).for_each(|(row, &share)| add_scaled(share, row, &mut sums));
    a[first..].chunks_mut(width).zip(normal).for_each(|(row, &share)| add_scaled(-2.0 * share, &sums, row));
}

fn rotate(a: &mut f64, b: &mut f64, (cos, sin): (f64, f64)) {
    (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
}

fn rotate_rows(a: &mut [f64], starts: [usize; 2], len: usize, turn: (f64, f64)) {
    let (upper, lower) = a.split_at_mut(starts[1]);
    upper[starts[0]..][..len].iter_mut().zip(lower).for_each(|(a, b)| rotate(a, b, turn));
}

/// `[q, l]` with `a = l q`, where `l` is lower triangular and `q`'s rows are orthonormal. `a` is no taller than wide.
pub fn lq(mut a: Vec<f64>, width: usize) -> [Vec<f64>; 2] {
    let (rows, mut normals) = (a.len() / width, Vec::new());
    for row in 0..rows {
        if let Some(normal) = reflector(a[row * width..][row..width].to_vec()) {
            reflect_rows(&mut a[row * width..], width, &normal);
            normals.push((row, normal));
        }
    }
    let mut q = identity(rows, width);
    normals.iter().rev().for_each(|(row, normal)| reflect_rows(&mut q[row * width..], width, normal));
    let lower = |at: usize| if at % rows <= at / rows { a[at / rows * width + at % rows] } else { 0.0 };
    [q, (0..rows * rows).map(lower).collect()]
}

/// Makes `a` upper triangular in the orthonormal basis that it returns, by Hessenberg's form and shifted QR steps.
/// `None` if an eigenvalue is not real. A symmetric matrix becomes diagonal, for less work.
fn schur(a: &mut [f64], side: usize, is_symmetric: bool) -> Option<Vec<f64>> {
    let (mut basis, size) = (identity(side, side), dot(a, a).sqrt());
    for column in 0..side.saturating_sub(2) {
        if let Some(normal) = reflector((column + 1..side).map(|row| a[row * side + column]).collect()) {
            reflect_columns(a, side, &normal);
            reflect_rows(a, side, &normal);
            reflect_columns(&mut basis, side, &normal);
        }
    }
    let reach = if is_symmetric { 1 } else { side };
    let is_outside = |at: &usize| at / side > at % side + 1 || at % side > at / side + reach;
    (0..a.len()).filter(is_outside).for_each(|at| a[at] = 0.0);

    let (mut last, mut steps) = (side - 1, 0);
    while last > 0 {
        // Rounding can part a repeated eigenvalue into a pair that is only just complex.
        let noise = size * if steps < MOST_STEPS / 2 { f64::EPSILON } else { f64::EPSILON.sqrt() };
        let first = (1..=last).rev().find(|&row| a[row * side + row - 1].abs() <= noise).unwrap_or(0);
        if first > 0 {
            a[first * side + first - 1] = 0.0;
        }
        if first == last {
            (last, steps) = (last - 1, 0);
            continue;
        }
        steps = Some(steps + 1).filter(|&steps| steps <= MOST_STEPS)?;
        let corner = last * side + last;
        let (half, product) = ((a[corner - side - 1] - a[corner]) / 2.0, a[corner - side] * a[corner - 1]);
        // Wilkinson's shift, and now and then another, which breaks a cycle.
        let shift = a[corner]
            + match half * half + product {
                _ if steps % 10 == 0 => 0.75 * a[corner - 1].abs(),
                square if square > 0.0 => -product / (half + square.sqrt().copysign(half)),
                _ => half,
            };
        let mut pair = (a[first * side + first] - shift, a[(first + 1) * side + first]);
        for row in first..last {
            let (length, start) = (pair.0.hypot(pair.1), row.saturating_sub(1).max(first));
            let turn = if length > 0.0 { (pair.0 / length, pair.1 / length) } else { (1.0, 0.0) };
            rotate_rows(a, [row, row + 1].map(|row| row * side + start), side.min(row + 2 + reach) - start, turn);
            for crossed in row.saturating_sub(reach)..=last.min(row + 2) {
                rotate_rows(a, [row, row + 1].map(|column| crossed * side + column), 1, turn);
            }
            rotate_rows(&mut basis, [row * side, (row + 1) * side], side, turn);
            if row + 2 <= last {
                pair = (a[(row + 1) * side + row], a[(row + 2) * side + row]);
            }
        }
    }
    Some(basis)
}

/// The sign that makes a vector's first largest element positive.
fn orientation(vector: &[f64]) -> f64 {
    vector.iter().rev().max_by(|a, b| a.abs().total_cmp(&b.abs())).map_or(1.0, |largest| largest.signum())
}

fn reordered(rows: &[f64], order: &[usize]) -> Vec<f64> {
    let width = rows.len() / order.len();
    order.iter().flat_map(|&row| &rows[row * width..][..width]).copied().collect()
}

/// `[vectors, values]` of the symmetric matrix that has this lower triangle, in ascending order. `None` if an element
/// is not finite.
pub fn symmetric_eigen(lower: &[f64], side: usize) -> Option<[Vec<f64>; 2]> {
    let mirrored = |at: usize| lower[(at / side).max(at % side) * side + (at / side).min(at % side)];
    let mut a: Vec<_> = (0..lower.len()).map(mirrored).collect();
    let scale = scale_down(&mut a)?;
    let mut vectors = schur(&mut a, side, true)?;
    for vector in vectors.chunks_mut(side) {
        let sign = orientation(vector);
        vector.iter_mut().for_each(|x| *x *= sign);
    }
    let (values, mut order) = (Vec::from_iter(a.iter().step_by(side + 1).map(|x| x * scale)), Vec::from_iter(0..side));
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    Some([reordered(&vectors, &order), reordered(&values, &order)])
}

/// `[vectors, values]` of any square matrix. `None` if an element is not finite or a value is not real.
pub fn eigen(mut a: Vec<f64>, side: usize) -> Option<[Vec<f64>; 2]> {
    let scale = scale_down(&mut a)?;
    let (basis, mut vectors) = (schur(&mut a, side, false)?, vec![0.0; a.len()]);
    for (index, vector) in vectors.chunks_mut(side).enumerate() {
        let (value, mut shares) = (a[index * side + index], vec![1.0; index + 1]);
        for row in (0..index).rev() {
            let gap = Some(value - a[row * side + row]).filter(|gap| gap.abs() > f64::EPSILON);
            shares[row] = dot(&a[row * side..][row + 1..=index], &shares[row + 1..]) / gap.unwrap_or(f64::EPSILON);
            scale_down(&mut shares[row..])?;
        }
        basis.chunks(side).zip(shares).for_each(|(direction, share)| add_scaled(share, direction, vector));
        let length = dot(vector, vector).sqrt() * orientation(vector);
        vector.iter_mut().for_each(|x| *x /= length);
    }
    Some([vectors, a.iter().step_by(side + 1).map(|x| x * scale).collect()])
}

/// `[u, s, v]` with `a = u diag(s) v` and `s` descending. `a` is no taller than wide. `None` if an element is not finite.
///
/// The eigenvectors of `a aᵀ` make the rows nearly orthogonal, and Jacobi's rotations win back what squaring has lost.
pub fn svd(mut a: Vec<f64>, width: usize) -> Option<[Vec<f64>; 3]> {
    let (scale, rows) = (scale_down(&mut a)?, a.len() / width);
    let product =
        |a: &[f64], first: usize, second: usize| dot(&a[first * width..][..width], &a[second * width..][..width]);
    let gram = |at: usize| if at % rows <= at / rows { product(&a, at / rows, at % rows) } else { 0.0 };
    let [mut left, _] = symmetric_eigen(&(0..rows * rows).map(gram).collect::<Vec<_>>(), rows)?;
    let mut b = vec![0.0; a.len()];
    for (row, shares) in b.chunks_mut(width).zip(left.chunks(rows)) {
        a.chunks(width).zip(shares).for_each(|(source, &share)| add_scaled(share, source, row));
    }
    let mut squares: Vec<_> = (0..rows).map(|row| product(&b, row, row)).collect();
    let noise = f64::EPSILON * (width as f64).sqrt();
    for _ in 0..MOST_SWEEPS {
        let mut has_turned = false;
        for (first, second) in (0..rows).flat_map(|second| (0..second).map(move |first| (first, second))) {
            let shared = product(&b, first, second);
            if shared.abs() > noise * (squares[first] * squares[second]).sqrt().max(noise * noise) {
                let (sin, cos) = ((2.0 * shared / (squares[first] - squares[second])).atan() / 2.0).sin_cos();
                rotate_rows(&mut b, [first * width, second * width], width, (cos, sin));
                rotate_rows(&mut left, [first * rows, second * rows], rows, (cos, sin));
                (squares[first], squares[second]) = (product(&b, first, first), product(&b, second, second));
                has_turned = true;
            }
        }
        if !has_turned {
            break;
        }
    }
    let mut order = Vec::from_iter(0..rows);
    order.sort_by(|&a, &b| squares[b].total_cmp(&squares[a]));
    // Dividing the rows by their lengths would leave no direction for those that are zero.
    let (left, [mut v, lower]) = (reordered(&left, &order), lq(reordered(&b, &order), width));
    for (vector, length) in v.chunks_mut(width).zip(lower.iter().step_by(rows + 1)) {
        vector.iter_mut().for_each(|x| *x *= length.signum());
    }
    let u = (0..rows * rows).map(|at| left[at % rows * rows + at / rows]).collect();
    Some([u, order.iter().map(|&row| squares[row].sqrt() * scale).collect(), v])
}

#[cfg(test)]
mod tests;
