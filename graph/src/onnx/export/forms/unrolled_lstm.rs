//! An LSTM with a projection or a clipped state, which ONNX's has not, written out step by step.

use super::prelude::*;

/// Beyond this many cells, runtimes take too long to load the graph.
const MOST_CELLS: i64 = 4096;

/// The parameters of one layer in one direction. The matrices multiply from the right.
struct Cell<'g> {
    input: Value<'g>,
    recurrent: Value<'g>,
    projection: Option<Value<'g>>,
    bias: Value<'g>,
    bounds: Option<(f64, f64)>,
    units: i64,
}

impl<'g> Cell<'g> {
    /// The next hidden state and cell state, where `from_input` is the input's share of the gates.
    fn step(&self, from_input: Value<'g>, [hidden, cell]: [Value<'g>; 2]) -> [Value<'g>; 2] {
        let gates = from_input + hidden.op("MatMul", &[self.recurrent]);
        let gate = |at: i64, function| gates.slice(1, at * self.units, (at + 1) * self.units).map(function);
        let cell = gate(1, "Sigmoid") * cell + gate(0, "Sigmoid") * gate(2, "Tanh");
        let cell = self.bounds.map_or(cell, |(low, high)| cell.clip(low, high));
        let hidden = gate(3, "Sigmoid") * cell.map("Tanh");
        [self.projection.map_or(hidden, |projection| hidden.op("MatMul", &[projection])), cell]
    }
}

/// For each layer, and in it for each direction.
fn cells<'g>(n: &Node<'_, 'g>, op: &op::Rnn, layers: i64, directions: i64) -> Result<Vec<Cell<'g>>> {
    let (units, projected, features) =
        (op.state_size as i64, op.projection_size.map(|size| size as i64), n.fixed(0, 2)?);
    let (all, outputs, mut next) = (n.inputs[1].wide(), projected.unwrap_or(units), 0);
    let mut matrix = |rows: i64, columns: i64| {
        next += rows * columns;
        all.slice(0, next - rows * columns, next).reshape(&[rows, columns]).transpose([1, 0])
    };
    let mut matrices = |sweep: i64| {
        let inputs = if sweep < directions { features } else { directions * outputs };
        (matrix(4 * units, inputs), matrix(4 * units, outputs), projected.map(|rows| matrix(rows, units)))
    };
    let weights: Vec<_> = (0..layers * directions).map(&mut matrices).collect();
    let bounds = op.lstm_state_clip_min.zip(op.lstm_state_clip_max);
    let cell = |(input, recurrent, projection)| Cell {
        input,
        recurrent,
        projection,
        bias: matrix(4 * units, 1) + matrix(4 * units, 1),
        bounds,
        units,
    };
    Ok(weights.into_iter().map(cell).collect())
}

pub(super) fn lstm<'g>(
    n: &Node<'_, 'g>,
    op: &op::Rnn,
    layers: i64,
    directions: i64,
    lengths: Option<Value<'g>>,
) -> Result<Value<'g>> {
    let Some(steps) = n.shape(0)[0].fixed().filter(|steps| steps * layers * directions <= MOST_CELLS) else {
        bail!(
            "with a projection or a clipped state, unless it has a fixed number of steps and at most {MOST_CELLS} cells"
        );
    };
    let (mut x, mut last_states) = (n.data().wide(), [Vec::new(), Vec::new()]);
    for layer in cells(n, op, layers, directions)?.chunks(directions as usize) {
        let mut sweeps = Vec::new();
        for (cell, is_backwards) in layer.iter().zip([false, true]) {
            let sweep = last_states[0].len() as i64;
            // A state with a batch of 0 stands for zeros.
            let mut states = [2, 3].map(|input| match n.shape(input)[1].given() {
                0 => x.number(0.0).expand(Value::concat(&[n.len(0, 1), n.len(input, 2)], 0)),
                _ => n.inputs[input].wide().slice(0, sweep, sweep + 1).squeeze(0),
            });
            let from_inputs = x.op("MatMul", &[cell.input]) + cell.bias;
            let mut outputs = vec![x; steps as usize];
            for step in (0..steps).map(|step| if is_backwards { steps - 1 - step } else { step }) {
                let next = cell.step(from_inputs.slice(0, step, step + 1).squeeze(0), states);
                let inside = lengths.map(|lengths| lengths.is("Greater", step as f64).unsqueeze([1]));
                let within = |new, past| inside.map_or(new, |inside| inside.choose(new, past));
                outputs[step as usize] = within(next[0], x.number(0.0)).unsqueeze([0]);
                states = [0, 1].map(|which| within(next[which], states[which]));
            }
            sweeps.push(Value::concat(&outputs, 0));
            last_states.iter_mut().zip(states).for_each(|(all, state)| all.push(state.unsqueeze([0])));
        }
        x = Value::concat(&sweeps, 2);
    }
    n.several([x, Value::concat(&last_states[0], 0), Value::concat(&last_states[1], 0)])
}
