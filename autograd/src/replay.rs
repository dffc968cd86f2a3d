//! Takes a plan's forward pass again on the tape, so that its backward pass can be recorded.

use mxrs_base::random::Stream;
use mxrs_graph::control::{Control, Wiring};
use mxrs_ops::{Array, Op, Result};
use mxrs_plan::Saved;
use mxrs_storage::Context;
use smallvec::smallvec;

use crate::invoke::{invoke, wrap};
use crate::ndarray::NDArray;
use crate::tape::{Link, Links, Rule};
use crate::unroll::unroll;

/// Gives each random step the stream that it had. A loop is unrolled, since its own gradient has none.
fn apply(
    op: &Op,
    context: Context,
    inputs: &[NDArray],
    streams: &mut dyn Iterator<Item = Stream>,
) -> Result<Vec<NDArray>> {
    let run = || invoke(Some(op.name()), op, context, &Vec::from_iter(inputs));
    if !op.properties().is_random {
        return run();
    }
    if let Some(control) = op.downcast::<Control>() {
        let Wiring { flow, reads, states, .. } = control.wiring();
        let mut drawn = std::iter::repeat_with(Stream::next);
        let mut subgraph = |index: usize, inputs: &[NDArray]| {
            control.subgraphs()[index]
                .evaluate(&reads[index], inputs, |_, op, operands| apply(op, context, operands, &mut drawn))
        };
        return streams.next().unwrap_or_default().scope(|| unroll(*flow, inputs, states, &mut subgraph));
    }
    match op.expansion(&Vec::from_iter(inputs.iter().map(NDArray::spec))) {
        Some(steps) => Ok(vec![steps.replay(inputs, |step, operands| apply(step, context, operands, streams))?]),
        None => streams.next().unwrap_or_default().scope(run),
    }
}

/// Returns the inputs and the outputs. Each input that is linked gets a node of its own before that link, so that a
/// gradient with respect to one does not pass through another. The states that the pass updates are copies.
pub(crate) fn replay(saved: &Saved, links: &Links, context: Context) -> Result<(Vec<NDArray>, Vec<NDArray>)> {
    let input = |((array, is_only_updated), link): ((&Array, bool), &Option<Link>)| match link {
        _ if is_only_updated => array.copy_to(context).map(NDArray::from),
        None => Ok(array.clone().into()),
        Some(link) => {
            Ok(wrap(vec![array.clone()], Some((smallvec![Some(link.clone())], Rule::Transfer(context)))).remove(0))
        }
    };
    let inputs: Vec<_> = saved.inputs()?.into_iter().zip(links).map(input).collect::<Result<_>>()?;
    let mut streams = saved.streams();
    let outputs =
        saved.graph().evaluate(inputs.clone(), |_, op, operands| apply(op, context, operands, &mut streams))?;
    Ok((inputs, outputs))
}
