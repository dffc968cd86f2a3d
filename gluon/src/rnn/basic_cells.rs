//! The cells that have weights.

use mxrs_autograd::internal::Call;
use mxrs_autograd::op::{ActType, Activation, FullyConnected};
use mxrs_autograd::{NDArray, Op, Result, Shape};
use mxrs_base::ensure;

use super::cell::RecurrentCell;
use super::weights::{Weights, weight_methods};
use crate::block::{Block, expect_inputs};
use crate::children::{Children, Visitor};

/// What the input and the hidden state each give to the gates. `states` begins with the hidden state.
fn products(weights: &Weights, x: &NDArray, states: &[&NDArray]) -> Result<(NDArray, NDArray)> {
    let _call = Call::begin();
    let (dense, shape) = (Op::from(FullyConnected::new(weights.sizes().gate_width())), x.spec_for_checks().shape());
    let arrays = dense
        .check()
        .and_then(|()| dense.weight_shapes(shape))
        .and_then(|shapes| weights.arrays(shapes[0][1], x.context()));
    let arrays = arrays.map_err(|error| error.in_operator(dense.name(), &[x.spec()]))?;
    // Arithmetic would broadcast a state of another batch.
    let needed = Shape::from([shape[0], weights.sizes().units]);
    for shape in states.iter().map(|state| state.spec_for_checks().shape()) {
        ensure!(*shape == needed, "the cell's states must have shape {needed}, not {shape}");
    }
    Ok((x.apply(&dense, &[&arrays[0], &arrays[2]])?, states[0].apply(&dense, &[&arrays[1], &arrays[3]])?))
}

fn activate(x: &NDArray, activation: ActType) -> Result<NDArray> {
    x.apply(Activation::new(activation), &[])
}

/// All that a cell has for its field `weights`. Gluon counts it as a `$kind`.
macro_rules! basic_cell {
    ($cell:ident, $kind:literal, states: $states:literal) => {
        impl $cell {
            weight_methods!();
        }

        impl Children for $cell {
            fn visit(&self, visitor: &mut Visitor) {
                self.weights.visit_as_cell($kind, visitor);
            }
        }

        impl RecurrentCell for $cell {
            fn state_shapes(&self) -> Vec<Shape> {
                vec![[self.weights.sizes().units].into(); $states]
            }
        }
    };
}

/// Elman's cell, whose output is its one state.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "RNNCell")]
pub struct RnnCell {
    weights: Weights,
    activation: ActType,
}

impl RnnCell {
    /// With this many units.
    pub fn new(hidden_size: usize) -> Self {
        Self { weights: Weights::new(1, hidden_size), activation: ActType::Tanh }
    }

    /// The default is tanh.
    pub fn activation(self, activation: ActType) -> Self {
        Self { activation, ..self }
    }
}

impl Block for RnnCell {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let [x, hidden] = expect_inputs(inputs)?;
        let (input, recurrent) = products(&self.weights, x, &[hidden])?;
        Ok(vec![activate(&(input + recurrent)?, self.activation)?; 2])
    }
}

basic_cell!(RnnCell, "rnn", states: 1);

/// A cell of long short-term memory. The states are the hidden state, which is its output, and the cell state.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "LSTMCell")]
pub struct LstmCell {
    weights: Weights,
    activation: ActType,
    recurrent_activation: ActType,
}

impl LstmCell {
    /// With this many units.
    pub fn new(hidden_size: usize) -> Self {
        Self {
            weights: Weights::new(4, hidden_size),
            activation: ActType::Tanh,
            recurrent_activation: ActType::Sigmoid,
        }
    }

    /// The function of the candidate and of the cell state. The default is tanh.
    pub fn activation(self, activation: ActType) -> Self {
        Self { activation, ..self }
    }

    /// The function of the three gates. The default is the sigmoid.
    pub fn recurrent_activation(self, recurrent_activation: ActType) -> Self {
        Self { recurrent_activation, ..self }
    }
}

impl Block for LstmCell {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let [x, hidden, cell] = expect_inputs(inputs)?;
        let (input, recurrent) = products(&self.weights, x, &[hidden, cell])?;
        let sums = (input + recurrent)?.split(4, 1)?;
        let [admit, keep, emit] = [0, 1, 3].map(|gate| activate(&sums[gate], self.recurrent_activation));
        let cell = ((keep? * cell)? + (admit? * activate(&sums[2], self.activation)?)?)?;
        let hidden = (emit? * activate(&cell, self.activation)?)?;
        Ok(vec![hidden.clone(), hidden, cell])
    }
}

basic_cell!(LstmCell, "lstm", states: 2);

/// A gated recurrent unit, whose output is its one state. The reset gate acts after the recurrent product.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "GRUCell")]
pub struct GruCell {
    weights: Weights,
}

impl GruCell {
    /// With this many units.
    pub fn new(hidden_size: usize) -> Self {
        Self { weights: Weights::new(3, hidden_size) }
    }
}

impl Block for GruCell {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let [x, hidden] = expect_inputs(inputs)?;
        let (input, recurrent) = products(&self.weights, x, &[hidden])?;
        let (input, recurrent) = (input.split(3, 1)?, recurrent.split(3, 1)?);
        let [reset, update] = [0, 1].map(|gate| (&input[gate] + &recurrent[gate])?.sigmoid());
        let candidate = (&input[2] + (reset? * &recurrent[2])?)?.tanh()?;
        Ok(vec![(&candidate + (update? * (hidden - &candidate)?)?)?; 2])
    }
}

basic_cell!(GruCell, "gru", states: 1);
