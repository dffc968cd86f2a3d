use mxrs_autograd::internal::Call;
use mxrs_autograd::{NDArray, Result};
use mxrs_base::bail;

use super::activations::Gelu;
use super::attention::MultiHeadAttention;
use super::basic::Dropout;
use super::dense::Dense;
use super::key_value_cache::KeyValueCache;
use super::norm::LayerNorm;
use crate::block::Block;
use crate::children;

/// Self-attention and then two dense layers, each half with a residual and a LayerNorm.
///
/// It takes sequences by item, position and feature, and perhaps a [mask](MultiHeadAttention::attend). Its parts are
/// named `attention`, `attention_norm`, `up`, `down` and `dense_norm`. By default it is BERT's layer.
#[must_use]
pub struct TransformerLayer {
    attention: MultiHeadAttention,
    attention_norm: LayerNorm,
    up: Dense,
    activation: Box<dyn Block>,
    down: Dense,
    dense_norm: LayerNorm,
    dropout: Option<Dropout>,
    norm_first: bool,
}

children!(TransformerLayer { attention, attention_norm, up, activation, down, dense_norm });

impl std::fmt::Debug for TransformerLayer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TransformerLayer").field("attention", &self.attention).finish_non_exhaustive()
    }
}

impl TransformerLayer {
    /// For `units` features, with `hidden` of them between the dense layers.
    pub fn new(units: usize, heads: usize, hidden: usize) -> Self {
        Self {
            attention: MultiHeadAttention::new(units, heads),
            attention_norm: LayerNorm::new().in_channels(units),
            up: Dense::new(hidden).in_units(units).flatten(false),
            activation: Box::new(Gelu::new()),
            down: Dense::new(units).in_units(hidden).flatten(false),
            dense_norm: LayerNorm::new().in_channels(units),
            dropout: None,
            norm_first: false,
        }
    }

    /// Whether a position sees only itself and those before it.
    pub fn causal(self, is_causal: bool) -> Self {
        Self { attention: self.attention.causal(is_causal), ..self }
    }

    /// Whether each half normalises its input, as in GPT-2, and not its sum with the residual.
    pub fn norm_first(self, norm_first: bool) -> Self {
        Self { norm_first, ..self }
    }

    /// What comes between the dense layers, in the place of a GELU.
    pub fn activation(self, activation: impl Block + 'static) -> Self {
        Self { activation: Box::new(activation), ..self }
    }

    /// The share that training drops of the attention weights, and of each half's result. The default is none.
    pub fn dropout(self, rate: f64) -> Self {
        Self { attention: self.attention.dropout(rate), dropout: (rate != 0.0).then(|| Dropout::new(rate)), ..self }
    }

    /// That of both LayerNorms. The default is 1e-5.
    pub fn epsilon(self, epsilon: f64) -> Self {
        let [attention_norm, dense_norm] = [self.attention_norm, self.dense_norm].map(|norm| norm.epsilon(epsilon));
        Self { attention_norm, dense_norm, ..self }
    }

    /// Takes the next positions, as [`MultiHeadAttention::step`] does.
    pub fn step(&self, x: &NDArray, cache: &mut KeyValueCache) -> Result<NDArray> {
        self.around(x, &mut |x| self.attention.step(x, cache))
    }

    fn around(&self, x: &NDArray, attend: &mut dyn FnMut(&NDArray) -> Result<NDArray>) -> Result<NDArray> {
        let _call = Call::begin();
        let half = |x: &NDArray, norm: &LayerNorm, body: &mut dyn FnMut(&NDArray) -> Result<NDArray>| {
            if self.norm_first {
                return x + self.dropout.forward(&body(&norm.forward(x)?)?);
            }
            norm.forward(&(x + self.dropout.forward(&body(x)?))?)
        };
        let mut dense = |x: &NDArray| self.down.forward(&self.activation.forward(&self.up.forward(x)?)?);
        half(&half(x, &self.attention_norm, attend)?, &self.dense_norm, &mut dense)
    }
}

impl Block for TransformerLayer {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let ([x] | [x, _]) = inputs else {
            bail!("TransformerLayer takes a sequence and perhaps a mask, not {} arrays", inputs.len())
        };
        Ok(vec![self.around(x, &mut |x| self.attention.attend(x, x, inputs.get(1)))?])
    }
}
