//! Properties that hold for any expression.

use mxrs_autograd::{CachedOp, GradReq, NDArray, Result, backward, pause, record};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::common::*;

type Function = fn(&NDArray, &NDArray) -> Result<NDArray>;

/// Each takes 3x3 matrices and gives one. The last `CUTS` stop gradients, which finite differences cannot follow.
const FUNCTIONS: &[Function] = &[
    |a, b| a + b,
    |a, b| a - (b * 0.5)?,
    |a, b| a * b.tanh()?,
    |a, b| a / (b.square()? + 1.0)?,
    |a, b| a * b.mean_axes([0])?.sigmoid()?,
    |a, b| a + b.slice(1..2)?,
    |a, b| NDArray::concat(&[a, b], 1)?.slice_axis(1, 2, Some(5)),
    |a, _| Ok(a.clone()),
    |a, _| a.copy(),
    |a, _| (a - 0.1)?.relu(),
    |a, _| a.clip(-0.4, 0.7),
    |a, _| 1.0 - a.softmax(0)?,
    |a, _| a.log_softmax(-1).and_then(|logs| -logs),
    |a, _| a.transpose([1, 0]),
    |a, _| a.reshape([-1])?.reshape([3, 3]),
    |a, _| a.detach(),
    |a, b| pause(|| a * b),
];
const CUTS: usize = 2;
const INPUTS: usize = 3;

/// Operands and outputs are counted back from the newest value.
#[derive(Clone, Debug)]
struct Expression {
    steps: Vec<(usize, usize, usize)>,
    outputs: Vec<usize>,
}

fn expressions(functions: usize) -> impl Strategy<Value = Expression> {
    let steps = prop::collection::vec((0..functions, 0..3usize, 0..8usize), 1..12);
    (steps, prop::collection::vec(0..4usize, 1..4)).prop_map(|(steps, outputs)| Expression { steps, outputs })
}

impl Expression {
    fn evaluate(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let mut values = inputs.to_vec();
        let back = |values: &[NDArray], steps: usize| values[values.len() - 1 - steps % values.len()].clone();
        for &(function, a, b) in &self.steps {
            values.push(FUNCTIONS[function](&back(&values, a), &back(&values, b))?);
        }
        Ok(self.outputs.iter().map(|&steps| back(&values, steps)).collect())
    }
}

fn matrix(seed: usize) -> NDArray {
    let values: Vec<_> = (1..=9).map(|at| ((at + 10 * seed) as f64).powi(2).sin()).collect();
    NDArray::from_slice(&values, [3, 3], CPU).unwrap()
}

fn inputs(grad_reqs: &[GradReq]) -> Vec<NDArray> {
    let inputs: Vec<_> = (0..INPUTS).map(matrix).collect();
    inputs.iter().zip(grad_reqs).for_each(|(input, &grad_req)| input.attach_grad(grad_req).unwrap());
    inputs
}

fn loss(outputs: Vec<NDArray>) -> Result<NDArray> {
    outputs.iter().enumerate().try_fold(vector(&[0.0]), |sum, (at, output)| sum + (output * matrix(20 + at))?.sum()?)
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn gradients_equal_finite_differences(expression in expressions(FUNCTIONS.len() - CUTS)) {
        let (leaves, direction) = (inputs(&[GradReq::Write; INPUTS]), matrix(9));
        record(|| loss(expression.evaluate(&leaves)?))?.backward()?;
        for (index, leaf) in leaves.iter().enumerate() {
            let loss_at = |distance: f64| {
                let mut moved = leaves.clone();
                moved[index] = (leaf + (&direction * distance)?)?;
                loss(expression.evaluate(&moved)?)?.to_scalar::<f64>()
            };
            let measured = (loss_at(1e-6)? - loss_at(-1e-6)?) / 2e-6;
            let slope: f64 = (leaf.grad()? * &direction)?.sum()?.to_scalar()?;
            prop_assert!((slope - measured).abs() < 1e-6 * measured.abs().max(1.0), "{slope}, not {measured}");
        }
    }

    /// Gradients start at seven, so that one which a pass should leave alone shows.
    #[test]
    fn cached_equals_imperative(
        expression in expressions(FUNCTIONS.len()),
        grad_reqs in prop::collection::vec(prop::sample::select(&[GradReq::Write, GradReq::Add, GradReq::Null][..]), INPUTS),
        static_alloc: bool,
    ) {
        let observe = |forward: &dyn Fn(&[NDArray]) -> Result<Vec<NDArray>>| -> Result<Vec<f64>> {
            let (leaves, head) = (inputs(&grad_reqs), matrix(20));
            let mut observed: Vec<_> = leaves.iter().filter_map(|leaf| leaf.grad().ok()).collect();
            observed.iter().try_for_each(|gradient| gradient.fill(7.0))?;
            for _ in 0..2 {
                let outputs = record(|| forward(&leaves))?;
                if outputs.iter().any(NDArray::is_recorded) {
                    backward(&outputs.iter().map(|output| (output, &head)).collect::<Vec<_>>())?;
                }
                observed.extend(outputs);
            }
            Ok(observed.iter().chain(&forward(&leaves)?).flat_map(read).collect())
        };
        let (cache, direct) = (CachedOp::new(static_alloc), |inputs: &[NDArray]| expression.evaluate(inputs));
        let (cached, imperative) = (observe(&|inputs| cache.call(inputs, direct))?, observe(&direct)?);
        prop_assert_eq!(cached.len(), imperative.len());
        for (cached, imperative) in cached.into_iter().zip(imperative) {
            prop_assert!((cached - imperative).abs() < 1e-10, "{cached}, not {imperative}");
        }
    }
}
