//! Sparse arrays as a graph's inputs.

use mxrs_graph::{Array, Bindings, Result, SparseArray, StorageType, Symbol};

use crate::common::*;

fn longs(values: &[i64]) -> Array {
    Array::from_slice(values, [values.len()], CPU).unwrap()
}

#[test]
fn a_matrix_that_only_dot_reads_is_never_dense() -> Result<()> {
    let (height, width) = (40_000, 50_000);
    let starts: Vec<_> = (0..=height as i64).map(|row| row.min(2)).collect();
    let x = SparseArray::csr(&vector(&[2.0, 3.0]), &longs(&[49_999, 4]), &longs(&starts), [height, width])?;
    let weight = Array::from_slice(&Vec::from_iter((0..width).map(|row| row as f32)), [width, 1], CPU)?;
    let gradient = weight.copy_to(CPU)?;
    let bindings = Bindings::new().sparse_arguments([("x", x)]).arguments([("w", weight)]);

    let product = node("product", "_sparse_dot", &[&var("x"), &var("w")]);
    let mut executor = product.bind(CPU, bindings.clone().gradients([("w", gradient.clone())]))?;
    assert_eq!(read(&executor.forward(true)?[0])[..3], [99_998.0, 12.0, 0.0]);
    executor.backward(&[])?;
    let gradient = read(&gradient);
    assert_eq!((gradient[4], gradient[49_999], gradient.iter().sum()), (3.0, 2.0, 5.0));

    assert_fails(node("other", "relu", &[&var("x")]).bind(CPU, bindings), &["\"x\"", "once dense", "limit"]);
    Ok(())
}

#[test]
fn sparse_inputs_give_what_dense_ones_do() -> Result<()> {
    let x = Array::from_slice(&[0f32, 2.0, 0.0, 0.0, 0.0, 0.0, -1.0, 0.0, 3.0], [3, 3], CPU)?;
    let w = array(&scattered(x.shape(), 1), x.shape(), x.dtype());
    let outputs = ["dot", "dot transpose_a=1", "dot transpose_b=1", "elemwise_mul"]
        .map(|op| node(op, op, &[&var("x"), &var("w")]));
    let symbol = Symbol::group(&outputs);
    let expected = one_by_one(&symbol, &[("x".into(), x.clone()), ("w".into(), w.clone())].into(), false);
    for stype in [StorageType::Csr, StorageType::RowSparse] {
        let both = [("x", SparseArray::from_dense(&x, stype)?), ("w", SparseArray::from_dense(&w, stype)?)];
        assert_agree(&symbol.bind(CPU, Bindings::new().sparse_arguments(both))?.forward(false)?, &expected);
    }
    Ok(())
}

#[test]
fn the_next_batch_takes_the_place_of_the_last() -> Result<()> {
    let batch = |values: [f32; 2]| SparseArray::from_dense(&Array::from_slice(&values, [1, 2], CPU)?, StorageType::Csr);
    let symbol = Symbol::group(&[node("product", "dot", &[&var("x"), &var("w")]), node("sum", "sum", &[&var("x")])]);
    let weight = Array::from_slice(&[2f32, 3.0], [2, 1], CPU)?;
    let mut executor = symbol
        .bind(CPU, Bindings::new().sparse_arguments([("x", batch([1.0, 0.0])?)]).arguments([("w", weight.clone())]))?;
    assert_eq!(executor.forward(false)?.iter().flat_map(read).collect::<Vec<_>>(), [2.0, 1.0]);
    executor.set_sparse("x", batch([0.0, 5.0])?)?;
    assert_eq!(executor.forward(false)?.iter().flat_map(read).collect::<Vec<_>>(), [15.0, 5.0]);
    assert_fails(
        executor.set_sparse("x", SparseArray::from_dense(&weight, StorageType::Csr)?),
        &["\"x\"", "cannot become"],
    );
    Ok(())
}
