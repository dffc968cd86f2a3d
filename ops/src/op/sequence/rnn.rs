use super::lengths::{check_lengths, lengths};
use super::rnn_gradient::RnnGradient;
use crate::cpu::sequence::rnn::{Cell, Clip, Given, Results, SAVED, Stack, forward};
use crate::cuda::kernels::rnn;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["RNN"], Rnn::parse);
}

/// These keep the arithmetic on sizes far from overflow.
const MOST_UNITS: usize = 1 << 20;
const MOST_LAYERS: usize = 1 << 10;

choice! {
    /// The cell of an [`Rnn`].
    RnnMode { RnnRelu = "rnn_relu", RnnTanh = "rnn_tanh", Lstm = "lstm", Gru = "gru" }
}

attributes! {
    /// `RNN`: stacked recurrent layers on data by step, item and feature.
    ///
    /// The parameters are one vector: the input, recurrent and projection weights of each layer and direction, and then
    /// the input and recurrent biases of each. States are by layer and direction, item and unit. One with a batch of 0,
    /// which is how MXNet writes a batch that is not known yet, stands for zeros.
    Rnn {
        required { mode: RnnMode, state_size: usize, num_layers: usize }
        optional {
            /// Also reads the sequence from its end, and joins the two outputs.
            bidirectional: bool = false,
            /// The share of each layer's output that training drops on its way to the next.
            p: f64 = 0.0,
            /// Outputs the last states too.
            state_outputs: bool = false,
            /// Has an LSTM multiply its hidden state down to this size.
            projection_size: Option<usize> = None,
            /// The least that an LSTM's cell state may be.
            lstm_state_clip_min: Option<f64> = None,
            /// The most that an LSTM's cell state may be.
            lstm_state_clip_max: Option<f64> = None,
            /// Has the clipping turn a NaN into the least value.
            lstm_state_clip_nan: bool = false,
            /// Takes each sequence's length as the last input. Past it, the output is zero and the states stay.
            use_sequence_length: bool = false,
        }
    }
}

impl Rnn {
    /// How many recurrent states it carries.
    pub(super) fn states(&self) -> usize {
        if self.mode == RnnMode::Lstm { 2 } else { 1 }
    }

    pub(super) fn stack(&self, data: &Shape) -> Result<Stack> {
        let [steps, batch, inputs] = data[..] else {
            bail!("its data must have three axes: steps, batch and features")
        };
        items_not_empty(data, 1..2)?;
        let bounds = self.lstm_state_clip_min.zip(self.lstm_state_clip_max);
        let cell = match self.mode {
            RnnMode::RnnRelu => Cell::Relu,
            RnnMode::RnnTanh => Cell::Tanh,
            RnnMode::Lstm => Cell::Lstm(bounds.map(|(low, high)| Clip { low, high, nan: self.lstm_state_clip_nan })),
            RnnMode::Gru => Cell::Gru,
        };
        Ok(Stack {
            cell,
            layers: self.num_layers,
            directions: 1 + usize::from(self.bidirectional),
            steps,
            batch,
            inputs,
            units: self.state_size,
            projection: self.projection_size,
            dropout: self.p,
        })
    }

    pub(super) fn state_shapes(&self, stack: &Stack) -> impl Iterator<Item = Shape> {
        let shape = |size| Shape::from([stack.sweeps(), stack.batch, size]);
        [stack.outputs(), stack.units].map(shape).into_iter().take(self.states())
    }

    /// The last of `inputs`, if sequences have lengths of their own.
    pub(super) fn given_lengths<'a>(&self, inputs: &'a [Tensor]) -> Option<&'a Tensor> {
        inputs.last().filter(|_| self.use_sequence_length)
    }

    /// The lengths in this input, or else those of whole sequences.
    pub(super) fn lengths(&self, stack: &Stack, call: &Call<'_, '_>, input: usize) -> Result<Vec<usize>> {
        if self.use_sequence_length {
            lengths("sequence_length", call, input, stack.steps)
        } else {
            Ok(vec![stack.steps; stack.batch])
        }
    }

    fn compute<S: Simd>(&self, s: S, mut call: Call<'_, '_>) -> Result<()> {
        let (stack, is_lstm) = (self.stack(call.shape(0))?, self.mode == RnnMode::Lstm);
        let lengths = &self.lengths(&stack, &call, self.input_count() - 1)?;
        let given = Given { data: call.input(0), parameters: call.input(1), lengths };
        let (states, source) =
            ([call.input(2), if is_lstm { call.input(3) } else { &[] }], (call.context, call.random));
        let [output, hidden, mut rest @ ..] = call.outputs::<S::T, { 3 + SAVED }>();
        // Without a cell state, the spare place at the end stands in for it.
        rest.rotate_right(usize::from(!is_lstm));
        let [cell, saved @ ..] = rest;
        forward(s, source, &stack, (given, states), Results { output, states: [hidden, cell], saved })
    }
}

impl Operator for Rnn {
    fn name(&self) -> &'static str {
        "RNN"
    }

    fn input_names(&self) -> &[&'static str] {
        let all: &[_] = match self.mode {
            RnnMode::Lstm => &["data", "parameters", "state", "state_cell", "sequence_length"],
            _ => &["data", "parameters", "state", "sequence_length"],
        };
        &all[..all.len() - usize::from(!self.use_sequence_length)]
    }

    fn output_names(&self) -> &[&'static str] {
        &["output", "state_output", "statecell_output"][..if self.state_outputs { 1 + self.states() } else { 1 }]
    }

    fn is_random(&self) -> bool {
        self.p > 0.0 && self.num_layers > 1
    }

    fn check(&self) -> Result<()> {
        for (name, value, most) in [
            ("state_size", self.state_size, MOST_UNITS),
            ("projection_size", self.projection_size.unwrap_or(1), MOST_UNITS),
            ("num_layers", self.num_layers, MOST_LAYERS),
        ] {
            ensure!((1..=most).contains(&value), "its {name} {value} must be from 1 to {most}");
        }
        ensure!((0.0..=1.0).contains(&self.p), "its p {} must be from 0 to 1", self.p);
        let bounds = (self.lstm_state_clip_min, self.lstm_state_clip_max);
        let plain = self.projection_size.is_none() && bounds == (None, None);
        ensure!(plain || self.mode == RnnMode::Lstm, "only an LSTM takes a projection or clips its state");
        match bounds {
            (Some(low), Some(high)) => {
                ensure!(low <= high, "its lstm_state_clip_min {low} must not be above its lstm_state_clip_max {high}")
            }
            (None, None) => {}
            _ => bail!("its lstm_state_clip_min and lstm_state_clip_max must be given together"),
        }
        Ok(())
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        let stack = self.stack(data)?;
        let (parameters, lengths) = (Shape::from([stack.parameter_count()]), Shape::from([stack.batch]));
        Ok([parameters].into_iter().chain(self.state_shapes(&stack)).chain([lengths]).collect())
    }

    /// The last states are hidden outputs if they are not wanted. After them comes what the gradient needs.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (stack, dtype) = (self.stack(inputs[0].shape())?, same_float(&inputs[..2])?);
        let others = inputs.iter().zip(self.input_names()).skip(1);
        for ((input, name), shape) in others.zip(self.weight_shapes(inputs[0].shape())?) {
            let is_state = name.starts_with("state");
            let is_open = is_state && input.shape()[..] == [shape[0], 0, shape[2]];
            ensure!(is_open || *input.shape() == shape, "its {name} must have shape {shape}, not {}", input.shape());
            if is_state && !is_open {
                same_dtype(&[inputs[0], input])?;
            }
        }
        let output = Shape::from([stack.steps, stack.batch, stack.directions * stack.outputs()]);
        let visible = [output].into_iter().chain(self.state_shapes(&stack)).map(|shape| Spec::new(shape, dtype));
        let computed = if dtype == DType::F16 { DType::F32 } else { dtype };
        Ok(visible.chain(stack.saved_shapes().map(|shape| Spec::new(shape, computed))).collect::<Result<_, _>>()?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_simd!(call.dtype(), s => self.compute(s, call))
    }

    fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (stack, visible) = (self.stack(&inputs[0].shape())?, 1 + self.states());
        let lengths = self.given_lengths(inputs);
        lengths.inspect(|lengths| check_lengths(work, "sequence_length", lengths, stack.steps));
        let network = rnn::Network::new(work, stack, inputs, &outputs[visible..], lengths);
        rnn::forward(work, &network, &inputs[2..2 + self.states()], &outputs[..visible]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        RnnGradient::of(self, g)
    }

    fn for_inference(&self) -> Option<Op> {
        self.is_random().then(|| self.clone().p(0.0).into())
    }

    fn flops(&self, inputs: &[&Spec]) -> f64 {
        self.stack(inputs[0].shape()).map_or(0.0, |stack| stack.flops())
    }
}
