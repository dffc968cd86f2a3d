//! Recurrent layers, and the operators that take the lengths of sequences.

use mxrs_ops::op::RnnMode;

use super::prelude::*;
use super::unrolled_lstm;

pub(super) fn add(forms: &mut Forms) {
    forms.add(rnn);
    forms.add(|n, op: &op::SequenceMask| {
        let (time, value) = (op.axis as i64, n.scalar(op.value));
        let Some(lengths) = lengths(n, op.use_sequence_length) else { return Ok(n.data()) };
        let steps = n.len(0, time).count_up().unsqueeze(1..n.rank(0) - time);
        Ok(steps.is("Less", lengths.unsqueeze(1..n.rank(0) - 1 + time)).choose(n.data().wide(), value))
    });
    forms.add(|n, op: &op::SequenceLast| {
        let (x, time) = (n.data(), op.axis as i64);
        let Some(lengths) = lengths(n, op.use_sequence_length) else { return Ok(x.slice(time, -1, END).squeeze(time)) };
        let last = (lengths - 1.0).unsqueeze([1]);
        Ok(x.move_axis(n.rank(0), time, 1).op("GatherND", &[last]).set("batch_dims", 1i64))
    });
    forms.add(|n, op: &op::SequenceReverse| {
        let time = op.axis as i64;
        let lengths = lengths(n, op.use_sequence_length).unwrap_or_else(|| n.len(0, time).expand(n.len(0, 1 - time)));
        Ok(n.data().op("ReverseSequence", &[lengths]).set("time_axis", time).set("batch_axis", 1 - time))
    });
}

/// They are the last input, if there are any.
fn lengths<'g>(n: &Node<'_, 'g>, are_given: bool) -> Option<Value<'g>> {
    n.inputs.last().filter(|_| are_given).map(|lengths| lengths.cast(DType::I64))
}

/// Reads MXNet's one array of parameters from front to back.
struct Parameters<'g> {
    all: Value<'g>,
    next: i64,
    /// For each of ONNX's gates, its place among MXNet's.
    gates: &'static [i64],
    hidden: i64,
}

impl<'g> Parameters<'g> {
    /// The next matrix with `width` columns, with its gates in ONNX's order and an axis for the direction in front.
    fn take(&mut self, width: i64) -> Value<'g> {
        let (start, block) = (self.next, self.hidden * width);
        self.next += block * self.gates.len() as i64;
        let gate = |gate: &i64| self.all.slice(0, start + gate * block, start + (gate + 1) * block);
        Value::concat(&self.gates.iter().map(gate).collect::<Vec<_>>(), 0).reshape(&[1, -1, width])
    }

    /// The next matrices for the input and for the state, each with all directions.
    fn take_layer(&mut self, directions: i64, widths: [i64; 2]) -> [Value<'g>; 2] {
        let pairs: Vec<_> = (0..directions).map(|_| widths.map(|width| self.take(width))).collect();
        [0, 1].map(|which| Value::concat(&pairs.iter().map(|pair| pair[which]).collect::<Vec<_>>(), 0))
    }
}

fn rnn<'g>(n: &Node<'_, 'g>, op: &op::Rnn) -> Result<Value<'g>> {
    let (function, gates, state_count): (_, &[i64], _) = match op.mode {
        RnnMode::Lstm => ("LSTM", &[0, 3, 1, 2], 2),
        RnnMode::Gru => ("GRU", &[1, 0, 2], 1),
        _ => ("RNN", &[0], 1),
    };
    let (hidden, layers, directions) = (op.state_size as i64, op.num_layers as i64, 1 + i64::from(op.bidirectional));
    if op.projection_size.is_some() || op.lstm_state_clip_min.is_some() {
        return unrolled_lstm::lstm(n, op, layers, directions, lengths(n, op.use_sequence_length));
    }
    let mut parameters = Parameters { all: n.inputs[1], next: 0, gates, hidden };
    let first_width = n.fixed(0, 2)?;
    let width = |layer: i64| if layer == 0 { first_width } else { directions * hidden };
    let weights: Vec<_> = (0..layers).map(|layer| parameters.take_layer(directions, [width(layer), hidden])).collect();

    let lengths = lengths(n, op.use_sequence_length).map(|lengths| lengths.cast(DType::I32));
    let (mut x, mut last_states) = (n.data(), vec![Vec::new(); state_count]);
    for ([input_weight, state_weight], layer) in weights.into_iter().zip(0..) {
        let bias = Value::concat(&parameters.take_layer(directions, [1, 1]), 1).squeeze(2);
        let mut inputs = vec![Some(x), Some(input_weight), Some(state_weight), Some(bias), lengths];
        // A state with a batch of 0 stands for zeros, which is ONNX's default.
        let given = |input: usize| (n.shape(input)[1].given() > 0).then_some(n.inputs[input]);
        let own = |state: Value<'g>| state.slice(0, layer * directions, (layer + 1) * directions);
        inputs.extend((2..2 + state_count).map(|input| given(input).map(own)));
        let outputs = n.graph.node(function, &inputs, &vec![x.dtype; 1 + state_count]);
        let y = outputs[0]
            .set("hidden_size", hidden)
            .set("direction", if directions == 2 { "bidirectional" } else { "forward" });
        match op.mode {
            RnnMode::Gru => y.set("linear_before_reset", true),
            RnnMode::RnnRelu => y.set("activations", vec![String::from("Relu"); directions as usize]),
            _ => y,
        };
        x = if directions == 1 { y.squeeze(1) } else { y.transpose([0, 2, 1, 3]).reshape(&[0, 0, -1]) };
        last_states.iter_mut().zip(&outputs[1..]).for_each(|(all, &state)| all.push(state));
    }
    n.several([x].into_iter().chain(last_states.iter().map(|states| Value::concat(states, 0))))
}
