//! Attention as products and a softmax, which a plan makes one step of.

use super::index::gather;
use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    let attributes = "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size \
        scale softcap softmax_precision";
    t.many("Attention", attributes, attention);
    t.formula("RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", rotate);
}

/// By item, head, step and feature. With three axes, the heads lie side by side along the last.
fn by_head<'g>(n: &Node<'_, 'g>, x: Value<'g>, heads: &str) -> Result<Value<'g>> {
    let [batch, steps, features] = x.shape()[..] else { return x.lengths::<4>().map(|_| x) };
    let heads = n.count(heads, None)?;
    x.reshape(&[batch, steps, heads, features / heads])?.transpose(&[0, 2, 1, 3])
}

/// Undoes [`by_head`] for an input of this rank.
fn joined(y: Value<'_>, rank: usize) -> Result<Value<'_>> {
    let [batch, heads, steps, features] = y.lengths()?;
    if rank == 4 { Ok(y) } else { y.transpose(&[0, 2, 1, 3])?.reshape(&[batch, steps, heads * features]) }
}

fn attention<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let (given, queries) = (n.input(0)?, by_head(n, n.input(0)?, "q_num_heads")?);
    let present = |new: usize, past: usize| {
        let new = by_head(n, n.input(new)?, "kv_num_heads")?;
        n.optional(past).map_or(Ok(new), |past| n.graph.concat(&[past, new], 2))
    };
    let (keys, values, [batch, heads, steps, features]) = (present(1, 4)?, present(2, 5)?, queries.lengths()?);
    let (shared, total) = (keys.shape()[1], keys.shape()[2]);
    ensure!(shared > 0 && heads % shared == 0, "its {heads} heads cannot share {shared} keys' heads");
    let for_each_head = |x: Value<'g>| {
        let x = x.widened()?;
        if heads == shared { Ok(x) } else { x.map(op::Repeat::new(heads / shared).axis(1)) }
    };
    let scale = n.optional_float("scale")?.unwrap_or((features as f64).sqrt().recip());
    let raw = queries.widened()?.matmul(for_each_head(keys)?.transpose(&[0, 1, 3, 2])?)?.scale(scale)?;
    let cap = n.float("softcap", 0.0)?;
    let capped = if cap == 0.0 { raw } else { raw.div(cap)?.map(Unary::Tanh)?.mul(cap)? };

    let bias = bias(n, [steps, total], raw.dtype())?;
    let biased = bias.map_or(Ok(capped), |bias| capped.add(bias))?;
    ensure!(biased.shape() == [batch, heads, steps, total], "its mask does not broadcast to {}", capped.shape());
    let shares = biased.map(op::Softmax::new())?;
    // A query that sees no key gives zeros.
    let sees =
        |bias: Value<'g>| bias.reduce(op::Reduce::max(), [bias.axis(-1)?])?.is(Arithmetic::NotEqual, f64::NEG_INFINITY);
    let guarded = |y: Value<'g>| bias.map_or(Ok(y), |bias| sees(bias)?.choose(y, 0.0));
    let y = joined(guarded(shares.matmul(for_each_head(values)?)?)?, given.rank())?;
    let shown = [raw, capped, biased, guarded(shares)?].get(length(n.int("qk_matmul_output_mode", 0)?)?).copied();
    Ok(vec![y.cast(given.dtype())?, keys, values, required("qk_matmul_output_mode", shown)?.cast(given.dtype())?])
}

/// What is added to the scores of so many queries and keys.
fn bias<'g>(n: &Node<'_, 'g>, [steps, total]: [usize; 2], dtype: DType) -> Result<Option<Value<'g>>> {
    let (g, mut terms) = (n.graph, Vec::new());
    let only = |allowed: Value<'g>| allowed.choose(g.scalar(0.0, dtype)?, f64::NEG_INFINITY);
    if let Some(mask) = n.optional(3) {
        let added = if mask.dtype() == DType::Bool { only(mask)? } else { mask.cast(dtype)? };
        terms.push(added.pad(&[[0, total.saturating_sub(mask.len(-1)?)]], f64::NEG_INFINITY)?);
    }
    let (keys, valid) = (g.count_up(total, 0)?, n.optional(6).map(|valid| valid.with_axes(0, 3)).transpose()?);
    terms.extend(valid.map(|valid| only(keys.is(Arithmetic::Lesser, valid)?)).transpose()?);
    let offset = match (n.optional(4), valid) {
        (Some(past), _) => g.scalar(past.len(2)? as f64, DType::I64)?,
        (None, Some(valid)) => valid.sub(steps as f64)?,
        (None, None) => g.scalar(0.0, DType::I64)?,
    };
    let ahead = keys.sub(g.count_up(steps, 1)?.add(offset)?)?;
    let right = if n.flag("is_causal", false)? { 0 } else { n.int("right_window_size", -1)? };
    for (distance, most) in [(ahead, right), (ahead.map(Unary::Negative)?, n.int("left_window_size", -1)?)] {
        terms.extend((most >= 0).then(|| only(distance.is(Arithmetic::LesserEqual, most as f64)?)).transpose()?);
    }
    terms.into_iter().try_fold(None, |sum: Option<Value<'g>>, term| sum.map_or(Ok(term), |sum| sum.add(term)).map(Some))
}

fn rotate<'g>(n: &Node<'_, 'g>, given: Value<'g>) -> Result<Value<'g>> {
    let x = by_head(n, given, "num_heads")?;
    let [batch, heads, steps, features] = x.lengths()?;
    let turned = Some(length(n.int("rotary_embedding_dim", 0)?)?).filter(|&len| len > 0).unwrap_or(features);
    let table = |input: usize| {
        let table = n.input(input)?.widened()?;
        ensure!(table.len(-1)? * 2 == turned, "its caches must have {turned} / 2 columns, not shape {}", table.shape());
        n.optional(3).map_or(Ok(table), |positions| gather(table, 0, positions))?.unsqueeze(1)
    };
    // The two halves of each pair lie along this axis.
    let (cos, sin, axis) = (table(1)?, table(2)?, if n.flag("interleaved", false)? { 4 } else { 3 });
    let mut shape = vec![batch, heads, steps, turned / 2];
    shape.insert(axis, 2);
    let pairs = x.slice(3, 0..turned)?.reshape(&shape)?;
    let (a, b) = (pairs.at(axis, 0)?, pairs.at(axis, 1)?);
    let pairs = n.graph.stack(&[a.mul(cos)?.sub(b.mul(sin)?)?, a.mul(sin)?.add(b.mul(cos)?)?], axis)?;
    let y = n.graph.concat(&[pairs.reshape(&[batch, heads, steps, turned])?, x.slice(3, turned..features)?], 3)?;
    joined(y, given.rank())
}
