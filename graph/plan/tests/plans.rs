//! A plan gives what its steps give one by one, and each pass leaves as few steps as it should.

use mxrs_ops::{Array, Op, Result, op};
use mxrs_plan::{Builder, Plan, PlanInput, PlanOptions};
use mxrs_storage::{Context, Shape};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// Steps, each with its result computed as it is appended.
struct Network {
    inputs: Vec<Array>,
    /// Each step reads earlier values and then new weights.
    steps: Vec<(Op, Vec<usize>, Vec<usize>)>,
    values: Vec<Array>,
}

/// From 0.1 to 1.1 for a vector, which may be a variance, and otherwise around zero.
fn scattered(shape: Shape, seed: usize) -> Array {
    let least = if shape.len() == 1 { 0.1 } else { -0.5 };
    let values: Vec<_> = (0..shape.size()).map(|at| least + ((at + seed * 31) * 7919 % 101) as f32 / 100.0).collect();
    Array::from_slice(&values, shape, Context::default()).unwrap()
}

impl Network {
    fn on(images: [usize; 4]) -> Self {
        let images = scattered(images.into(), 0);
        Self { inputs: vec![images.clone()], steps: Vec::new(), values: vec![images] }
    }

    fn last(&self) -> usize {
        self.values.len() - 1
    }

    fn apply(&mut self, op: impl Into<Op>, reads: &[usize]) -> usize {
        let (op, first_weight) = (op.into().in_mode(false), self.inputs.len());
        let shapes = op.weight_shapes(self.values[reads[0]].shape()).unwrap();
        for shape in shapes.into_iter().take(op.ports().input_count - reads.len()) {
            self.inputs.push(scattered(shape, self.inputs.len()));
        }
        let inputs: Vec<_> = reads.iter().map(|&at| &self.values[at]).chain(&self.inputs[first_weight..]).collect();
        self.values.push(op.invoke(&inputs).unwrap().remove(0));
        self.steps.push((op, reads.into(), (first_weight..self.inputs.len()).collect()));
        self.last()
    }

    fn then(&mut self, op: impl Into<Op>) -> usize {
        self.apply(op, &[self.last()])
    }

    /// Checks the plan's output, and returns its number of steps.
    fn planned_steps(&self, wants_gradient: bool) -> usize {
        let build = |builder: &mut Builder| -> Result<_> {
            let mut values = vec![0];
            for (op, reads, weights) in &self.steps {
                let inputs: Vec<_> = reads.iter().map(|&at| values[at]).chain(weights.iter().copied()).collect();
                values.push(builder.push("node", op, &inputs)?[0]);
            }
            Ok(values.split_off(self.last()))
        };
        let inputs: Vec<_> =
            self.inputs.iter().map(|it| PlanInput { spec: it.spec().clone(), wants_gradient }).collect();
        let plan = Plan::compile(&build, &inputs, PlanOptions::default()).unwrap();
        let (outputs, expected) = (plan.forward(&Vec::from_iter(&self.inputs)).unwrap().0, &self.values[self.last()]);
        assert_eq!(outputs[0].spec(), expected.spec());
        let [actual, expected] = [&outputs[0], expected].map(|array| array.to_vec::<f32>().unwrap());
        let size = expected.iter().fold(1.0f32, |size, value| size.max(value.abs()));
        for (actual, expected) in actual.iter().zip(expected) {
            assert!((actual - expected).abs() <= 1e-5 * size, "{actual} is not {expected}");
        }
        plan.stats().forward_steps
    }
}

fn conv(side: usize, filters: usize) -> op::Convolution {
    op::Convolution::new(vec![side; 2], filters).pad(vec![side / 2; 2])
}

fn norm() -> op::BatchNorm {
    op::BatchNorm::new().fix_gamma(false)
}

fn add() -> op::Binary {
    op::Binary::elemwise(op::Arithmetic::Add)
}

#[test]
fn a_norm_is_folded_and_what_follows_is_an_epilogue() {
    let mut net = Network::on([2, 3, 5, 4]);
    let first = net.then(conv(3, 4));
    net.then(conv(1, 4));
    let second = net.then(norm());
    net.apply(add(), &[first, second]);
    net.then(op::Unary::Relu);
    // The last step of each plan transposes the output. With gradients, the norm is a step and has the epilogue.
    assert_eq!([false, true].map(|gradients| net.planned_steps(gradients)), [3, 4]);
}

#[test]
fn a_norm_before_a_convolution_is_its_prologue_and_a_concatenation_takes_no_step() {
    let mut net = Network::on([1, 3, 4, 4]);
    let first = net.then(conv(3, 4));
    net.then(norm());
    net.then(op::Unary::Relu);
    let second = net.then(conv(3, 2));
    net.apply(op::Concat::new(2), &[second, first]);
    // The first part is copied, since the step that reads it writes the whole.
    assert_eq!(net.planned_steps(false), 4);
}

#[derive(Clone, Copy, Debug)]
enum Layer {
    Conv { side: usize, filters: usize, stride: usize, bias: bool },
    Pool(op::PoolType),
    Norm,
    Relu,
    Clip,
    Residual,
    Join,
}

fn layers() -> impl Strategy<Value = Vec<Layer>> {
    let conv = (0..2usize, 1..20usize, 1..3usize, any::<bool>())
        .prop_map(|(half, filters, stride, bias)| Layer::Conv { side: 2 * half + 1, filters, stride, bias });
    let pools = [op::PoolType::Max, op::PoolType::Avg].map(Layer::Pool);
    let others = [&pools[..], &[Layer::Norm, Layer::Relu, Layer::Clip, Layer::Residual, Layer::Join]].concat();
    prop::collection::vec(prop_oneof![conv, prop::sample::select(others)], 1..8)
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_plan_gives_what_its_steps_give(images in [1..3usize, 1..6usize, 1..12usize, 1..12usize], layers in layers()) {
        let mut net = Network::on(images);
        for layer in layers {
            let (before, channels) = (net.last(), net.values[net.last()].shape()[1]);
            match layer {
                Layer::Conv { side, filters, stride, bias } => {
                    net.then(conv(side, filters).stride(vec![stride; 2]).no_bias(!bias))
                }
                Layer::Pool(kind) => {
                    net.then(op::Pooling::new().kernel([3, 3]).pad([1, 1]).stride([2, 1]).pool_type(kind))
                }
                Layer::Norm => net.then(norm()),
                Layer::Relu => net.then(op::Unary::Relu),
                Layer::Clip => net.then(op::Clip::new(-0.5, 2.0)),
                Layer::Residual | Layer::Join => {
                    let branch = net.then(conv(3, channels));
                    let op = if matches!(layer, Layer::Join) { Op::from(op::Concat::new(2)) } else { add().into() };
                    net.apply(op, &[before, branch])
                }
            };
        }
        net.planned_steps(false);
        net.planned_steps(true);
    }
}
