use mxrs_base::geometry::rnn::{Cell, Sweep, TimeStep};

use super::{LIVE, Layer, Network};
use crate::{Map, Tensor, Work};

/// From `made`, which the cell or the projection gave. Past its length a sequence keeps its state and gives zeros.
const SETTLE: &str = "hidden = live ? made : before; y = live ? made * mask : T(0);";

/// Activates the gates `g`, which hold the input's share, with the state's share `r` and the biases `a` and `b`.
fn activation(cell: Cell) -> &'static str {
    match cell {
        Cell::Relu => "const T made = at_least(g0 + a0 + r0 + b0, T(0));",
        Cell::Tanh => "const T made = tanh(g0 + a0 + r0 + b0);",
        Cell::Lstm(_) => {
            "g0 = sigmoid(g0 + a0 + r0 + b0);
            g1 = sigmoid(g1 + a1 + r1 + b1);
            g2 = tanh(g2 + a2 + r2 + b2);
            g3 = sigmoid(g3 + a3 + r3 + b3);
            T state = within(g1 * inner_before + g0 * g2, low, high);
            if (clips_nan && state != state) state = low;
            inner = live ? state : inner_before;
            const T made = g3 * tanh(state);"
        }
        Cell::Gru => {
            "g0 = sigmoid(g0 + a0 + r0 + b0);
            g1 = sigmoid(g1 + a1 + r1 + b1);
            inner = r2 + b2;
            g2 = tanh(g2 + a2 + g0 * inner);
            const T made = g2 + g1 * (before - g2);"
        }
    }
}

/// The first states may be empty, for zeros. The `outputs` are the sequence and then the last states.
pub fn forward(work: &mut Work, network: &Network, states: &[Tensor], outputs: &[Tensor]) {
    let (stack, [.., between, masks]) = (&network.stack, &network.saved);
    let (map, code) = Map::over(masks).write("mask", masks).dropping(stack.dropout, &masks.shape());
    map.run(work, code);
    let widths = [stack.gate_width(), stack.outputs()];
    let shares = widths.map(|width| work.scratch(&[stack.batch, width], network.data.dtype()));

    for sweep in (0..stack.layers).flat_map(|layer| stack.sweeps_of(layer)) {
        let layer = network.layer(sweep);
        let y = if sweep.layer + 1 == stack.layers { outputs[0].clone() } else { between.at(0, sweep.layer) };
        let slots = || [Some(&layer.hidden), layer.inner.as_ref()].into_iter().flatten();
        let (first, last) = (stack.step(sweep, 0).before, stack.step(sweep, stack.steps - 1).after);
        for (index, slots) in slots().enumerate() {
            match states.get(index).filter(|state| state.size() > 0) {
                Some(state) => work.copy(&state.at(0, sweep.index), &slots.at(0, first)),
                None => work.fill(&slots.at(0, first), 0.0),
            }
        }
        work.multiply([&layer.input, &layer.weights[0].transposed()], 1.0, &network.as_rows(&layer.gates));
        for step in (0..stack.steps).map(|turn| stack.step(sweep, turn)) {
            take_step(work, (network, &layer), (sweep, step), &shares, &network.side(&y, sweep).at(0, step.time));
        }
        slots().zip(&outputs[1..]).for_each(|(slots, state)| work.copy(&slots.at(0, last), &state.at(0, sweep.index)));
    }
}

fn take_step(
    work: &mut Work,
    (network, layer): (&Network, &Layer),
    (sweep, step): (Sweep, TimeStep),
    [recurrent, projected]: &[Tensor; 2],
    y: &Tensor,
) {
    let (stack, before) = (&network.stack, layer.hidden.at(0, step.before));
    work.multiply([&before, &layer.weights[1].transposed()], 1.0, recurrent);
    let [input_bias, recurrent_bias] = network.biases_in(&network.parameters, sweep);
    let mut cell =
        network.with_gates(network.of_step(step, stack.units), Map::update, "g", &layer.gates.at(0, step.time));
    for (name, all) in [("r", recurrent), ("a", &input_bias), ("b", &recurrent_bias)] {
        cell = network.with_gates(cell, Map::read, name, all);
    }
    if let Some(inner) = &layer.inner {
        cell = cell.read("inner_before", &inner.at(0, step.before)).write("inner", &inner.at(0, step.after));
    }
    let settling = |map: Map| {
        let map = map.read("before", &before).write("hidden", &layer.hidden.at(0, step.after)).write("y", y);
        map.read_or("mask", layer.mask.as_ref().map(|mask| mask.at(0, step.time)).as_ref(), 1.0)
    };
    let activation = activation(stack.cell);
    let Some(unprojected) = layer.unprojected.as_ref().map(|all| all.at(0, step.time)) else {
        return settling(cell).run(work, &format!("{LIVE}\n{activation}\n{SETTLE}"));
    };
    cell.write("unprojected", &unprojected).run(work, &format!("{LIVE}\n{activation}\nunprojected = made;"));
    work.multiply([&unprojected, &layer.weights[2].transposed()], 1.0, projected);
    settling(network.of_step(step, stack.outputs())).read("made", projected).run(work, &format!("{LIVE} {SETTLE}"));
}
