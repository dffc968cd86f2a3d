//! Stacked recurrent layers, with the CPU's division of labour: one product over all steps for whatever does not depend
//! on the step before, and a product and a map for each step.

mod backward;
mod forward;

use std::ops::Range;

use mxrs_base::geometry::rnn::{Cell, SAVED, Stack, Sweep, TimeStep};

pub use self::backward::backward;
pub use self::forward::forward;
use crate::{Map, Tensor, Work};

/// What both passes read, in the type that they compute in.
pub struct Network {
    stack: Stack,
    data: Tensor,
    parameters: Tensor,
    saved: [Tensor; SAVED],
    lengths: Option<Tensor>,
}

/// One layer in one direction. What has steps is by step or slot, item and unit.
struct Layer {
    /// For all steps of all items.
    input: Tensor,
    /// For the input, the state and the projection.
    weights: [Tensor; 3],
    gates: Tensor,
    hidden: Tensor,
    inner: Option<Tensor>,
    unprojected: Option<Tensor>,
    /// Dropout's factors on this direction's output.
    mask: Option<Tensor>,
}

impl Network {
    pub fn new(work: &mut Work, stack: Stack, inputs: &[Tensor], saved: &[Tensor], lengths: Option<&Tensor>) -> Self {
        let [data, parameters] = [0, 1].map(|input| work.packed(&inputs[input], inputs[0].computed()));
        Self { stack, data, parameters, saved: std::array::from_fn(|at| saved[at].clone()), lengths: lengths.cloned() }
    }

    fn layer(&self, sweep: Sweep) -> Layer {
        let (stack, [gates, hidden, inner, unprojected, between, masks]) = (&self.stack, &self.saved);
        let own = |all: &Tensor| (all.size() > 0).then(|| all.at(0, sweep.index));
        let input = if sweep.layer == 0 { self.data.clone() } else { between.at(0, sweep.layer - 1) };
        let has_mask = masks.size() > 0 && sweep.layer + 1 < stack.layers;
        Layer {
            input: self.as_rows(&input),
            weights: self.weights_in(&self.parameters, sweep),
            gates: gates.at(0, sweep.index),
            hidden: hidden.at(0, sweep.index),
            inner: own(inner),
            unprojected: own(unprojected),
            mask: has_mask.then(|| self.side(&masks.at(0, sweep.layer), sweep)),
        }
    }

    /// A sweep's three matrices among the parameters, or among their gradients.
    fn weights_in(&self, all: &Tensor, sweep: Sweep) -> [Tensor; 3] {
        let (stack, places) = (&self.stack, self.stack.places(sweep));
        let matrix = |range: Range<usize>, columns: usize| {
            all.narrowed(0, range.clone()).reshaped(&[range.len() / columns, columns])
        };
        [
            matrix(places.input_weight, stack.inputs_of(sweep.layer)),
            matrix(places.recurrent_weight, stack.outputs()),
            matrix(places.projection_weight, stack.units),
        ]
    }

    /// Its input and recurrent biases likewise.
    fn biases_in(&self, all: &Tensor, sweep: Sweep) -> [Tensor; 2] {
        let places = self.stack.places(sweep);
        [places.input_bias, places.recurrent_bias].map(|range| all.narrowed(0, range))
    }

    /// A dense array with steps, as a matrix.
    fn as_rows(&self, steps: &Tensor) -> Tensor {
        steps.reshaped(&[self.stack.rows(), steps.size() / self.stack.rows()])
    }

    /// One direction's part of a layer's output.
    fn side(&self, both: &Tensor, sweep: Sweep) -> Tensor {
        let width = self.stack.outputs();
        both.narrowed(2, sweep.direction * width..(sweep.direction + 1) * width)
    }

    /// Gives a map each gate's part of `all`, which has them side by side, under `name` and the gate's number.
    fn with_gates(&self, map: Map, with: fn(Map, &str, &Tensor) -> Map, name: &str, all: &Tensor) -> Map {
        let (units, axis) = (self.stack.units, all.shape().len() - 1);
        let gate =
            |map, gate| with(map, &format!("{name}{gate}"), &all.narrowed(axis, gate * units..(gate + 1) * units));
        (0..self.stack.cell.gates()).fold(map, gate)
    }

    /// A map over the items and `width` units of one step. [`LIVE`] says whether the item's sequence has that step.
    fn of_step(&self, step: TimeStep, width: usize) -> Map {
        let lengths = self.lengths.as_ref().map(Tensor::per_channel);
        let map = Map::new(&[self.stack.batch, width], self.data.dtype()).whole("time", step.time);
        let clip = if let Cell::Lstm(clip) = self.stack.cell { clip } else { None };
        let (low, high) = clip.map_or((f64::NEG_INFINITY, f64::INFINITY), |clip| (clip.low, clip.high));
        let map =
            map.numbers([("low", low), ("high", high)]).whole("clips_nan", clip.is_some_and(|clip| clip.nan).into());
        map.read_or("length", lengths.as_ref(), f64::INFINITY)
    }
}

const LIVE: &str = "const bool live = time < whole(length);";
