use mxrs_autograd::internal::{Call, is_tracing};
use mxrs_autograd::{Chained, NDArray, Result, is_recording, op};
use mxrs_base::{bail, ensure};

use super::basic::Dropout;
use super::dense::Dense;
use super::key_value_cache::KeyValueCache;
use crate::block::Block;
use crate::children;

/// Scaled dot-product attention in several heads, on sequences by item, position and feature.
///
/// As a block it takes a sequence that attends to itself, and perhaps a mask. Its layers are named `query`, `key`,
/// `value` and `output`.
#[derive(Clone, Debug)]
#[must_use]
pub struct MultiHeadAttention {
    query: Dense,
    key: Dense,
    value: Dense,
    output: Dense,
    units: usize,
    heads: usize,
    is_causal: bool,
    dropout: Option<Dropout>,
}

children!(MultiHeadAttention { query, key, value, output });

/// Scores with a very low one wherever `is_hidden` is not zero, whatever they were there.
fn hide(scores: &NDArray, is_hidden: Result<NDArray>) -> Result<NDArray> {
    let lowest = if scores.dtype().is_half() { -6e4 } else { -1e30 };
    is_hidden.broadcast_like(scores).select(&scores.zeros_like().plus(lowest)?, scores)
}

impl MultiHeadAttention {
    /// With `units` outputs, which the heads share evenly.
    pub fn new(units: usize, heads: usize) -> Self {
        let [query, key, value, output] = [(); 4].map(|()| Dense::new(units).flatten(false));
        Self { query, key, value, output, units, heads, is_causal: false, dropout: None }
    }

    /// Whether a position sees only itself and those before it. The default is that it sees all.
    pub fn causal(self, is_causal: bool) -> Self {
        Self { is_causal, ..self }
    }

    /// The share of the attention weights that training drops. The default is none.
    pub fn dropout(self, rate: f64) -> Self {
        Self { dropout: (rate != 0.0).then(|| Dropout::new(rate)), ..self }
    }

    /// Whether its four layers add biases. The default is that they do.
    pub fn use_bias(self, use_bias: bool) -> Self {
        let [query, key, value, output] =
            [self.query, self.key, self.value, self.output].map(|it| it.use_bias(use_bias));
        Self { query, key, value, output, ..self }
    }

    fn check(&self, sequences: &NDArray) -> Result<isize> {
        let (units, heads, shape) = (self.units, self.heads, sequences.spec_for_checks().shape());
        ensure!(heads > 0 && units % heads == 0, "MultiHeadAttention cannot share {units} units among {heads} heads");
        ensure!(shape.len() == 3, "MultiHeadAttention takes items, positions and features, not shape {shape}");
        Ok(heads as isize)
    }

    /// Has each position of `x` attend to those of `context`.
    ///
    /// The mask is zero for what is not to be seen. Its axes are the items and the positions of `context`, perhaps with
    /// those of `x` between them.
    pub fn attend(&self, x: &NDArray, context: &NDArray, mask: Option<&NDArray>) -> Result<NDArray> {
        let (_call, heads) = (Call::begin(), self.check(x).and(self.check(context))?);
        let split = |y: Result<NDArray>| y.reshape([0, 0, heads, -1]).transpose([0, 2, 1, 3]).reshape([-3, 0, 0]);
        let queries = split(self.query.forward(x)).apply(op::DivSqrtDim::new(), &[])?;
        let (keys, values) = (split(self.key.forward(context))?, split(self.value.forward(context))?);
        let mut scores = queries.apply(op::BatchDot::new().transpose_b(true), &[&keys])?;
        if self.is_causal {
            // Were it cut from the scores, a plan would have to store them.
            let [down, across] = [&queries, &keys].map(|it| it.at((..1, .., ..1)).ones_like());
            scores = hide(&scores, down.times(across.swapaxes(1, 2)).triu(1))?;
        }
        if let Some(mask) = mask {
            let by_head = scores.reshape([-4, -1, heads, 0, 0])?;
            let (given, all) = (mask.spec_for_checks().shape(), by_head.spec_for_checks().shape());
            let mask = match given[..] {
                [items, keys] if [items, keys] == [all[0], all[3]] => mask.expand_dims(1),
                [items, queries, keys] if [items, queries, keys] == [all[0], all[2], all[3]] => Ok(mask.clone()),
                _ => bail!("a mask of shape {given} does not fit {} items that attend to {} positions", all[0], all[3]),
            };
            scores = hide(&by_head, mask.astype(scores.dtype()).logical_not().expand_dims(1)).reshape([-3, 0, 0])?;
        }
        let mixed = self.dropout.forward(&scores.softmax(-1)?).batch_dot(&values).reshape([-4, -1, heads, 0, 0]);
        self.output.forward(&mixed.transpose([0, 2, 1, 3]).reshape([0, 0, -3])?)
    }

    /// Has the next positions of some sequences attend to themselves and to those in the cache, which they then join.
    ///
    /// It is for generating, so it can be neither recorded nor hybridized.
    pub fn step(&self, x: &NDArray, cache: &mut KeyValueCache) -> Result<NDArray> {
        let (_call, heads, earlier) = (Call::begin(), self.check(x)?, cache.len());
        ensure!(!is_recording() && !is_tracing(), "a step with a cache can be neither recorded nor hybridized");
        let by_position = x.swapaxes(0, 1)?;
        let queries = self.query.forward(&by_position).reshape([0, 0, heads, -1]).reshape([0, -3, 0])?;
        let [keys, values] = cache.append([self.key.forward(&by_position)?, self.value.forward(&by_position)?])?;
        let split = |all: NDArray| all.reshape([0, 0, heads, -1]).reshape([0, -3, 0]);
        let scale = ((self.units / self.heads) as f64).sqrt().recip();
        let mut scores = queries.apply(op::Gemm2::new().axis(0).transpose_b(true).alpha(scale), &[&split(keys)?])?;
        if self.is_causal && x.shape()[1] > 1 {
            scores = hide(&scores, scores.at((.., 0)).ones_like().triu(earlier as isize + 1).expand_dims(1))?;
        }
        let mixed = self.dropout.forward(&scores.softmax(-1)?).apply(op::Gemm2::new().axis(0), &[&split(values)?]);
        self.output.forward(&mixed.reshape([0, -1, self.units as isize]).swapaxes(0, 1)?)
    }
}

impl Block for MultiHeadAttention {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let ([x] | [x, _]) = inputs else {
            bail!("MultiHeadAttention takes a sequence and perhaps a mask, not {} arrays", inputs.len())
        };
        Ok(vec![self.attend(x, x, inputs.get(1))?])
    }
}
