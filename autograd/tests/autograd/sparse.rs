//! Sparse arrays, against the answers that `fixtures/sparse/make.py` got from MXNet.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use mxrs_autograd::sparse::StorageType::{Csr, Dense, RowSparse};
use mxrs_autograd::sparse::{self, AnyArray};
use mxrs_autograd::{Context, DType, GradReq, NDArray, Op, Result, backward, record};

const CPU: Context = Context::cpu(0);

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/sparse/answers.params")
}

fn answers() -> HashMap<String, AnyArray> {
    sparse::load(fixture()).unwrap().into_iter().collect()
}

fn dense(array: &AnyArray) -> NDArray {
    array.to_dense(CPU).unwrap()
}

#[track_caller]
fn assert_close(actual: &NDArray, expected: &NDArray, tolerance: f64) {
    let [a, b] = [actual, expected].map(|array| array.astype(DType::F64).unwrap().to_vec::<f64>().unwrap());
    assert_eq!(actual.shape(), expected.shape());
    assert!(a.iter().zip(&b).all(|(a, b)| (a - b).abs() <= tolerance), "{a:?} is not {b:?}");
}

#[test]
fn saving_what_was_loaded_gives_mxnets_bytes() -> Result<()> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("sparse-{}.params", std::process::id()));
    sparse::save(&path, &sparse::load(fixture())?)?;
    let saved = std::fs::read(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert_eq!(saved, std::fs::read(fixture()).unwrap());
    Ok(())
}

#[test]
fn tostype_gives_mxnets_parts_from_every_type() -> Result<()> {
    let answers = answers();
    for from in ["dense", "csr", "row_sparse"].map(|name| &answers[name]) {
        assert_close(&dense(&from.tostype(Dense)?), &dense(&answers["dense"]), 0.0);
        for stype in [Csr, RowSparse] {
            let (ours, theirs) = (from.tostype(stype)?, &answers[stype.name()]);
            assert_eq!((ours.stype(), ours.spec()), (stype, theirs.spec()));
            assert_close(&ours.data()?, &theirs.data()?, 0.0);
            assert_close(&ours.indices()?, &theirs.indices()?, 0.0);
        }
        assert_close(&from.tostype(Csr)?.indptr()?, &answers["csr"].indptr()?, 0.0);
    }
    Ok(())
}

#[test]
fn parts_make_the_same_array() -> Result<()> {
    let answers = answers();
    let (csr, rows, expected) = (&answers["csr"], &answers["row_sparse"], dense(&answers["dense"]));
    assert_close(&dense(&sparse::csr_matrix(&csr.data()?, &csr.indices()?, &csr.indptr()?, [7, 9])?), &expected, 0.0);
    assert_close(&dense(&sparse::row_sparse_array(&rows.data()?, &rows.indices()?, [7, 9])?), &expected, 0.0);
    let too_narrow = sparse::csr_matrix(&csr.data()?, &csr.indices()?, &csr.indptr()?, [7, 2]);
    assert!(too_narrow.unwrap_err().to_string().contains("out of range for 2 columns"));
    assert!(rows.indptr().is_err() && answers["dense"].data().is_err());
    Ok(())
}

#[test]
fn products_and_their_gradients_are_mxnets() -> Result<()> {
    let answers = answers();
    for (name, multiply) in [("dot", AnyArray::dot as fn(&_, &_) -> _), ("transposed", AnyArray::transposed_dot)] {
        for (dtype, tolerance) in [(DType::F32, 1e-6), (DType::F64, 1e-6), (DType::F16, 1e-2)] {
            let part = |part: &str| dense(&answers[&format!("{name}:{part}")]).astype(dtype);
            for stype in [Csr, RowSparse] {
                let (matrix, rhs) = (dense(&answers["dense"]).astype(dtype)?.tostype(stype)?, part("rhs")?);
                rhs.attach_grad(GradReq::Write)?;
                let product = record(|| multiply(&matrix, &rhs))?;
                backward(&[(&product, &part("head")?)])?;
                assert_close(&product, &part("out")?, tolerance);
                assert_close(&rhs.grad()?, &part("grad")?, tolerance);
            }
        }
    }
    let error = answers["csr"].dot(&NDArray::ones([7, 2], CPU)?).unwrap_err().to_string();
    assert!(error.contains("needs 9 rows") && error.contains("(7, 2)"), "{error}");
    Ok(())
}

#[test]
fn a_product_that_is_split_into_tasks_has_every_row() -> Result<()> {
    let (height, width, columns) = (301, 203, 17);
    let at = |index: usize| if index % 7 < 2 { (index % 5) as f32 } else { 0.0 };
    let values: Vec<_> = (0..height * width).map(at).collect();
    let matrix = NDArray::from_slice(&values, [height, width], CPU)?;
    let csr = matrix.tostype(Csr)?;
    let counting =
        |rows: usize| NDArray::from_slice(&Vec::from_iter((0..rows * columns).map(at)), [rows, columns], CPU);
    let dot = |transposed, rhs: &NDArray| matrix.apply(Op::parse("dot", [("transpose_a", transposed)])?, &[rhs]);
    assert_close(&csr.dot(&counting(width)?)?, &dot("0", &counting(width)?)?, 0.0);
    assert_close(&csr.transposed_dot(&counting(height)?)?, &dot("1", &counting(height)?)?, 0.0);

    let nothing = NDArray::zeros([3, 2], CPU)?.tostype(Csr)?;
    assert_eq!(nothing.dot(&NDArray::ones([2], CPU)?)?.to_vec::<f32>()?, [0.0; 3]);
    Ok(())
}

#[test]
fn the_operators_of_symbol_files_give_mxnets_values() -> Result<()> {
    let answers = answers();
    let x = dense(&answers["dense"]);
    let kept = x.apply(Op::parse("_sparse_retain", [])?, &[&dense(&answers["kept"])])?;
    assert_close(&kept, &dense(&answers["retain"]), 0.0);
    assert_close(&x.apply(Op::parse("_square_sum", [("axis", "1")])?, &[])?, &dense(&answers["square_sum"]), 1e-6);
    assert_close(&x.apply(Op::parse("cast_storage", [("stype", "csr")])?, &[])?, &x, 0.0);
    assert_close(&x.apply(Op::parse("_sparse_clip", [("a_min", "0"), ("a_max", "9")])?, &[])?, &x.relu()?, 0.0);
    Ok(())
}

#[test]
fn rows_are_set_and_retained_in_every_storage_type() -> Result<()> {
    let matrix = |values: &[f32]| NDArray::from_slice(values, [values.len() / 2, 2], CPU);
    let rows = |indices: &[i32]| NDArray::from_slice(indices, [indices.len()], CPU);
    for stype in [Dense, RowSparse, Csr] {
        let mut array = matrix(&[1.0, 0.0, 0.0, 0.0, 2.0, 3.0, 0.0, 4.0])?.tostype(stype)?;
        array.set_rows(&rows(&[2, 1])?, &matrix(&[5.0, 0.0, 6.0, 7.0])?)?;
        for wrong in [[0, 4], [0, 0]] {
            assert!(array.set_rows(&rows(&wrong)?, &matrix(&[9.0; 4])?).is_err());
        }
        assert_eq!(array.stype(), stype);
        assert_eq!(dense(&array).to_vec::<f32>()?, [1.0, 0.0, 6.0, 7.0, 5.0, 0.0, 0.0, 4.0]);
        let kept = array.retain(&rows(&[3, 1, 3])?)?;
        assert_eq!(
            (kept.indices()?.to_vec::<i64>()?, kept.data()?.to_vec::<f32>()?),
            (vec![1, 3], vec![6.0, 7.0, 0.0, 4.0])
        );
        assert!(array.retain(&rows(&[4])?).is_err());
    }
    Ok(())
}
