//! The attributes of [`Rnn`], and what follows from them for both its passes.

use mxrs_base::geometry::rnn::{Cell, Clip, SAVED, Stack};
use mxrs_cpu::sequence::rnn::{Given, Results};

use super::lengths::lengths;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["RNN"], Rnn::parse);
    registry.order(
        "RNN",
        "state_size num_layers bidirectional mode p state_outputs projection_size \
         lstm_state_clip_min lstm_state_clip_max lstm_state_clip_nan use_sequence_length",
    );
}

/// These keep the arithmetic on sizes far from overflow.
pub(super) const MOST_UNITS: usize = 1 << 20;
pub(super) const MOST_LAYERS: usize = 1 << 10;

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

    pub(super) fn compute<T: Float>(
        &self,
        kernels: &dyn Kernels<T>,
        is_packed: bool,
        mut call: Call<'_, '_>,
    ) -> Result<()> {
        let (stack, is_lstm) = (self.stack(call.shape(0))?, self.mode == RnnMode::Lstm);
        let lengths = &self.lengths(&stack, &call, self.ports().input_count - 1)?;
        let given = Given { data: call.input(0), parameters: call.input(1), is_packed, lengths };
        let (states, source) =
            ([call.input(2), if is_lstm { call.input(3) } else { &[] }], (call.context, call.random));
        let [output, hidden, mut rest @ ..] = call.outputs::<T, { 3 + SAVED }>();
        // Without a cell state, the spare place at the end stands in for it.
        rest.rotate_right(usize::from(!is_lstm));
        let [cell, saved @ ..] = rest;
        kernels.rnn(source, &stack, given, states, Results { output, states: [hidden, cell], saved })
    }
}
