use mxrs_base::geometry::rnn::{Cell, Sweep, TimeStep};

use super::{LIVE, Layer, Network};
use crate::{Map, Tensor, Total, Work};

/// Gives the `head` of what a step made. The state's gradient passes a step that a sequence does not have.
const UNSETTLE: &str = "head = live ? d_hidden + dy * mask : T(0); if (live) d_hidden = 0;";

/// Gives the gradients `d` of the gates before their activation. A GRU's differ on the state's side, where they are `e`.
fn slopes(cell: Cell) -> &'static str {
    match cell {
        Cell::Relu => "d0 = after > 0 ? head : T(0);",
        Cell::Tanh => "d0 = head * (1 - after * after);",
        Cell::Lstm(_) => {
            "const T squashed = tanh(inner);
            const T total = live && inner > low && inner < high ? d_inner + head * g3 * (1 - squashed * squashed) : T(0);
            d0 = total * g2 * g0 * (1 - g0);
            d1 = total * inner_before * g1 * (1 - g1);
            d2 = total * g0 * (1 - g2 * g2);
            d3 = head * squashed * g3 * (1 - g3);
            if (live) d_inner = total * g1; else d0 = d1 = d2 = d3 = 0;"
        }
        Cell::Gru => {
            "d2 = (head - head * g1) * (1 - g2 * g2);
            e0 = d0 = d2 * inner * g0 * (1 - g0);
            e1 = d1 = head * (before - g2) * g1 * (1 - g1);
            e2 = d2 * g0;
            if (live) d_hidden += head * g1; else d0 = d1 = d2 = e0 = e1 = e2 = 0;"
        }
    }
}

/// The gradients that a sweep works on. Every sweep uses the same memory.
struct Flowing {
    /// Of the hidden state and of an LSTM's cell state, as far back as the steps have come.
    states: [Tensor; 2],
    /// Of all steps' gates, on the input's side and on the state's.
    gates: [Tensor; 2],
    /// Of all steps' projections, and of one step's units before that.
    projected: Tensor,
    unprojected: Tensor,
}

/// The `heads` are those of the sequence and of any last states. The `outputs` are the gradients of the data, the
/// parameters and the first states.
pub fn backward(work: &mut Work, network: &Network, heads: &[Tensor], outputs: &[Tensor]) {
    let (stack, dtype) = (&network.stack, network.data.dtype());
    let (steps, batch) = (stack.steps, stack.batch);
    let of_gates = work.scratch(&[steps, batch, stack.gate_width()], dtype);
    let flowing = Flowing {
        states: [stack.outputs(), stack.units].map(|width| work.scratch(&[batch, width], dtype)),
        gates: [
            of_gates.clone(),
            if stack.cell == Cell::Gru { work.scratch(&of_gates.shape(), dtype) } else { of_gates },
        ],
        projected: work.scratch(&[steps, batch, stack.projection.unwrap_or(0)], dtype),
        unprojected: work.scratch(&[batch, stack.units], dtype),
    };
    let is_narrow = outputs[0].dtype() != dtype;
    let [d_data, d_parameters] =
        [0, 1].map(|at| if is_narrow { work.scratch(&outputs[at].shape(), dtype) } else { outputs[at].clone() });

    let mut dy = heads[0].clone();
    for layer in (0..stack.layers).rev() {
        let dx = if layer == 0 { d_data.clone() } else { work.scratch(&dy.shape(), dtype) };
        work.fill(&dx, 0.0);
        for sweep in stack.sweeps_of(layer) {
            let layer = network.layer(sweep);
            for (index, state) in flowing.states.iter().enumerate() {
                match heads.get(1 + index) {
                    Some(head) => work.copy(&head.at(0, sweep.index), state),
                    None => work.fill(state, 0.0),
                }
            }
            for step in (0..steps).rev().map(|turn| stack.step(sweep, turn)) {
                undo_step(work, (network, &layer), step, &flowing, &network.side(&dy, sweep).at(0, step.time));
            }
            flowing.states.iter().zip(&outputs[2..]).for_each(|(state, all)| work.copy(state, &all.at(0, sweep.index)));
            work.multiply_add([&network.as_rows(&flowing.gates[0]), &layer.weights[0]], &network.as_rows(&dx));
            parameter_gradients(work, (network, &layer), sweep, &flowing, &d_parameters);
        }
        dy = dx;
    }
    if is_narrow {
        [d_data, d_parameters].iter().zip(outputs).for_each(|(wide, narrow)| work.copy(wide, narrow));
    }
}

fn undo_step(work: &mut Work, (network, layer): (&Network, &Layer), step: TimeStep, flowing: &Flowing, dy: &Tensor) {
    let (stack, [d_hidden, d_inner]) = (&network.stack, &flowing.states);
    let [of_input, of_state] = flowing.gates.each_ref().map(|all| all.at(0, step.time));
    let unsettling = |map: Map| {
        let mask = layer.mask.as_ref().map(|mask| mask.at(0, step.time));
        map.update("d_hidden", d_hidden).read("dy", dy).read_or("mask", mask.as_ref(), 1.0)
    };
    let cell = network.with_gates(network.of_step(step, stack.units), Map::read, "g", &layer.gates.at(0, step.time));
    let mut cell = network.with_gates(cell, Map::write, "d", &of_input);
    if let Some(inner) = &layer.inner {
        cell = cell.read("inner_before", &inner.at(0, step.before)).read("inner", &inner.at(0, step.after));
    }
    cell = match stack.cell {
        Cell::Lstm(_) => cell.update("d_inner", d_inner),
        Cell::Gru => {
            network.with_gates(cell, Map::write, "e", &of_state).read("before", &layer.hidden.at(0, step.before))
        }
        _ => cell.read("after", &layer.hidden.at(0, step.after)),
    };
    if stack.projection.is_some() {
        let head = flowing.projected.at(0, step.time);
        unsettling(network.of_step(step, stack.outputs()))
            .write("head", &head)
            .run(work, &format!("{LIVE} {UNSETTLE}"));
        work.multiply([&head, &layer.weights[2]], 1.0, &flowing.unprojected);
        cell.read("head", &flowing.unprojected).run(work, &format!("{LIVE}\n{}", slopes(stack.cell)));
    } else {
        unsettling(cell).run(work, &format!("{LIVE} T {UNSETTLE}\n{}", slopes(stack.cell)));
    }
    work.multiply_add([&of_state, &layer.weights[1]], d_hidden);
}

fn parameter_gradients(
    work: &mut Work,
    (network, layer): (&Network, &Layer),
    sweep: Sweep,
    flowing: &Flowing,
    all: &Tensor,
) {
    let [of_input, of_state] = flowing.gates.each_ref().map(|steps| network.as_rows(steps));
    let [input_weight, recurrent_weight, projection_weight] = network.weights_in(all, sweep);
    let before = layer.hidden.narrowed(0, sweep.direction..sweep.direction + network.stack.steps);
    work.multiply([&of_input.transposed(), &layer.input], 1.0, &input_weight);
    work.multiply([&of_state.transposed(), &network.as_rows(&before)], 1.0, &recurrent_weight);
    if let Some(unprojected) = &layer.unprojected {
        let factors = [&network.as_rows(&flowing.projected).transposed(), &network.as_rows(unprojected)];
        work.multiply(factors, 1.0, &projection_weight);
    }
    for (rows, bias) in [of_input, of_state].iter().zip(network.biases_in(all, sweep)) {
        let totals = Map::over(rows).read("x", rows).fold(work, &[true, false], Total::Sum, "x");
        Map::over(&bias).totals(&totals).write("y", &bias).run(work, "y = total.value;");
    }
}
