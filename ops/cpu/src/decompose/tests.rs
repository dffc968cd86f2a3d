use proptest::prelude::*;

use super::*;

fn transposed(a: &[f64], width: usize) -> Vec<f64> {
    let rows = a.len() / width;
    (0..a.len()).map(|at| a[at % rows * width + at / rows]).collect()
}

fn product(a: &[f64], b: &[f64], width: usize) -> Vec<f64> {
    let depth = b.len() / width;
    let element = |at: usize| (0..depth).map(|k| a[at / width * depth + k] * b[k * width + at % width]).sum();
    (0..a.len() / depth * width).map(element).collect()
}

fn scaled_rows(a: &[f64], factors: &[f64]) -> Vec<f64> {
    a.chunks(a.len() / factors.len()).zip(factors).flat_map(|(row, by)| row.iter().map(move |x| x * by)).collect()
}

#[track_caller]
fn assert_near(found: &[f64], wanted: &[f64], size: f64) {
    assert!(found.iter().zip(wanted).all(|(a, b)| (a - b).abs() <= 1e-11 * size), "{found:?} is not {wanted:?}");
}

#[track_caller]
fn assert_orthonormal(a: &[f64], width: usize) {
    let rows = a.len() / width;
    assert_near(&product(a, &transposed(a, width), rows), &identity(rows, rows), 1.0);
}

/// A matrix that is no taller than wide, its width and its scale. Small whole numbers make ranks low and values repeat.
fn matrices() -> impl Strategy<Value = (Vec<f64>, usize, f64)> {
    (1..9usize, 0..4usize, 0..3usize, prop::sample::select(vec![1.0, 1e-200, 1e200])).prop_flat_map(
        |(rows, more, kind, scale)| {
            let element = (-1.0..1.0).prop_map(move |x: f64| [x, x.round(), (x * 0.6).round()][kind] * scale);
            (prop::collection::vec(element, rows * (rows + more)), Just(rows + more), Just(scale))
        },
    )
}

proptest! {
    #![proptest_config(crate::testing::seeded(400))]

    #[test]
    fn lq_and_svd_give_the_matrix_back((a, width, scale) in matrices()) {
        let [q, l] = lq(a.clone(), width);
        assert_orthonormal(&q, width);
        assert_near(&product(&l, &q, width), &a, scale);

        let [u, s, v] = svd(a.clone(), width).unwrap();
        assert_orthonormal(&u, s.len());
        assert_orthonormal(&v, width);
        assert!(s.iter().rev().is_sorted() && s[s.len() - 1] >= 0.0);
        assert_near(&product(&u, &scaled_rows(&v, &s), width), &a, scale);
    }

    #[test]
    fn eigenvectors_keep_their_directions((a, width, scale) in matrices()) {
        let side = a.len() / width;
        let square: Vec<_> = a.chunks(width).flat_map(|row| &row[..side]).copied().collect();
        let symmetric: Vec<_> = square.iter().zip(transposed(&square, side)).map(|(a, b)| a + b).collect();
        let [vectors, values] = symmetric_eigen(&symmetric, side).unwrap();
        assert_orthonormal(&vectors, side);
        assert!(values.is_sorted());
        assert_near(&product(&vectors, &symmetric, side), &scaled_rows(&vectors, &values), scale);

        // Scaling the rows by positive numbers keeps the eigenvalues real.
        let lopsided = scaled_rows(&symmetric, &Vec::from_iter((1..=side).map(|row| row as f64)));
        let [vectors, values] = eigen(lopsided.clone(), side).unwrap();
        vectors.chunks(side).for_each(|vector| assert_orthonormal(vector, side));
        assert_near(&product(&vectors, &transposed(&lopsided, side), side), &scaled_rows(&vectors, &values), scale);
    }
}

#[test]
fn a_small_singular_value_keeps_its_digits() {
    let [_, s, _] = svd(vec![1.0, 1.0, 1e-12, -1e-12], 2).unwrap();
    assert_near(&[s[0], s[1] * 1e12], &[2f64.sqrt(); 2], 1.0);
}

#[test]
fn a_rotation_and_a_nan_have_no_real_eigenvalues() {
    assert!(eigen(vec![0.0, 1.0, -1.0, 0.0], 2).is_none());
    assert!(symmetric_eigen(&[1.0, 0.0, f64::NAN, 1.0], 2).is_none());
}
