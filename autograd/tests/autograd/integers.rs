//! Integers and indices give NumPy's answer or an error.

use mxrs_autograd::{Context, DType, NDArray, Result, op};

use crate::common::*;

const INTEGERS: [DType; 4] = [DType::U8, DType::I8, DType::I32, DType::I64];

fn typed(values: &[f64], dtype: DType) -> NDArray {
    vector(values).astype(dtype).unwrap()
}

fn values(array: Result<NDArray>) -> Result<Vec<f64>> {
    array?.astype(DType::F64)?.to_vec()
}

type WithNumber = fn(&NDArray, f64) -> Result<NDArray>;

const WITH_NUMBER: &[(&str, WithNumber)] = &[
    ("x + n", |x, n| x + n),
    ("x - n", |x, n| x - n),
    ("n - x", |x, n| n - x),
    ("x * n", |x, n| x * n),
    ("x / n", |x, n| x / n),
    ("n / x", |x, n| n / x),
    ("power", |x, n| x.power(n)),
    ("modulo", |x, n| x.modulo(n)),
    ("maximum", |x, n| x.maximum(n)),
    ("minimum", |x, n| x.minimum(n)),
    ("clip from", |x, n| x.clip(n, f64::INFINITY)),
    ("clip to", |x, n| x.clip(-1e30, n)),
    ("equal", |x, n| x.equal(n)),
    ("not_equal", |x, n| x.not_equal(n)),
    ("greater", |x, n| x.greater(n)),
    ("greater_equal", |x, n| x.greater_equal(n)),
    ("lesser", |x, n| x.lesser(n)),
    ("lesser_equal", |x, n| x.lesser_equal(n)),
    ("logical_and", |x, n| x.logical_and(n)),
    ("logical_or", |x, n| x.logical_or(n)),
    ("logical_xor", |x, n| x.logical_xor(n)),
];

#[test]
fn an_integer_with_a_number_gives_the_answer_of_floats_or_an_overflow() -> Result<()> {
    let ranges = [(0.0, 255.0), (-128.0, 127.0), (-(2f64.powi(31)), 2f64.powi(31) - 1.0), (-9.2e18, 9.2e18)];
    for (dtype, (least, most)) in INTEGERS.into_iter().zip(ranges) {
        for element in [0.0, 1.0, 2.0, 51.0, -2.0, least, most].into_iter().filter(|&element| element >= least) {
            for number in [0.0, 0.5, -0.5, 1.0, -1.0, 2.0, 7.0, 127.0, 255.0, 300.0, 3e9, -1e19] {
                for (name, apply) in WITH_NUMBER {
                    let what = format!("{name} of {dtype} {element} and {number}");
                    let exact = values(apply(&vector(&[element]), number))?[0];
                    let result = apply(&typed(&[element], dtype), number)?;
                    let is_f32 = result.dtype() == DType::F32;
                    match values(Ok(result)) {
                        Ok(got) => {
                            let exact = if is_f32 { f64::from(exact as f32) } else { exact };
                            let is_close = got[0] == exact || (got[0] - exact).abs() <= 1e-6 * exact.abs();
                            assert!(is_close || (got[0].is_nan() && exact.is_nan()), "{what} is {got:?}, not {exact}");
                        }
                        Err(error) => assert!(!(least..=most).contains(&exact), "{what} is {exact}, but: {error}"),
                    }
                }
            }
        }
    }
    Ok(())
}

#[test]
fn integers_keep_their_type_where_the_answer_is_one() {
    both_ways(|cache| {
        let shifted = |values: &[f64]| call(cache, &typed(values, DType::U8), |x| (x - 1.0)?.clip(-5.0, 300.0)? * 2.0);
        assert_eq!(shifted(&[1.0, 128.0]).unwrap().to_vec::<u8>().unwrap(), [0, 254]);
        assert_fails(values(shifted(&[1.0, 0.0])), &["element 0", "uint8", "cast"]);
        assert_fails(values(shifted(&[1.0, 129.0])), &["element 128", "uint8"]);
    });
}

#[test]
fn truth_is_compared_with_any_number() -> Result<()> {
    let truth = typed(&[0.0, 1.0], DType::Bool);
    assert_eq!(truth.greater_equal(0.5)?.dtype(), DType::Bool);
    assert_eq!(values(truth.greater_equal(0.5))?, [0.0, 1.0]);
    assert_eq!(values(truth.lesser_equal(-1.0))?, [0.0, 0.0]);
    assert_fails(&truth * 0.5, &["bool", "cast"]);
    Ok(())
}

#[test]
fn quotients_means_and_totals_are_not_cut() -> Result<()> {
    for dtype in INTEGERS {
        let x = typed(&[100.0, 101.0, 102.0, 103.0], dtype);
        assert_eq!(values(&x / typed(&[8.0], dtype))?, [12.5, 12.625, 12.75, 12.875]);
        assert_eq!([values(x.mean())?, values(x.mean_axes([0]))?], [[101.5]; 2]);
        assert_eq!([values(x.sum())?, values(x.sum_axes([0]))?], [[406.0]; 2]);
        assert_eq!(values(x.cumsum(0))?, [100.0, 201.0, 303.0, 406.0]);
        assert_eq!(values(x.prod())?, [100.0 * 101.0 * 102.0 * 103.0]);
    }
    assert_eq!(typed(&[1.0, 2.0], DType::I32).sum()?.to_scalar::<i32>()?, 3);
    let power_of_two = |exponent| values(typed(&[2.0], DType::I32).power(typed(&[exponent], DType::I32)));
    assert_eq!(power_of_two(3.0)?, [8.0]);
    assert_fails(power_of_two(-1.0), &["exponent -1"]);
    assert_fails(values(typed(&[2e9, 2e9], DType::I32).sum()), &["4000000000", "int32"]);
    Ok(())
}

#[test]
fn a_filling_that_the_type_cannot_hold_is_refused() {
    for (value, dtype) in [(0.5, DType::I64), (256.0, DType::U8), (-1.0, DType::U8), (f64::NAN, DType::I32)] {
        let array = typed(&[7.0], dtype);
        assert_fails(NDArray::full([1], value, dtype, Context::cpu(0)), &[dtype.name(), "cannot hold"]);
        assert_fails(array.fill(value), &[dtype.name(), "cannot hold"]);
        assert_eq!(read(&array), [7.0]);
    }
}

#[test]
fn an_index_counts_from_either_end_and_no_further() {
    let table = vector(&[10.0, 20.0, 30.0]);
    for choose in [NDArray::take, NDArray::pick] {
        both_ways(|cache| {
            let at = |index: f64| values(call(cache, &vector(&[index]), |it| choose(&table.reshape([3, 1])?, it, 0)));
            assert_eq!([0.0, 2.0, -1.0, -3.0].map(|index| at(index).unwrap()[0]), [10.0, 30.0, 30.0, 10.0]);
            for index in [3.0, -4.0, 0.5, f64::NAN] {
                assert_fails(at(index), &[&format!("index {index}"), "length 3"]);
            }
        });
    }
    both_ways(|cache| {
        let hot = |index: f64| values(call(cache, &typed(&[index], DType::I32), |it| it.one_hot(2)));
        assert_eq!(hot(1.0).unwrap(), [0.0, 1.0]);
        [2.0, -1.0].into_iter().for_each(|index| assert_fails(hot(index), &[&format!("index {index}"), "2 classes"]));
    });
}

#[test]
fn the_operators_themselves_keep_mxnets_meaning() -> Result<()> {
    let x = typed(&[51.0, 255.0], DType::U8);
    assert_eq!(values(x.apply(op::Scalar::new(op::ScalarKind::Div, 255.0), &[]))?, [0.0, 1.0]);
    assert_eq!(values(x.apply(op::Take::new(), &[&vector(&[-1.0, 9.0])]))?, [51.0, 255.0]);
    Ok(())
}
