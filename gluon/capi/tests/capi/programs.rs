//! Random programs on square matrices.

use mxrs_autograd::{Context, GradReq, NDArray, Op, record};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::client::{Array, Symbol, recording, words};

const SIDE: usize = 3;
const CALLS: &[&str] = &[
    "tanh",
    "sin",
    "transpose",
    "Flatten",
    "Reshape shape=(3,-1)",
    "softmax axis=0",
    "_mul_scalar scalar=0.5",
    "_npi_square",
    "reverse axis=1",
    "elemwise_add",
    "broadcast_sub",
    "elemwise_mul",
    "dot transpose_b=True",
    "_npi_matmul",
];

/// A call, and numbers that pick its inputs among the values so far.
type Step = (&'static str, [usize; 2]);

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec((prop::sample::select(CALLS), [0..100usize, 0..100usize]), 1..7)
}

fn matrix() -> impl Strategy<Value = Vec<f32>> {
    prop::collection::vec(-0.5f32..0.5, SIDE * SIDE)
}

fn operator(call: &str) -> Op {
    let (name, attributes) = words(call);
    Op::parse(name, attributes).unwrap()
}

/// Every value of the program.
fn run<T>(steps: &[Step], first: T, mut apply: impl FnMut(usize, &str, &[&T]) -> T) -> Vec<T> {
    let mut values = vec![first];
    for (index, (call, picks)) in steps.iter().enumerate() {
        let inputs: Vec<_> =
            picks[..operator(call).ports().input_count].iter().map(|pick| &values[pick % values.len()]).collect();
        values.push(apply(index, call, &inputs));
    }
    values
}

/// The output and the gradient, by the Rust API.
fn expected(steps: &[Step], values: &[f32]) -> [Vec<f32>; 2] {
    let x = NDArray::from_slice(values, [SIDE; 2], Context::default()).unwrap();
    x.attach_grad(GradReq::Write).unwrap();
    let apply = |_, call: &str, inputs: &[&NDArray]| NDArray::invoke(operator(call), inputs).unwrap().remove(0);
    let y = record(|| run(steps, x.clone(), apply)).pop().unwrap();
    y.backward().unwrap();
    [y, x.grad().unwrap()].map(|array| array.to_vec().unwrap())
}

fn new(values: &[f32]) -> Array {
    Array::new(values, &[SIDE as u32; 2])
}

fn variable(values: &[f32]) -> [Array; 2] {
    let [x, gradient] = [new(values), new(&[f32::NAN; SIDE * SIDE])];
    x.mark(&gradient);
    [x, gradient]
}

fn invoke(_: usize, call: &str, inputs: &[&Array]) -> Array {
    Array::invoke(call, inputs).unwrap().remove(0)
}

fn symbol(steps: &[Step]) -> Symbol {
    let apply = |index, call: &str, inputs: &[&Symbol]| Symbol::apply(&format!("step{index}"), call, inputs).unwrap();
    run(steps, Symbol::variable("x"), apply).pop().unwrap()
}

fn are_close(a: &[Vec<f32>], b: &[Vec<f32>]) -> bool {
    a.concat().len() == b.concat().len()
        && a.concat().iter().zip(b.concat()).all(|(a, b)| (a - b).abs() <= 1e-5 * (1.0 + b.abs()))
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn a_gradient_is_that_of_what_ran_whatever_is_overwritten_afterwards(
        steps in steps(), values in matrix(), spoilt in 0..100usize,
    ) {
        let [x, gradient] = variable(&values);
        let all = recording(|| run(&steps, x, invoke));
        let output = all[steps.len()].values();
        all[spoilt % all.len()].set(&[9.0; SIDE * SIDE]).unwrap();
        all[steps.len()].backward().unwrap();
        prop_assert_eq!([output, gradient.values()], expected(&steps, &values));
    }

    #[test]
    fn no_result_shares_memory_with_another(steps in steps(), values in matrix(), spoilt in 0..100usize) {
        let all = run(&steps, new(&values), invoke);
        let mut wanted: Vec<_> = all.iter().map(Array::values).collect();
        wanted[spoilt % all.len()].fill(9.0);
        all[spoilt % all.len()].overwrite("_full value=9", &[]).unwrap();
        prop_assert_eq!(all.iter().map(Array::values).collect::<Vec<_>>(), wanted);
    }

    #[test]
    fn a_program_in_place_gives_the_same(
        calls in prop::collection::vec(prop::sample::select(CALLS), 1..7), values in matrix(),
    ) {
        let x = new(&values);
        calls.iter().for_each(|call| x.overwrite(call, &[&x, &x][..operator(call).ports().input_count]).unwrap());
        let chain: Vec<_> = calls.iter().enumerate().map(|(last, &call)| (call, [last; 2])).collect();
        prop_assert_eq!(x.values(), expected(&chain, &values)[0].clone());
    }

    #[test]
    fn a_cached_graph_gives_the_same_also_after_it_was_saved(steps in steps(), values in matrix()) {
        let text = symbol(&steps).to_json();
        let (loaded, [x, gradient]) = (Symbol::from_json(&text).unwrap(), variable(&values));
        prop_assert_eq!(&loaded.to_json(), &text);
        prop_assert_eq!(mxrs_graph::Symbol::from_json(&text).unwrap().list_arguments(), ["x"]);
        let y = recording(|| loaded.call(&[&x])).unwrap().remove(0);
        y.backward().unwrap();
        prop_assert!(are_close(&[y.values(), gradient.values()], &expected(&steps, &values)));
    }
}
