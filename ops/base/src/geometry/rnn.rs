//! The sizes of stacked recurrent layers, and where their parameters and states lie.

use std::ops::Range;

use crate::number::Float;

/// An LSTM's gates are input, forget, candidate and output. A GRU's are reset, update and candidate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Relu,
    Tanh,
    Lstm(Option<Clip>),
    Gru,
}

/// The bounds of an LSTM's cell state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clip {
    pub low: f64,
    pub high: f64,
    /// Turns a NaN into the lower bound.
    pub nan: bool,
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Relu | Self::Tanh => 1,
            Self::Gru => 3,
            Self::Lstm(_) => 4,
        }
    }

    /// Whether a step leaves one more value for each unit: an LSTM's cell state, or the recurrent product of a GRU's
    /// candidate, which the reset gate multiplies before it joins the input's.
    pub fn has_inner(self) -> bool {
        self.gates() > 1
    }

    /// The cell state's bounds, and whether a NaN is clipped too.
    pub fn bounds<T: Float>(self) -> (T, T, bool) {
        match self {
            Self::Lstm(Some(clip)) => (T::from_f64(clip.low), T::from_f64(clip.high), clip.nan),
            _ => (T::neg_infinity(), T::infinity(), false),
        }
    }
}

/// The kind and the sizes of a recurrent network, and of the sequences that it reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stack {
    pub cell: Cell,
    pub layers: usize,
    pub directions: usize,
    pub steps: usize,
    pub batch: usize,
    /// The features of the first layer's input.
    pub inputs: usize,
    pub units: usize,
    /// The size that an LSTM multiplies its units down to.
    pub projection: Option<usize>,
    /// The share of each layer's output that the next does not get.
    pub dropout: f64,
}

/// How many arrays the forward pass leaves for the backward pass.
pub const SAVED: usize = 6;

/// One layer in one direction.
#[derive(Clone, Copy)]
pub struct Sweep {
    pub layer: usize,
    pub direction: usize,
    /// Its place among the states.
    pub index: usize,
}

/// Where one sweep's weights and biases are among the parameters.
pub struct Places {
    pub input_weight: Range<usize>,
    pub recurrent_weight: Range<usize>,
    pub projection_weight: Range<usize>,
    pub input_bias: Range<usize>,
    pub recurrent_bias: Range<usize>,
}

/// One step of a sweep. States have a slot between any two steps, in the order of time whatever the direction.
#[derive(Clone, Copy)]
pub struct TimeStep {
    pub time: usize,
    pub before: usize,
    pub after: usize,
}

impl Stack {
    /// The size of the hidden state, which is also what one direction outputs.
    pub fn outputs(&self) -> usize {
        self.projection.unwrap_or(self.units)
    }

    pub fn sweeps(&self) -> usize {
        self.layers * self.directions
    }

    /// The number of parameters, or `usize::MAX` if there are more.
    pub fn parameter_count(&self) -> usize {
        self.weights_before(self.layers).saturating_add(2 * self.sweeps() * self.gate_width())
    }

    /// The shapes of what the forward pass saves. An array that this kind of network does not need is empty.
    ///
    /// For each sweep they are the gates, the hidden states, the cell's [inner values](Cell::has_inner) and the units
    /// before their projection. Then come the inputs of the layers after the first, and the dropout's masks on those.
    pub fn saved_shapes(&self) -> [[usize; 4]; SAVED] {
        let Self { steps, batch, units, .. } = *self;
        let per_sweep =
            |needed: bool, slots: usize, width: usize| [self.sweeps() * usize::from(needed), slots, batch, width];
        let between =
            |needed: bool| [(self.layers - 1) * usize::from(needed), steps, batch, self.directions * self.outputs()];
        [
            per_sweep(true, steps, self.gate_width()),
            per_sweep(true, steps + 1, self.outputs()),
            per_sweep(self.cell.has_inner(), steps + 1, units),
            per_sweep(self.projection.is_some(), steps, units),
            between(true),
            between(self.dropout > 0.0),
        ]
    }

    /// The floating-point operations of the forward pass's products.
    pub fn flops(&self) -> f64 {
        2.0 * self.rows() as f64 * self.weights_before(self.layers) as f64
    }

    pub fn gate_width(&self) -> usize {
        self.cell.gates() * self.units
    }

    /// The rows of a matrix that has all steps of all items.
    pub fn rows(&self) -> usize {
        self.steps * self.batch
    }

    /// An item's row at a step, or in a slot.
    pub fn row(&self, slot: usize, item: usize) -> usize {
        slot * self.batch + item
    }

    pub fn inputs_of(&self, layer: usize) -> usize {
        if layer == 0 { self.inputs } else { self.directions * self.outputs() }
    }

    /// The weights of one direction of a layer.
    fn weights_of(&self, layer: usize) -> usize {
        let reads = self.inputs_of(layer).saturating_add(self.outputs());
        reads.saturating_mul(self.gate_width()).saturating_add(self.projection.unwrap_or(0) * self.units)
    }

    fn weights_before(&self, layer: usize) -> usize {
        let one_direction = (0..layer).fold(0usize, |sum, layer| sum.saturating_add(self.weights_of(layer)));
        one_direction.saturating_mul(self.directions)
    }

    pub fn sweeps_of(&self, layer: usize) -> impl Iterator<Item = Sweep> {
        (0..self.directions).map(move |direction| Sweep {
            layer,
            direction,
            index: layer * self.directions + direction,
        })
    }

    /// All the weights come first, sweep by sweep, and then all the biases.
    pub fn places(&self, sweep: Sweep) -> Places {
        let after = |earlier: &Range<usize>, len: usize| earlier.end..earlier.end + len;
        let weights = 0..self.weights_before(sweep.layer) + sweep.direction * self.weights_of(sweep.layer);
        let input_weight = after(&weights, self.gate_width() * self.inputs_of(sweep.layer));
        let recurrent_weight = after(&input_weight, self.gate_width() * self.outputs());
        let projection_weight = after(&recurrent_weight, self.projection.unwrap_or(0) * self.units);
        let biases = 0..self.weights_before(self.layers) + 2 * sweep.index * self.gate_width();
        let input_bias = after(&biases, self.gate_width());
        let recurrent_bias = after(&input_bias, self.gate_width());
        Places { input_weight, recurrent_weight, projection_weight, input_bias, recurrent_bias }
    }

    /// The step that a sweep takes in this `turn`.
    pub fn step(&self, sweep: Sweep, turn: usize) -> TimeStep {
        let time = if sweep.direction == 0 { turn } else { self.steps - 1 - turn };
        TimeStep { time, before: time + sweep.direction, after: time + 1 - sweep.direction }
    }
}
