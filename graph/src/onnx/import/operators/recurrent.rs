//! Recurrent layers, a direction at a time. Cells that mxrs's own operator lacks are written out step by step.

use op::RnnMode;

use super::dense::layer;
use super::prelude::*;

const ATTRIBUTES: &str = "activation_alpha activation_beta activations clip direction hidden_size input_forget layout \
    linear_before_reset";

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gru,
    Lstm,
}

impl Cell {
    /// For each of mxrs's gates, its place among ONNX's.
    fn gates(self) -> &'static [i64] {
        match self {
            Self::Plain => &[0],
            Self::Gru => &[1, 0, 2],
            Self::Lstm => &[0, 2, 3, 1],
        }
    }

    fn usual_activations(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["tanh"],
            Self::Gru => &["sigmoid", "tanh"],
            Self::Lstm => &["sigmoid", "tanh", "tanh"],
        }
    }
}

pub(super) fn add(t: &mut Table) {
    for (name, cell) in [("RNN", Cell::Plain), ("GRU", Cell::Gru), ("LSTM", Cell::Lstm)] {
        t.many(name, ATTRIBUTES, move |n| recurrent(n, cell));
    }
}

/// One direction.
struct Sweep<'a, 'g> {
    n: &'a Node<'a, 'g>,
    cell: Cell,
    units: usize,
    activations: Vec<String>,
    /// The weights of the input and of the state, and then their biases.
    weights: [Value<'g>; 4],
    peepholes: Option<Value<'g>>,
    lengths: Option<Value<'g>>,
}

fn recurrent<'g>(n: &Node<'_, 'g>, cell: Cell) -> Result<Vec<Value<'g>>> {
    let ([given, weight, recurrence], g, is_batch_first) = (n.first()?, n.graph, n.flag("layout", false)?);
    let time_first = |x: Value<'g>| x.widened()?.transpose(if is_batch_first { &[1, 0, 2] } else { &[0, 1, 2] });
    let (x, lengths, direction) =
        (time_first(given)?, n.optional(4), n.word("direction", &["forward", "reverse", "bidirectional"])?);
    let ([_, batch, _], [count, width, units]) = (x.lengths()?, recurrence.lengths()?);
    let fits = count == 1 + usize::from(direction == "bidirectional") && width == cell.gates().len() * units;
    ensure!(fits && weight.lengths::<3>()?[..2] == [count, width], "its weights do not fit its direction and its cell");
    let bias = n.optional(3).map_or_else(|| g.full(&[count, 2 * width], 0.0, x.dtype()), Value::widened)?;
    ensure!(bias.shape() == [count, 2 * width], "its bias must have shape ({count}, {})", 2 * width);
    let first = |input| n.optional(input).map_or_else(|| g.full(&[count, batch, units], 0.0, x.dtype()), time_first);
    let states: Vec<_> = (5..if cell == Cell::Lstm { 7 } else { 6 }).map(first).collect::<Result<_>>()?;

    let (usual, mut sweeps) = (cell.usual_activations(), Vec::new());
    for at in 0..count {
        let own = |all: Value<'g>| all.widened()?.at(0, at);
        let named = n.texts("activations")?.map(|all| required("activations", all.chunks_exact(usual.len()).nth(at)));
        let activations = named.transpose()?.map_or(usual.iter().map(|name| name.to_string()).collect(), |names| {
            Vec::from_iter(names.iter().map(|name| name.to_lowercase()))
        });
        let weights =
            [own(weight)?, own(recurrence)?, own(bias)?.slice(0, 0..width)?, own(bias)?.slice(0, width..2 * width)?];
        let sweep =
            Sweep { n, cell, units, activations, weights, peepholes: n.optional(7).map(own).transpose()?, lengths };
        let facing = |x: Value<'g>| match lengths {
            _ if at == 0 && direction != "reverse" => Ok(x),
            Some(lengths) => x.op(op::SequenceReverse::new().use_sequence_length(true), &[lengths]),
            None => x.reverse(0),
        };
        let mut results =
            sweep.run(facing(x)?, states.iter().map(|all| all.slice(0, at..at + 1)).collect::<Result<_>>()?)?;
        results[0] = facing(results[0])?.unsqueeze(1)?;
        sweeps.push(results);
    }
    let output = |at: usize| {
        let axis = usize::from(at == 0);
        let all = g.concat(&Vec::from_iter(sweeps.iter().map(|results| results[at])), axis)?;
        all.move_axis(axis + 1, if is_batch_first { 0 } else { axis + 1 })?.cast(given.dtype())
    };
    (0..=states.len()).map(output).collect()
}

impl<'g> Sweep<'_, 'g> {
    /// Every step's output, and then the last states. States have an axis of length one in front.
    fn run(&self, x: Value<'g>, states: Vec<Value<'g>>) -> Result<Vec<Value<'g>>> {
        let (n, is_usual) = (self.n, self.activations == self.cell.usual_activations());
        let is_plain =
            self.peepholes.is_none() && n.optional_float("clip")?.is_none() && !n.flag("input_forget", false)?;
        let mode = match self.cell {
            Cell::Plain if self.activations == ["relu"] => Some(RnnMode::RnnRelu),
            Cell::Plain => is_usual.then_some(RnnMode::RnnTanh),
            Cell::Gru => (is_usual && n.flag("linear_before_reset", false)?).then_some(RnnMode::Gru),
            Cell::Lstm => is_usual.then_some(RnnMode::Lstm),
        };
        let Some(mode) = mode.filter(|_| is_plain) else { return self.unrolled(x, states) };
        let gates = self.cell.gates();
        let by_gate = |it: &Value<'g>| it.reshape(&[gates.len(), it.size() / gates.len()]);
        let order = n.graph.constant(gates, [gates.len()])?;
        let parts: Vec<_> =
            self.weights.iter().map(|it| by_gate(it)?.take(0, order)?.flattened()).collect::<Result<_>>()?;
        let op = op::Rnn::new(mode, self.units, 1).state_outputs(true).use_sequence_length(self.lengths.is_some());
        let inputs = [x, n.graph.concat(&parts, 0)?].into_iter().chain(states).chain(self.lengths);
        n.graph.apply_many(op, &Vec::from_iter(inputs))
    }

    fn activate(&self, which: usize, x: Value<'g>) -> Result<Value<'g>> {
        let function = match &self.activations[which][..] {
            "sigmoid" => op::ActType::Sigmoid,
            "tanh" => op::ActType::Tanh,
            "relu" => op::ActType::Relu,
            "softsign" => op::ActType::Softsign,
            "softplus" => op::ActType::SoftRelu,
            other => bail!("mxrs does not have it with the activation {other:?}"),
        };
        x.map(op::Activation::new(function))
    }

    fn gate(&self, which: usize, x: Value<'g>) -> Result<Value<'g>> {
        self.activate(which, self.n.optional_float("clip")?.map_or(Ok(x), |most| x.clip(-most, most))?)
    }

    fn unrolled(&self, x: Value<'g>, mut states: Vec<Value<'g>>) -> Result<Vec<Value<'g>>> {
        let ([weight, _, bias, _], mut outputs) = (self.weights, Vec::new());
        let inputs = x.op(layer(bias.size()).no_bias(false), &[weight, bias])?;
        for step in 0..x.shape()[0] {
            let new = self.step(inputs.slice(0, step..step + 1)?, &states)?;
            let goes_on =
                self.lengths.map(|all| all.with_axes(0, 1)?.is(Arithmetic::Greater, step as f64)).transpose()?;
            outputs.push(goes_on.map_or(Ok(new[0]), |it| it.choose(new[0], 0.0))?);
            states = new
                .into_iter()
                .zip(states)
                .map(|(new, old)| goes_on.map_or(Ok(new), |it| it.choose(new, old)))
                .collect::<Result<_>>()?;
        }
        Ok([vec![self.n.graph.concat(&outputs, 0)?], states].concat())
    }

    fn step(&self, input: Value<'g>, states: &[Value<'g>]) -> Result<Vec<Value<'g>>> {
        let ([_, recurrence, _, bias], hidden) = (self.weights, states[0]);
        let through = |state: Value<'g>| state.op(layer(bias.size()).no_bias(false), &[recurrence, bias]);
        let part = |all: Value<'g>, gate: usize| all.slice(all.axis(-1)?, gate * self.units..(gate + 1) * self.units);
        let carried = through(hidden)?;
        let sums = input.add(carried)?;
        match self.cell {
            Cell::Plain => Ok(vec![self.gate(0, sums)?]),
            Cell::Gru => {
                let (update, reset) = (self.gate(0, part(sums, 0)?)?, self.gate(0, part(sums, 1)?)?);
                let remembered = match self.n.flag("linear_before_reset", false)? {
                    true => part(carried, 2)?.mul(reset)?,
                    false => part(through(hidden.mul(reset)?)?, 2)?,
                };
                let new = self.gate(1, part(input, 2)?.add(remembered)?)?;
                Ok(vec![new.add(update.mul(hidden.sub(new)?)?)?])
            }
            Cell::Lstm => {
                let peeping = |gate: usize, cell: Value<'g>| match self.peepholes {
                    Some(all) => self.gate(0, part(sums, gate)?.add(part(all, gate)?.mul(cell)?)?),
                    None => self.gate(0, part(sums, gate)?),
                };
                let admit = peeping(0, states[1])?;
                let keep = match self.n.flag("input_forget", false)? {
                    true => admit.map(Unary::Negative)?.add(1.0)?,
                    false => peeping(2, states[1])?,
                };
                let cell = keep.mul(states[1])?.add(admit.mul(self.gate(1, part(sums, 3)?)?)?)?;
                Ok(vec![peeping(1, cell)?.mul(self.activate(2, cell)?)?, cell])
            }
        }
    }
}
