//! The fused layers.

use mxrs_autograd::internal::{Call, join_weights};
use mxrs_autograd::op::{self, ActType, RnnMode};
use mxrs_autograd::{Context, NDArray, Op, Result, Shape};
use mxrs_base::bail;

use super::sequences::{Layout, WithStates, check_state_count, unroll_inputs, zero_states, zeros};
use super::weights::{Sizes, Weights, weight_methods};
use crate::block::Block;
use crate::children::{Children, Visitor};

/// The shapes of the hidden state and, for an LSTM, of the cell state.
fn state_shapes(mode: RnnMode, sizes: &Sizes, batch: usize) -> Vec<Shape> {
    let widths = [sizes.outputs(), sizes.units].into_iter().take(if mode == RnnMode::Lstm { 2 } else { 1 });
    widths.map(|width| [sizes.layers.saturating_mul(sizes.directions), batch, width].into()).collect()
}

/// What the three layers set beside their sizes.
#[derive(Clone, Copy, Debug)]
struct Options {
    layout: Layout,
    dropout: f64,
    state_clip: Option<(f64, f64)>,
    state_clip_nan: bool,
}

impl Options {
    const DEFAULT: Self = Self { layout: Layout::Tnc, dropout: 0.0, state_clip: None, state_clip_nan: false };

    fn unroll(
        &self,
        (mode, weights): (RnnMode, &Weights),
        x: &NDArray,
        states: &[NDArray],
        lengths: Option<&NDArray>,
    ) -> Result<WithStates> {
        let (_call, sizes, shape) = (Call::begin(), weights.sizes(), x.spec_for_checks().shape());
        let op = Op::from(
            op::Rnn::new(mode, sizes.units, sizes.layers)
                .bidirectional(sizes.directions == 2)
                .projection_size(sizes.projection)
                .p(self.dropout)
                .lstm_state_clip_min(self.state_clip.map(|(least, _)| least))
                .lstm_state_clip_max(self.state_clip.map(|(_, most)| most))
                .lstm_state_clip_nan(self.state_clip_nan)
                .use_sequence_length(lengths.is_some())
                .state_outputs(true),
        );
        let arrays =
            op.check().and_then(|()| op.weight_shapes(shape)).and_then(|_| weights.arrays(shape[2], x.context()));
        let arrays = arrays.map_err(|error| error.in_operator(op.name(), &[x.spec()]))?;
        let mut inputs = vec![self.layout.swap_with_time_first(x)?, join_weights(&arrays)?];

        // A batch of 0 stands for any batch, here and in MXNet, so an export is tied to none.
        let open_shapes = state_shapes(mode, sizes, 0);
        if states.is_empty() {
            for shape in &open_shapes {
                inputs.push(zeros(shape, x.dtype(), x.context())?);
            }
        } else {
            check_state_count(open_shapes.len(), states.len())?;
        }
        let mut outputs = NDArray::invoke(op, &inputs.iter().chain(states).chain(lengths).collect::<Vec<_>>())?;
        Ok((self.layout.swap_with_time_first(&outputs.remove(0))?, outputs))
    }
}

/// All that a layer has for its fields `weights` and `options` and its method `mode`. Gluon counts it as a `$kind`.
macro_rules! fused_layer {
    ($layer:ident, $kind:literal) => {
        impl $layer {
            /// How many layers are stacked. The default is one.
            pub fn num_layers(mut self, num_layers: usize) -> Self {
                self.weights.resize(|sizes| sizes.layers = num_layers);
                self
            }

            /// Has each layer also read the sequence from its end, which doubles the output's features.
            pub fn bidirectional(mut self, bidirectional: bool) -> Self {
                self.weights.resize(|sizes| sizes.directions = 1 + usize::from(bidirectional));
                self
            }

            /// The layout of the input and the output. The default has time first.
            pub fn layout(mut self, layout: Layout) -> Self {
                self.options.layout = layout;
                self
            }

            /// The share of each layer's output that training drops on its way to the next layer.
            pub fn dropout(mut self, dropout: f64) -> Self {
                self.options.dropout = dropout;
                self
            }

            weight_methods!();

            /// States of zeros for a batch, each by layer and direction, item and unit.
            pub fn begin_state(&self, batch_size: usize, context: Context) -> Result<Vec<NDArray>> {
                zero_states(self, state_shapes(self.mode()?, self.weights.sizes(), batch_size), context)
            }

            /// The output of every step, and the last states. With no `states`, it starts from zeros.
            ///
            /// With `lengths`, each sequence's outputs are zero past its length, and its states are those at its end.
            pub fn unroll(
                &self,
                x: &NDArray,
                states: &[NDArray],
                lengths: Option<&NDArray>,
            ) -> Result<(NDArray, Vec<NDArray>)> {
                self.options.unroll((self.mode()?, &self.weights), x, states, lengths)
            }
        }

        impl Children for $layer {
            fn visit(&self, visitor: &mut Visitor) {
                self.weights.visit_as_layers($kind, visitor);
            }
        }

        impl Block for $layer {
            fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
                unroll_inputs(inputs, |x, states, lengths| self.unroll(x, states, lengths))
            }
        }
    };
}

/// Elman's recurrent layers, with one state.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "RNN")]
pub struct Rnn {
    weights: Weights,
    options: Options,
    activation: ActType,
}

impl Rnn {
    /// With this many units in each layer and direction.
    pub fn new(hidden_size: usize) -> Self {
        Self { weights: Weights::new(1, hidden_size), options: Options::DEFAULT, activation: ActType::Relu }
    }

    /// ReLU, which is the default, or tanh.
    pub fn activation(self, activation: ActType) -> Self {
        Self { activation, ..self }
    }

    fn mode(&self) -> Result<RnnMode> {
        match self.activation {
            ActType::Relu => Ok(RnnMode::RnnRelu),
            ActType::Tanh => Ok(RnnMode::RnnTanh),
            other => bail!("an Rnn's activation must be Relu or Tanh, not {other:?}; an RnnCell takes any"),
        }
    }
}

fused_layer!(Rnn, "rnn");

/// Layers of long short-term memory. The states are the hidden state and the cell state.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "LSTM")]
pub struct Lstm {
    weights: Weights,
    options: Options,
}

impl Lstm {
    /// With this many units in each layer and direction.
    pub fn new(hidden_size: usize) -> Self {
        Self { weights: Weights::new(4, hidden_size), options: Options::DEFAULT }
    }

    /// Multiplies the hidden state, and so the output, down to this size.
    pub fn projection_size(mut self, projection_size: usize) -> Self {
        self.weights.resize(|sizes| sizes.projection = Some(projection_size));
        self
    }

    weight_methods! {
        /// Initialises the projection's weights in this way, whatever the network is given.
        h2r_weight_initializer: ProjectionWeight,
    }

    /// Keeps the cell state between these bounds.
    pub fn state_clip(mut self, min: f64, max: f64) -> Self {
        self.options.state_clip = Some((min, max));
        self
    }

    /// Has [`state_clip`](Self::state_clip) turn a NaN into its lower bound.
    pub fn state_clip_nan(mut self, state_clip_nan: bool) -> Self {
        self.options.state_clip_nan = state_clip_nan;
        self
    }

    fn mode(&self) -> Result<RnnMode> {
        Ok(RnnMode::Lstm)
    }
}

fused_layer!(Lstm, "lstm");

/// Layers of gated recurrent units, with one state. The reset gate acts after the recurrent product.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "GRU")]
pub struct Gru {
    weights: Weights,
    options: Options,
}

impl Gru {
    /// With this many units in each layer and direction.
    pub fn new(hidden_size: usize) -> Self {
        Self { weights: Weights::new(3, hidden_size), options: Options::DEFAULT }
    }

    fn mode(&self) -> Result<RnnMode> {
        Ok(RnnMode::Gru)
    }
}

fused_layer!(Gru, "gru");
