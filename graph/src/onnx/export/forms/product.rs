//! Products of matrices, and the attention operators that are made of them.

use super::prelude::*;

pub(super) fn add(forms: &mut Forms) {
    forms.add(dot);
    forms.add(|n, op: &op::BatchDot| Ok(batched(n, -2, [op.transpose_a, op.transpose_b])));
    forms.add(|n, op: &op::Gemm2| Ok(batched(n, op.axis, [op.transpose_a, op.transpose_b]) * op.alpha));
    forms.add(|n, _: &op::DivSqrtDim| Ok(n.data().wide() / (n.fixed(0, n.rank(0) - 1)? as f64).sqrt()));
    forms.add(|n, op: &op::InterleavedMatmul| match op.product {
        op::AttentionProduct::SelfattQk => scores(n, op, heads(n, op, 0, 0, 3)?, heads(n, op, 0, 1, 3)?, 3),
        op::AttentionProduct::SelfattValatt => attend(n, heads(n, op, 0, 2, 3)?),
        op::AttentionProduct::EncdecQk => scores(n, op, heads(n, op, 0, 0, 1)?, heads(n, op, 1, 0, 2)?, 1),
        op::AttentionProduct::EncdecValatt => attend(n, heads(n, op, 0, 1, 2)?),
        _ => bail!(""),
    });
}

fn batched<'g>(n: &Node<'_, 'g>, rows: isize, transposed: [bool; 2]) -> Value<'g> {
    let (rank, rows) = (n.rank(0), n.axis(rows));
    let operand = |input: usize| {
        let x = n.inputs[input].move_axis(rank, rows, rank - 2);
        if transposed[input] { x.move_axis(rank, rank - 1, rank - 2) } else { x }
    };
    operand(0).op("MatMul", &[operand(1)]).move_axis(rank, rank - 2, rows)
}

/// Sums over the last axis of one array and the first of the other, or the opposite ends of a transposed one.
fn dot<'g>(n: &Node<'_, 'g>, op: &op::Dot) -> Result<Value<'g>> {
    let matrix = |input: usize, transposed: bool| {
        let (x, rank) = (n.inputs[input], n.rank(input));
        let sums_over_first = (input == 0) == transposed;
        let x = if rank == 2 { x } else { x.map("Flatten").set("axis", if sums_over_first { 1 } else { rank - 1 }) };
        if transposed { x.transpose([1, 0]) } else { x }
    };
    let product = matrix(0, op.transpose_a).op("MatMul", &[matrix(1, op.transpose_b)]);
    if n.rank(0) == 2 && n.rank(1) == 2 { Ok(product) } else { n.fit(product) }
}

/// One of the `parts` that each head has in an input of (time, batch, channels), as (batch × heads, time, channels).
fn heads<'g>(n: &Node<'_, 'g>, op: &op::InterleavedMatmul, input: usize, part: i64, parts: i64) -> Result<Value<'g>> {
    let width = n.fixed(input, 2)? / op.heads as i64 / parts;
    let by_head = n.inputs[input].reshape(&[0, -1, parts * width]);
    Ok(by_head.slice(2, part * width, (part + 1) * width).transpose([1, 0, 2]))
}

fn scores<'g>(
    n: &Node<'_, 'g>,
    op: &op::InterleavedMatmul,
    queries: Value<'g>,
    keys: Value<'g>,
    parts: i64,
) -> Result<Value<'g>> {
    let width = n.fixed(0, 2)? / op.heads as i64 / parts;
    Ok((queries / (width as f64).sqrt()).op("MatMul", &[keys.transpose([0, 2, 1])]))
}

fn attend<'g>(n: &Node<'_, 'g>, values: Value<'g>) -> Result<Value<'g>> {
    Ok(n.inputs[1].op("MatMul", &[values]).transpose([1, 0, 2]).reshape(&[0, -1, n.fixed_output(2)?]))
}
