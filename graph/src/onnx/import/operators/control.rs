//! Branches and loops. The import decides each condition, and writes each round out.

use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    t.many("If", "else_branch then_branch", branch);
    t.many("Loop", "body", repeat);
    let attributes =
        "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions";
    t.many("Scan", attributes, scan);
}

fn branch<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let (condition, inline) = (n.input(0)?, |name: &str| (n.inline)(n.body(name)?, &[]));
    let unknown = match condition.int() {
        Ok(holds) => return inline(if holds != 0 { "then_branch" } else { "else_branch" }),
        Err(error) => error,
    };
    // Otherwise both run, if they give the same shapes.
    let (yes, no) = (inline("then_branch")?, inline("else_branch")?);
    let is_tensor = |it: &Value<'_>| it.items().is_none();
    let are_alike = yes.len() == no.len() && yes.iter().zip(&no).all(|(a, b)| a.shape() == b.shape() && is_tensor(a));
    if !are_alike || condition.size() != 1 {
        return Err(unknown);
    }
    yes.into_iter().zip(no).map(|(yes, no)| condition.reshape(&[])?.choose(yes, no)).collect()
}

/// Each round's results, joined along a new axis.
fn stacked<'g>(n: &Node<'_, 'g>, rounds: &[Vec<Value<'g>>], output: usize, axis: i64) -> Result<Value<'g>> {
    let parts: Option<Vec<_>> = rounds.iter().map(|round| round.get(output).copied()).collect();
    let Some(parts @ [first, ..]) = parts.as_deref() else {
        bail!("it runs no round, so its outputs' shapes are unknown")
    };
    n.graph.stack(parts, axis_among(axis, first.rank() + 1)?)
}

fn repeat<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let (body, count) = (n.body("body")?, n.optional(0).map_or(Ok(i64::MAX), Value::int)?);
    let mut condition = n.optional(1).map_or_else(|| n.graph.scalar(1.0, DType::Bool), Ok)?;
    let mut states: Vec<_> = (2..n.inputs.len()).map(|at| n.anything(at)).collect::<Result<_>>()?;
    ensure!(body.outputs.len() > states.len(), "its body must give a condition and {} states", states.len());
    let mut rounds = Vec::new();
    for round in 0..count {
        if n.optional(1).is_some() && condition.int()? == 0 {
            break;
        }
        let mut results = (n.inline)(body, &[&[n.graph.constant(&[round], [])?, condition], &states[..]].concat())?;
        rounds.push(results.split_off(1 + states.len()));
        (condition, states) = (results[0], results.split_off(1));
    }
    let scanned = (0..body.outputs.len() - 1 - states.len()).map(|output| stacked(n, &rounds, output, 0));
    states.iter().copied().map(Ok).chain(scanned).collect()
}

fn scan<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    ensure!(n.opset >= 9, "mxrs has it from opset 9 on");
    let (body, mut states, count) = (n.body("body")?, n.all()?, n.count("num_scan_inputs", None)?);
    ensure!(count <= states.len() && states.len() - count <= body.outputs.len(), "its inputs do not fit its body");
    let setting = |name: &str, at: usize| {
        Ok::<_, mxrs_ops::Error>(n.ints(name)?.and_then(|all| all.get(at).copied()).unwrap_or(0))
    };
    let facing = |(at, x): (usize, Value<'g>)| {
        let x = x.move_axis(x.axis(setting("scan_input_axes", at)?)?, 0)?;
        if setting("scan_input_directions", at)? != 0 { x.reverse(0) } else { Ok(x) }
    };
    let sequences: Vec<_> =
        states.split_off(states.len() - count).into_iter().enumerate().map(facing).collect::<Result<_>>()?;
    let (steps, mut rounds) = (sequences[0].shape()[0], Vec::new());
    ensure!(sequences.iter().all(|it| it.shape()[0] == steps), "its sequences must have one length");
    for step in 0..steps {
        let inputs: Vec<_> =
            states.iter().copied().map(Ok).chain(sequences.iter().map(|it| it.at(0, step))).collect::<Result<_>>()?;
        let mut results = (n.inline)(body, &inputs)?;
        rounds.push(results.split_off(states.len()));
        states = results;
    }
    let scanned = (0..body.outputs.len() - states.len()).map(|output| {
        let axis = setting("scan_output_axes", output)?;
        let all = stacked(n, &rounds, output, axis)?;
        if setting("scan_output_directions", output)? != 0 { all.reverse(all.axis(axis)?) } else { Ok(all) }
    });
    states.iter().copied().map(Ok).chain(scanned).collect()
}
