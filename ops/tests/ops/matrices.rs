use mxrs_ops::Array;
use proptest::prelude::*;

use crate::common::*;

#[test]
fn a_matrix_that_cannot_be_factorised_is_named() {
    let stack = array(&[2.0, 0.0, 0.0, 2.0, 1.0, 0.0, 3.0, 0.0], &[2, 2, 2]);
    let causes = [("potrf", "not positive definite"), ("potri", "singular"), ("inverse", "singular")];
    for (name, cause) in causes {
        let error = call(&format!("linalg_{name}"), &[&stack]).wait().unwrap_err();
        assert!(error.to_string().contains(&format!("matrix 1 is {cause}")), "{error}");
    }
}

#[test]
fn a_singular_matrix_has_a_determinant() {
    let inputs = [array(&[1.0, 2.0, 2.0, 4.0], &[2, 2])];
    let outputs = forward(&parse("linalg_slogdet"), &inputs).unwrap();
    assert_eq!(outputs.iter().flat_map(read).collect::<Vec<_>>(), [0.0, f64::NEG_INFINITY]);
}

#[test]
fn a_stack_of_many_tasks_is_inverted_in_both_ways() {
    let roots = scattered(&[40, 30, 60], 1);
    let identity = call("linalg_makediag", &[&full(&[40, 30], 1.0)]);
    let definite = call("linalg_gemm transpose_b=True", &[&roots, &roots, &identity]);
    let factor = call("linalg_potrf", &[&definite]);
    for inverse in [call("linalg_potri", &[&factor]), call("linalg_inverse", &[&definite])] {
        assert_close("product", &read(&call("linalg_gemm2", &[&definite, &inverse])), &read(&identity), 1e-9);
    }
}

fn product(left: &Array, right: &Array) -> Array {
    call("_npi_matmul", &[left, right])
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn factors_multiply_to_their_matrix(rows in 1..5usize, more in 0..3usize, seed in 0..99usize) {
        let a = call("sin", &[&call("_mul_scalar scalar=40", &[&scattered(&[rows, rows + more], seed)])]);
        let factors = |text: &str, x: &Array| forward(&parse(text), std::slice::from_ref(x)).unwrap();
        let same = |what: &str, x: Array, y: &Array| assert_close(what, &read(&x), &read(y), 1e-8);
        let scaled = |x: &Array, columns: &Array| call("_npi_multiply", &[x, columns]);
        let (lq, svd) = (factors("_linalg_gelqf", &a), factors("_npi_svd", &a));
        same("lq", product(&lq[1], &lq[0]), &a);
        same("svd", product(&scaled(&svd[0], &svd[1]), &svd[2]), &a);
        for inverse in [call("_npi_pinv_scalar_rcond rcond=1e-12", &[&a]), call("_npi_pinv", &[&a, &full(&[], 1e-12)])] {
            same("pinv", product(&product(&a, &inverse), &a), &a);
        }
        let symmetric = product(&a, &call("transpose", &[&a]));
        let (by_rows, by_columns) = (factors("_linalg_syevd", &symmetric), factors("_npi_eigh", &symmetric));
        let as_columns = vec![by_rows[1].clone(), call("transpose", &[&by_rows[0]])];
        for (name, pair) in [("syevd", as_columns), ("eigh", by_columns), ("eig", factors("_npi_eig", &symmetric))] {
            same(name, product(&symmetric, &pair[1]), &scaled(&pair[1], &pair[0]));
        }
        for name in ["_npi_eigvals", "_npi_eigvalsh"] {
            same(name, call("sort", &[&call(name, &[&symmetric])]), &by_rows[1]);
        }
    }
}
