//! Indexing, arithmetic on results, and NumPy's functions.

use mxrs_autograd::{AxisIndex, Chained, DType, NDArray, Result, record};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::common::*;

const SHAPE: [usize; 3] = [4, 3, 5];

fn counting(shape: &[usize]) -> NDArray {
    NDArray::arange(0.0, shape.iter().product::<usize>() as f64, 1.0, CPU).astype(DType::F64).reshape(shape).unwrap()
}

/// An index along an axis, the positions that it takes, and whether the axis stays.
fn any_index(len: usize) -> impl Strategy<Value = (AxisIndex, Vec<usize>, bool)> {
    let len = len as isize;
    let position = (-len..len).prop_map(move |at| (at.into(), vec![at.rem_euclid(len) as usize], false));
    let range = (-7..7isize, -7..7isize, prop::sample::select(vec![1, 1, 2, -1, -3])).prop_map(move |(a, b, step)| {
        let [first, past] = [a, b].map(|at| if at < 0 { at + len } else { at });
        let forwards = (0..len).filter(|at| (first..past).contains(at));
        let backwards = (0..len).rev().filter(|at| (past + 1..=first).contains(at));
        let all: Vec<_> = if step > 0 { forwards.collect() } else { backwards.collect() };
        let taken = all.into_iter().step_by(isize::unsigned_abs(step)).map(|at| at as usize);
        (AxisIndex::step(a..b, step), taken.collect(), true)
    });
    prop_oneof![position, range]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_index_reads_and_writes_the_places_that_numpy_does(mut axes in SHAPE.map(any_index), count in 1..=3usize) {
        (count..3).for_each(|axis| axes[axis] = ((..).into(), (0..SHAPE[axis]).collect(), true));
        let (x, index) = (counting(&SHAPE), Vec::from_iter(axes[..count].iter().map(|axis| axis.0)));
        let places = axes.iter().zip(SHAPE).fold(vec![0], |places, (axis, len)| {
            places.iter().flat_map(|place| axis.1.iter().map(move |at| place * len + at)).collect()
        });
        let (part, shape) = (x.at(index.clone())?, Vec::from_iter(axes.iter().filter(|it| it.2).map(|it| it.1.len())));
        prop_assert_eq!(part.shape().to_vec(), if shape.is_empty() { vec![1] } else { shape });
        prop_assert_eq!(read(&part), Vec::from_iter(places.iter().map(|&at| at as f64)));

        let mut expected = read(&x);
        places.iter().for_each(|&at| expected[at] += 100.0);
        prop_assert_eq!(&read(&x.with(index.clone(), &part + 100)?), &expected);
        x.set(index.clone(), &part + 100)?;
        prop_assert_eq!(&read(&x), &expected);
        places.iter().for_each(|&at| expected[at] = -1.0);
        x.set(index, -1)?;
        prop_assert_eq!(read(&x), expected);
    }
}

#[test]
fn a_value_is_broadcast_and_a_wrong_index_or_value_is_named() -> Result<()> {
    let x = counting(&[2, 3]);
    x.set((.., 1..=2), vector(&[7.0, 8.0]))?;
    x.set((-1, ..=-3), 6usize)?;
    assert_eq!(read(&x), [0.0, 7.0, 8.0, 6.0, 7.0, 8.0]);
    assert_fails(x.at((0, 3)), &["3 is no position along axis 1", "(2, 3)"]);
    assert_fails(x.at((0, 0, 0)), &["(2, 3)", "3 axes"]);
    assert_fails(x.set(0, vector(&[1.0, 2.0])), &["(2,)", "(3,)"]);
    assert_fails(x.at(0)?.fill(1.0), &["copy", "set()"]);
    assert_fails(x.at(0)?.set(0, 1.0), &["copy"]);
    assert_fails(&x * (u64::MAX - 1), &["too many digits"]);
    assert_eq!(read(&x), [0.0, 7.0, 8.0, 6.0, 7.0, 8.0]);
    Ok(())
}

#[test]
fn gradients_pass_through_parts() {
    both_ways(|cache| {
        let x = leaf(&[1.0, 2.0, 3.0]);
        record(|| call(cache, &x, |x| x.with(..2, x.at(-1).square()))).backward().unwrap();
        assert_eq!(grad(&x), [0.0, 0.0, 13.0]);
    });
}

#[test]
fn a_formula_passes_its_first_error_on() -> Result<()> {
    let (x, wrong) = (vector(&[1.0, 2.0]), vector(&[1.0, 2.0, 3.0]));
    assert_eq!(read(&(2 * &x + &x - x.square()?).over(2u8).minus(&x * 0.5f32).plus(1)?), [1.5, 1.0]);
    assert_fails((&x * (&x + &wrong)).exp().sum().to_scalar::<f64>(), &["broadcast_add", "(3,)"]);
    Ok(())
}

#[test]
fn numpys_functions_give_its_values() -> Result<()> {
    let (x, stack) = (counting(&[2, 2]), counting(&[2, 1, 2]));
    assert_eq!(read(&stack.matmul(&x)?), [2.0, 3.0, 6.0, 11.0]);
    assert_eq!(read(&NDArray::einsum("ij,kj->ik", &[&x, &x])?), [1.0, 3.0, 3.0, 13.0]);
    assert_eq!([read(&x.tril(0)?), read(&x.triu(1)?)], [[0.0, 0.0, 2.0, 3.0], [0.0, 1.0, 0.0, 0.0]]);
    assert_eq!(read(&x.pad([(0, 0), (1, 0)], 9.0)?), [9.0, 0.0, 1.0, 9.0, 2.0, 3.0]);
    assert_eq!([read(&x.var()?), read(&x.var_axes([-1])?)], [vec![1.25], vec![0.25; 2]]);
    assert_eq!(read(&(&x / &x).isnan()?), [1.0, 0.0, 0.0, 0.0]);
    let scores = vector(&[1e3, 1e3, f64::NEG_INFINITY, f64::NEG_INFINITY, f64::INFINITY, 0.0]).reshape([3, 2]);
    assert_eq!(read(&scores.logsumexp(1)?), [1e3 + 2f64.ln(), f64::NEG_INFINITY, f64::INFINITY]);
    assert_eq!(read(&NDArray::eye(2, CPU)?), [1.0, 0.0, 0.0, 1.0]);
    let _random = own_random_numbers();
    let drawn = NDArray::randint(2, 5, [200], CPU)?;
    assert_eq!([read(&drawn.min()?), read(&drawn.max()?)], [[2.0], [4.0]]);
    Ok(())
}
