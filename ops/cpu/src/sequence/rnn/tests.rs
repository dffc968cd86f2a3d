//! The kernels against a plain loop over one item at a time, and against that loop's finite differences.

use std::ops::Range;

use mxrs_base::geometry::rnn::{Cell, Clip, Places, Stack};
use mxrs_base::random::Stream;
use mxrs_storage::Context;

use super::*;
use crate::simd::Simd;
use crate::testing::{Check, assert_close, check_everywhere, narrowed, noise, written_by};

/// The data, the parameters and the two states; or the output, nothing and the two states.
type Arrays = [Vec<f64>; 4];

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn plain_step(stack: &Stack, (parameters, places): (&[f64], Places), x: &[f64], hidden: &mut [f64], cell: &mut [f64]) {
    let affine = |weight: Range<usize>, bias: Range<usize>, x: &[f64]| -> Vec<f64> {
        parameters[weight].chunks(x.len()).zip(&parameters[bias]).map(|(row, bias)| dot(row, x) + bias).collect()
    };
    let input = affine(places.input_weight, places.input_bias, x);
    let recurrent = affine(places.recurrent_weight, places.recurrent_bias, hidden);
    let unit = |unit: usize| {
        let sum = |gate: usize| input[gate * stack.units + unit] + recurrent[gate * stack.units + unit];
        let gate = |gate: usize| 1.0 / (1.0 + (-sum(gate)).exp());
        match stack.cell {
            Cell::Relu => sum(0).max(0.0),
            Cell::Tanh => sum(0).tanh(),
            Cell::Lstm(clip) => {
                let state = gate(1) * cell[unit] + gate(0) * sum(2).tanh();
                cell[unit] = clip.map_or(state, |clip| state.clamp(clip.low, clip.high));
                gate(3) * cell[unit].tanh()
            }
            Cell::Gru => {
                let at = 2 * stack.units + unit;
                (1.0 - gate(1)) * (input[at] + gate(0) * recurrent[at]).tanh() + gate(1) * hidden[unit]
            }
        }
    };
    let mut units: Vec<_> = (0..stack.units).map(unit).collect();
    if stack.projection.is_some() {
        units = parameters[places.projection_weight].chunks(stack.units).map(|row| dot(row, &units)).collect();
    }
    hidden.copy_from_slice(&units);
}

fn plain(stack: &Stack, lengths: &[usize], inputs: &Arrays) -> Arrays {
    let [mut x, parameters, mut hidden, mut cell] = inputs.clone();
    for layer in 0..stack.layers {
        let mut y = vec![0.0; stack.rows() * stack.directions * stack.outputs()];
        for (sweep, item) in stack.sweeps_of(layer).flat_map(|sweep| (0..stack.batch).map(move |item| (sweep, item))) {
            let [hidden, cell] = [&mut hidden, &mut cell]
                .map(|all| part_mut(all, stack.sweeps() * stack.batch, sweep.index * stack.batch + item));
            for turn in 0..lengths[item] {
                let row = [turn, lengths[item] - 1 - turn][sweep.direction] * stack.batch + item;
                plain_step(stack, (&parameters, stack.places(sweep)), part(&x, stack.rows(), row), hidden, cell);
                y[(row * stack.directions + sweep.direction) * hidden.len()..][..hidden.len()].copy_from_slice(hidden);
            }
        }
        x = y;
    }
    [x, Vec::new(), hidden, cell]
}

struct Problem {
    stack: Stack,
    lengths: Vec<usize>,
    inputs: Arrays,
    outputs: Arrays,
    heads: Arrays,
    /// For each input, a direction and the derivative along it.
    slopes: [(Vec<f64>, f64); 4],
}

impl Problem {
    fn new(stack: Stack) -> Self {
        let lengths: Vec<_> = (0..stack.batch).map(|item| stack.steps - item % (stack.steps + 1)).collect();
        let (states, cells) = (stack.sweeps() * stack.batch, if stack.cell.gates() == 4 { stack.units } else { 0 });
        let sizes = [stack.rows() * stack.inputs, stack.parameter_count(), states * stack.outputs(), states * cells];
        let mut inputs = sizes.map(|len| noise(len, len as u64));
        inputs[1].iter_mut().for_each(|parameter| *parameter /= 8.0);
        let outputs = plain(&stack, &lengths, &inputs);
        let heads = outputs.each_ref().map(|output| noise(output.len(), 1));
        let slopes = std::array::from_fn(|input| {
            let direction = noise(sizes[input], 2);
            let loss = |step: f64| {
                let mut moved = inputs.clone();
                moved[input].iter_mut().zip(&direction).for_each(|(value, along)| *value += step * along);
                plain(&stack, &lengths, &moved).iter().zip(&heads).map(|(output, head)| dot(output, head)).sum::<f64>()
            };
            let slope = (loss(1e-7) - loss(-1e-7)) / 2e-7;
            (direction, slope)
        });
        Self { stack, lengths, inputs, outputs, heads, slopes }
    }
}

impl Check for Problem {
    fn check<S: Simd>(&self, s: S, context: Context) {
        let (stack, unwritten) = (&self.stack, |len: usize| narrowed::<S::T>(&vec![f64::NAN; len]));
        let [data, parameters, hidden, cell] = self.inputs.each_ref().map(|values| narrowed::<S::T>(values));
        let given = Given { data: &data, parameters: &parameters, is_packed: false, lengths: &self.lengths };
        let mut saved = stack.saved_shapes().map(|shape| unwritten(shape.iter().product()));
        let mut outputs = self.outputs.each_ref().map(|output| unwritten(output.len()));
        let mut packed = unwritten(super::packed_len::<S>(stack));
        super::pack(s, context, stack, &parameters, &mut packed).unwrap();
        for given in [Given { parameters: &packed, is_packed: true, ..given }, given] {
            outputs.iter_mut().for_each(|output| *output = unwritten(output.len()));
            let [output, _, states @ ..] = outputs.each_mut().map(|all| &mut all[..]);
            let results = Results { output, states, saved: saved.each_mut().map(|all| &mut all[..]) };
            forward(s, (context, Stream::default()), stack, (given, [&hidden, &cell]), results).unwrap();
            outputs
                .iter()
                .zip(&self.outputs)
                .for_each(|(actual, expected)| assert_close(stack, actual, expected, 50.0));
        }

        let heads = self.heads.each_ref().map(|values| narrowed::<S::T>(values));
        let all = written_by(context, self.inputs.iter().map(Vec::len).sum(), |mut all: &mut [S::T]| {
            let [data, parameters, mut states @ ..] =
                self.inputs.each_ref().map(|input| all.split_off_mut(..input.len()).unwrap());
            states.iter_mut().zip(&heads[2..]).for_each(|(state, head)| state.copy_from_slice(head));
            let read = (given, saved.each_ref().map(|all| &all[..]));
            backward(s, context, stack, read, &heads[0], Gradients { data, parameters, states }).unwrap();
        });
        let mut gradients = all.iter().map(|value| value.as_f64());
        for (direction, expected) in &self.slopes {
            let actual = dot(&gradients.by_ref().take(direction.len()).collect::<Vec<_>>(), direction);
            assert!((actual - expected).abs() <= 1e-4 * expected.abs().max(1.0), "{stack:?}: {actual}, not {expected}");
        }
    }
}

const SMALL: Stack = Stack {
    cell: Cell::Lstm(None),
    layers: 2,
    directions: 2,
    steps: 3,
    batch: 9,
    inputs: 5,
    units: 17,
    projection: None,
    dropout: 0.0,
};

#[test]
fn every_cell_agrees_with_a_plain_loop() {
    for cell in [Cell::Relu, Cell::Tanh, Cell::Gru, Cell::Lstm(Some(Clip { low: -0.3, high: 0.2, nan: true }))] {
        check_everywhere(Problem::new(Stack { cell, ..SMALL }));
    }
    check_everywhere(Problem::new(Stack { cell: Cell::Tanh, layers: 3, units: 5, ..SMALL }));
    check_everywhere(Problem::new(Stack { projection: Some(19), units: 9, ..SMALL }));
    check_everywhere(Problem::new(Stack {
        layers: 3,
        directions: 1,
        steps: 1,
        batch: 1,
        inputs: 1,
        units: 1,
        ..SMALL
    }));
}

#[test]
fn threads_that_share_each_step_agree_with_a_plain_loop() {
    let wide = Stack { layers: 1, directions: 1, steps: 2, batch: 2, units: 210, ..SMALL };
    check_everywhere(Problem::new(Stack { cell: Cell::Gru, ..wide }));
    check_everywhere(Problem::new(Stack { projection: Some(160), ..wide }));
    check_everywhere(Problem::new(Stack { batch: 5, units: 150, ..wide }));
}

#[test]
fn groups_of_items_agree_with_a_plain_loop() {
    let long = Stack { steps: 4, batch: 17, units: 9, ..SMALL };
    check_everywhere(Problem::new(Stack { projection: Some(5), ..long }));
    check_everywhere(Problem::new(Stack { cell: Cell::Gru, directions: 1, batch: 67, ..long }));
}

#[test]
fn a_few_sequences_agree_with_a_plain_loop() {
    for (cell, batch, units) in
        [(Cell::Gru, 1, 125), (Cell::Lstm(None), 1, 150), (Cell::Gru, 3, 40), (Cell::Tanh, 8, 70)]
    {
        check_everywhere(Problem::new(Stack { cell, layers: 1, batch, units, ..SMALL }));
    }
}

/// Groups, beside the whole batch under the masks that they drew.
struct Dropout(Stack);

impl Check for Dropout {
    fn check<S: Simd>(&self, s: S, context: Context) {
        let (stack, lengths) = (&self.0, vec![self.0.steps; self.0.batch]);
        let (outputs, states) = (stack.rows() * stack.outputs(), stack.sweeps() * stack.batch * stack.units);
        let [data, parameters, head] =
            [stack.rows() * stack.inputs, stack.parameter_count(), outputs].map(|len| narrowed::<S::T>(&noise(len, 3)));
        let given = Given { data: &data, parameters: &parameters, is_packed: false, lengths: &lengths };
        let zeros = |len: usize| vec![S::T::default(); len];
        let mut saved = stack.saved_shapes().map(|shape| zeros(shape.iter().product()));
        let [in_groups, whole] = [true, false].map(|in_groups| {
            let [mut output, mut d_data, mut d_parameters, mut d_state] =
                [outputs, data.len(), parameters.len(), states].map(zeros);
            let results = Results {
                output: &mut output,
                states: [&mut [], &mut []],
                saved: saved.each_mut().map(|all| &mut all[..]),
            };
            let gradients =
                Gradients { data: &mut d_data, parameters: &mut d_parameters, states: [&mut d_state, &mut []] };
            if in_groups {
                forward(s, (context, Stream::default()), stack, (given, [&[], &[]]), results).unwrap();
                backward(s, context, stack, (given, saved.each_ref().map(|all| &all[..])), &head, gradients).unwrap();
            } else {
                forward::run(s, context, stack, (given, [&[], &[]]), results).unwrap();
                backward::run(s, context, stack, (given, saved.each_ref().map(|all| &all[..])), &head, gradients)
                    .unwrap();
            }
            [output, d_data, d_parameters, d_state].concat()
        });
        assert!(saved[5].contains(&S::T::default()) && saved[5].contains(&S::T::from_f64(2.0)));
        assert_close(stack, &in_groups, &Vec::from_iter(whole.iter().map(|value| value.as_f64())), 100.0);
    }
}

#[test]
fn groups_drop_out_what_the_whole_batch_would() {
    let stack =
        Stack { cell: Cell::Gru, layers: 3, directions: 1, steps: 4, batch: 19, units: 6, dropout: 0.5, ..SMALL };
    check_everywhere(Dropout(stack));
}
