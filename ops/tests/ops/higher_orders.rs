//! The gradients of gradients, against finite differences.

use mxrs_ops::operator::Slot;
use mxrs_ops::{Array, Op, Result, random};

use crate::cases::{self, inputs_of};
use crate::common::*;

/// Every value so far, and the steps that made them.
struct Tape {
    values: Vec<Array>,
    steps: Vec<(Op, Vec<usize>, Vec<usize>)>,
}

impl Tape {
    fn constant(&mut self, value: Array) -> usize {
        self.values.push(value);
        self.values.len() - 1
    }

    fn apply(&mut self, op: &Op, inputs: &[usize]) -> Vec<usize> {
        let arrays: Vec<_> = inputs.iter().map(|&input| self.values[input].clone()).collect();
        let outputs: Vec<_> = forward(op, &arrays).unwrap().into_iter().map(|output| self.constant(output)).collect();
        self.steps.push((op.clone(), inputs.to_vec(), outputs.clone()));
        outputs
    }

    fn call(&mut self, text: &str, inputs: &[usize]) -> usize {
        self.apply(&parse(text), inputs)[0]
    }

    /// The sum of the values' elements, each times a weight. A missing value is zero.
    fn weigh(&mut self, values: &[Option<usize>]) -> usize {
        let mut total = self.constant(vector(&[0.0]));
        for (index, value) in values.iter().enumerate() {
            let Some(value) = *value else { continue };
            let weights = self.constant(weights(&self.values[value], index));
            let product = self.call("elemwise_mul", &[value, weights]);
            let sum = self.call("sum", &[product]);
            total = self.call("elemwise_add", &[total, sum]);
        }
        total
    }

    /// The gradient of `total` for every value so far, by steps that go on the tape too.
    fn gradients(&mut self, total: usize) -> Result<Vec<Option<usize>>> {
        let mut gradients = vec![None; self.values.len()];
        gradients[total] = Some(self.constant(vector(&[1.0])));
        for (op, inputs, outputs) in self.steps.clone().into_iter().rev() {
            if inputs.is_empty() || outputs.iter().all(|&output| gradients[output].is_none()) {
                continue;
            }
            let [from, to] =
                [&inputs, &outputs].map(|all| all.iter().map(|&at| self.values[at].spec()).collect::<Vec<_>>());
            let rule = op.differentiate(&from, &to, &vec![true; inputs.len()])?;
            let fetch = |tape: &mut Self, slot| {
                Ok(match slot {
                    Slot::Input(index) => inputs[index],
                    Slot::Output(index) => outputs[index],
                    Slot::Head(index) => {
                        gradients[outputs[index]].unwrap_or_else(|| tape.call("zeros_like", &[outputs[index]]))
                    }
                    Slot::Result(_) => unreachable!("the steps make their own results"),
                })
            };
            let shares = rule.replay(self, fetch, |tape, op, operands| Ok(tape.apply(op, operands))).unwrap();
            for (&input, share) in inputs.iter().zip(shares) {
                gradients[input] = match (gradients[input], share) {
                    (Some(sum), Some(share)) => Some(self.call("elemwise_add", &[sum, share])),
                    (sum, share) => sum.or(share),
                };
            }
        }
        Ok(gradients)
    }
}

fn weights(like: &Array, index: usize) -> Array {
    scattered(like.shape(), 20 + index)
}

/// A loss and its first few derivatives along a line through the inputs, at `distance` from them.
fn derivatives(op: &Op, inputs: &[Array], distance: f64, orders: usize) -> Result<Vec<f64>> {
    random::seed(1);
    // As in MXNet, no gradient reaches BatchNorm's statistics or passes back through them.
    let learning = inputs.len() - op.ports().state_count;
    let shown = if learning < inputs.len() { 1 } else { op.ports().output_count };
    let moved = |(index, input): (usize, &Array)| {
        let distance = if index < learning { distance } else { 0.0 };
        call("elemwise_add", &[input, &call(&format!("_mul_scalar scalar={distance}"), &[&weights(input, index)])])
    };
    let mut tape = Tape { values: inputs.iter().enumerate().map(moved).collect(), steps: Vec::new() };
    let outputs = tape.apply(op, &(0..inputs.len()).collect::<Vec<_>>());
    // The sine makes the heads depend on the inputs, so that linear operators have something to show.
    let bent: Vec<_> = outputs[..shown].iter().map(|&output| Some(tape.call("sin", &[output]))).collect();
    let mut totals = vec![tape.weigh(&bent)];
    for order in 0..orders {
        let gradients = tape.gradients(totals[order])?;
        totals.push(tape.weigh(&gradients[..learning]));
    }
    Ok(totals.iter().map(|&total| read(&tape.values[total])[0]).collect())
}

fn assert_orders_agree(op: &Op, inputs: &[Array], orders: usize) {
    const STEP: f64 = 1e-6;
    let _random = own_random_numbers();
    let [before, here, after] = [-STEP, 0.0, STEP].map(|distance| derivatives(op, inputs, distance, orders).unwrap());
    let differences: Vec<_> = (0..orders).map(|order| (after[order] - before[order]) / (2.0 * STEP)).collect();
    assert_close(op, &here[1..=orders], &differences, 1e-6);
}

#[test]
fn arithmetic_and_shapes_have_three_derivatives() {
    for (text, shapes) in cases::smooth() {
        let op = parse(text);
        assert_orders_agree(&op, &inputs_of(&op, shapes), 3);
    }
}

#[test]
fn zeros_and_negative_arguments_have_them_too() {
    assert_orders_agree(&parse("prod axis=1"), &[array(&[0.0, 2.0, 3.0, 0.0, 0.0, 0.5], &[2, 3])], 2);
    assert_orders_agree(&parse("_power_scalar scalar=2"), &[vector(&[0.0, -1.0])], 3);
    for name in ["gamma", "gammaln"] {
        assert_orders_agree(&parse(name), &[vector(&[-0.4, -2.5, -7.25, 4.0])], 3);
    }
}

#[test]
fn a_second_derivative_is_right_or_refused() {
    let (_random, mut refused) = (own_random_numbers(), std::collections::BTreeSet::new());
    for (text, shapes) in cases::differentiable() {
        for op in [true, false].map(|training| parse(text).in_mode(training)) {
            let inputs = inputs_of(&op, shapes);
            match derivatives(&op, &inputs, 0.0, 2) {
                Ok(_) => assert_orders_agree(&op, &inputs, 2),
                Err(error) => {
                    assert!(error.to_string().contains("it has no gradient"), "{text}: {error}");
                    assert!(op.name() != "Pooling" || text.contains("pool_type=lp"), "{text}");
                    refused.insert(op.name());
                }
            }
        }
    }
    let known = "BilinearSampler CTCLoss Correlation GridGenerator Pooling RNN ROIPooling SequenceLast \
        SpatialTransformer _contrib_DeformableConvolution _contrib_DeformablePSROIPooling _contrib_PSROIPooling \
        _contrib_box_nms _npx_modulated_deformable_convolution";
    assert_eq!(Vec::from_iter(refused).join(" "), known);
}
