use super::index::{gather, gather_elements};
use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    t.formula("NegativeLogLikelihoodLoss", "ignore_index reduction", negative_likelihood);
    t.many("SoftmaxCrossEntropyLoss", "ignore_index reduction", |n| {
        let (dtype, logs) = (n.input(0)?.dtype(), n.input(0)?.widened()?.map(op::Softmax::new().axis(1).log())?);
        Ok(vec![negative_likelihood(n, logs)?.cast(dtype)?, logs.cast(dtype)?])
    });
}

fn negative_likelihood<'g>(n: &Node<'_, 'g>, logs: Value<'g>) -> Result<Value<'g>> {
    let labels = n.input(1)?.cast(DType::I64)?;
    let counts = match n.optional_int("ignore_index")? {
        Some(ignored) => labels.is(Arithmetic::NotEqual, n.graph.constant(&[ignored], [])?)?,
        None => n.graph.full(&labels.shape(), 1.0, DType::Bool)?,
    };
    let (labels, axes) = (counts.choose(labels, 0.0)?, Vec::from_iter(0..labels.rank()));
    let weights = match n.optional(2) {
        Some(weights) => counts.choose(gather(weights.widened()?.flattened()?, 0, labels)?, 0.0)?,
        None => counts.cast(logs.dtype())?,
    };
    let chosen = gather_elements(logs, logs.axis(1)?, labels.unsqueeze(1)?)?.squeeze(&[1])?;
    let losses = counts.choose(chosen.map(Unary::Negative)?.mul(weights)?, 0.0)?;
    let total = |x: Value<'g>| x.sum(axes.iter().copied())?.squeeze(&axes);
    match n.word("reduction", &["mean", "sum", "none"])? {
        "mean" => total(losses)?.div(total(weights)?),
        "sum" => total(losses),
        _ => Ok(losses),
    }
}
