//! Runs a loop or a branch on the calling thread, so that the tape sees each of its steps.

use mxrs_base::ensure;
use mxrs_base::random::Stream;
use mxrs_graph::control::Flow;
use mxrs_ops::{Result, op};
use mxrs_storage::{DType, Shape};

use crate::mode::pause;
use crate::ndarray::NDArray;
use crate::trace::Subgraphs;

/// The most arrays that one operator parts or joins.
const GROUP: usize = 1 << 12;

fn holds(condition: &[NDArray]) -> Result<bool> {
    ensure!(condition[0].spec().size() == 1, "its condition must be one value, not {}", condition[0].spec());
    condition[0].detach()?.astype(DType::Bool)?.to_scalar()
}

/// A slice for each row would have a gradient as large as the whole.
fn rows_of(sequence: &NDArray) -> Result<Vec<NDArray>> {
    let (len, shape, mut rows) = (sequence.shape()[0], Flow::row_of(sequence.shape()), Vec::new());
    for start in (0..len).step_by(GROUP) {
        let group = sequence.slice(start..len.min(start + GROUP))?;
        for row in NDArray::invoke(op::SliceChannel::new(group.shape()[0]).axis(0), &[&group])? {
            rows.push(row.apply(op::WithShape(shape.clone()), &[])?);
        }
    }
    Ok(rows)
}

/// The rows, and zeros up to `len` rows that are like `like`.
fn stacked(rows: &[NDArray], like: &NDArray, len: usize) -> Result<NDArray> {
    let rest: Shape = [&[len - rows.len()], &like.shape()[..]].concat().into();
    let mut parts: Vec<_> =
        rows.chunks(GROUP).map(|group| NDArray::stack(&Vec::from_iter(group), 0)).collect::<Result<_>>()?;
    if rows.len() < len || parts.is_empty() {
        parts.push(NDArray::full(rest, 0.0, like.dtype(), like.context())?);
    }
    if parts.len() == 1 { Ok(parts.remove(0)) } else { NDArray::concat(&Vec::from_iter(&parts), 0) }
}

/// The outputs of a node with these inputs, of which `states` are those that each step replaces.
pub fn unroll(flow: Flow, inputs: &[NDArray], states: &[usize], run: Subgraphs<'_>) -> Result<Vec<NDArray>> {
    let specs: Vec<_> = inputs.iter().map(NDArray::spec).collect();
    let steps = flow.steps(&specs)?;
    Stream::next().nest(|| {
        if flow == Flow::Cond {
            return run(0, inputs).and_then(|it| holds(&it)).and_then(|holds| run(if holds { 1 } else { 2 }, inputs));
        }
        let sequences: Vec<_> = inputs[..flow.sequences()].iter().map(rows_of).collect::<Result<_>>()?;
        let (mut values, mut taken, body) =
            (inputs.to_vec(), Vec::<Vec<NDArray>>::new(), usize::from(sequences.is_empty()));
        while taken.len() < steps && (body == 0 || holds(&run(0, &values)?)?) {
            values.iter_mut().zip(&sequences).for_each(|(value, rows)| *value = rows[taken.len()].clone());
            let mut outputs = run(body, &values)?;
            states
                .iter()
                .rev()
                .zip(std::iter::from_fn(|| outputs.pop()))
                .for_each(|(&state, next)| values[state] = next);
            ensure!(
                taken.first().is_none_or(|first| first.len() == outputs.len()),
                "its steps give different numbers of outputs"
            );
            taken.push(outputs);
        }
        // Without a step, a trial shows the outputs' shapes. Whether its values are sound does not matter.
        let mut trial = || {
            for (value, row) in values.iter_mut().zip(flow.step_specs(&specs)?).take(sequences.len()) {
                *value = NDArray::full(row.shape(), 0.0, row.dtype(), value.context())?;
            }
            let mut outputs = pause(|| run(body, &values))?;
            outputs.iter().for_each(|output| drop(output.wait()));
            outputs.truncate(outputs.len() - states.len());
            Result::<_>::Ok(outputs)
        };
        let first = taken.first().cloned().map_or_else(&mut trial, Ok)?;
        let all_rows = |(output, like): (usize, _)| {
            stacked(&Vec::from_iter(taken.iter().map(|step| step[output].clone())), like, steps)
        };
        first.iter().enumerate().map(all_rows).chain(states.iter().map(|&state| Ok(values[state].clone()))).collect()
    })
}
