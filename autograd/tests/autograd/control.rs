//! Loops, branches and shapes that depend on values: a plan gives what the tape does.

use mxrs_autograd::control::{cond, foreach, while_loop};
use mxrs_autograd::{Backward, CachedOp, GradReq, NDArray, Op, Result, op, record};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::common::*;

type Function = fn(&NDArray) -> Result<NDArray>;

fn running_products(x: &NDArray) -> Result<NDArray> {
    let (all, last) = foreach(std::slice::from_ref(x), &[x.mean()?], |row, state| {
        let next = (&(&state[0] * &row[0])? + &x.sum()?)?.tanh()?;
        Ok((vec![(&next * 2.0)?], vec![next]))
    })?;
    &all[0] * &last[0]
}

fn doubled_until_large(x: &NDArray) -> Result<NDArray> {
    let is_small = |state: &[NDArray]| (4.0 - state[0].square()?.sum()?)?.relu();
    let (all, last) = while_loop(std::slice::from_ref(x), 4, is_small, |state| {
        Ok((vec![state[0].sin()?], vec![(&(&state[0] * 1.5)? + x)?]))
    })?;
    &all[0] + &last[0]
}

fn by_sign(x: &NDArray) -> Result<NDArray> {
    Ok(cond(&x.sum()?.relu()?, || Ok(vec![x.exp()?]), || Ok(vec![(x * x)?]))?.remove(0))
}

fn positive_part(x: &NDArray) -> Result<NDArray> {
    let kept = x.sin()?.boolean_mask(&x.relu()?)?;
    &kept.exp()? * &x.sum()?
}

fn nested(x: &NDArray) -> Result<NDArray> {
    let step = |row: &[NDArray], _: &[NDArray]| Ok((vec![by_sign(&running_products(&(x * &row[0])?)?)?], vec![]));
    Ok(foreach(std::slice::from_ref(x), &[], step)?.0.remove(0))
}

const FUNCTIONS: [Function; 5] = [running_products, doubled_until_large, by_sign, positive_part, nested];

/// The output in inference and when recorded, and the gradient.
fn results(cache: Option<&CachedOp>, function: Function, values: &[f64]) -> Result<Vec<f64>> {
    let x = leaf(values);
    let (plain, recorded) = (call(cache, &x, function)?, record(|| call(cache, &x, function)?.square())?);
    recorded.backward()?;
    Ok([read(&plain), read(&recorded), grad(&x)].concat())
}

/// The gradient of the squared gradient.
fn penalty(cache: Option<&CachedOp>, function: Function, values: &[f64]) -> Result<Vec<f64>> {
    let x = leaf(values);
    record(|| Backward::of(&call(cache, &x, function)?.sin()?).create_graph(true).grad(&[&x])?[0].square())?
        .backward()?;
    Ok(grad(&x))
}

fn agree(a: &[f64], b: &[f64]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() <= 1e-9 * b.abs().max(1.0))
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn one_plan_follows_the_values(calls in prop::collection::vec(prop::array::uniform3(-1.5..1.5f64), 3)) {
        for (index, function) in FUNCTIONS.into_iter().enumerate() {
            let cache = CachedOp::default();
            for (values, measure) in calls.iter().flat_map(|values| [results, penalty].map(|it| (values, it))) {
                let [planned, expected] = [Some(&cache), None].map(|cache| measure(cache, function, values).unwrap());
                prop_assert!(agree(&planned, &expected), "{index}: {planned:?} is not {expected:?}");
            }
        }
    }
}

#[test]
fn a_loop_that_ends_early_leaves_zeros() {
    both_ways(|cache| {
        let countdown = |x: &NDArray| {
            let step = |state: &[NDArray]| Ok((state.to_vec(), vec![(&state[0] - 1.0)?]));
            Ok(while_loop(std::slice::from_ref(x), 4, |state| Ok(state[0].clone()), step)?.0.remove(0))
        };
        assert_eq!(read(&call(cache, &vector(&[2.0]), countdown).unwrap()), [2.0, 1.0, 0.0, 0.0]);
        assert_eq!(read(&call(cache, &vector(&[9.0]), countdown).unwrap()), [9.0, 8.0, 7.0, 6.0]);
    });
}

#[test]
fn each_step_draws_its_own_random_numbers() {
    let _random = own_random_numbers();
    both_ways(|cache| {
        let draw = |row: &[NDArray], _: &[NDArray]| {
            Ok((vec![row[0].apply(Op::parse("_random_normal_like", [])?, &[])?], vec![]))
        };
        let noise = |x: &NDArray| Ok(foreach(std::slice::from_ref(x), &[], draw)?.0.remove(0));
        let mut drawn = [0, 1].map(|_| read(&call(cache, &vector(&[0.0; 4]), noise).unwrap())).concat();
        drawn.sort_by(f64::total_cmp);
        drawn.dedup();
        assert_eq!(drawn.len(), 8);
    });
}

#[test]
fn a_step_must_give_every_state() {
    both_ways(|cache| {
        let forgetful = |x: &NDArray| {
            let x = std::slice::from_ref(x);
            Ok(foreach(x, x, |row, _| Ok((row.to_vec(), vec![])))?.0.remove(0))
        };
        assert_fails(call(cache, &vector(&[1.0]), forgetful), &["_foreach", "1 states", "gives 0"]);
    });
}

#[test]
fn a_table_gets_the_gradient_of_the_rows_that_were_read_last() -> Result<()> {
    for (cache, request) in
        [None, Some(CachedOp::default())].iter().flat_map(|it| [(it, GradReq::Write), (it, GradReq::Add)])
    {
        let (table, mut expected) = (NDArray::ones([5, 1], CPU)?, [0.0; 5]);
        table.attach_grad(request)?;
        for (turn, rows) in [[1, 1, 4], [0, 2, 2], [3, 3, 3], [4, 0, 1]].into_iter().enumerate() {
            let inputs = [NDArray::from_slice(&rows.map(|row| row as f32), [3], CPU)?, table.clone()];
            let look_up = |it: &[NDArray]| Ok(vec![it[0].apply(op::Embedding::new(5, 1), &[&it[1]])?]);
            record(|| cache.as_ref().map_or_else(|| look_up(&inputs), |it| it.call(&inputs, look_up)))?[0]
                .backward()?;
            if request == GradReq::Write {
                expected = [0.0; 5];
            }
            rows.iter().for_each(|&row| expected[row] += 1.0);
            assert_eq!(grad(&table), expected);
            // What else writes to the gradient leaves it with rows that no pass has noted.
            if turn == 1 {
                table.grad()?.fill(7.0)?;
                expected = [7.0; 5];
            }
        }
    }
    Ok(())
}
