//! Keeps the batch of an export open, also if the block has read its size, as one that takes a shape apart does.

use mxrs_autograd::{Result, Spec};
use mxrs_base::ensure;
use mxrs_graph::analysis::resized;

/// Every batch size up to this one is traced, unless the given one is larger.
const LARGEST_TRIED: usize = 1024;

/// Whether the graph for other inputs is the same, and `None` if the block does not take them.
type HasSameGraph<'a> = &'a dyn Fn(&[Spec]) -> Option<bool>;

fn given(inputs: &[Spec]) -> Option<usize> {
    inputs.first()?.shape().first().copied()
}

fn with_batch(inputs: &[Spec], batch: usize) -> Option<Vec<Spec>> {
    let is_batched = |spec: &Spec| spec.shape().first().is_some_and(|&len| Some(len) == given(inputs));
    inputs.iter().map(|spec| resized(spec, is_batched(spec).then_some((0, batch))).ok()).collect()
}

/// Refuses a block that builds its graph from the batch size.
pub(super) fn check_is_free(inputs: &[Spec], has_same_graph: HasSameGraph<'_>) -> Result<()> {
    let Some(batch) = given(inputs) else { return Ok(()) };
    ensure!(
        with_batch(inputs, batch + 1).and_then(|larger| has_same_graph(&larger)) == Some(true),
        "the block's graph works only for a batch of {batch}; write 0 or -1 for the batch in shapes, make arrays \
         with zeros_like or normal_like, or call fixed_batch(true)"
    );
    Ok(())
}

/// Frees a batch in `fixed` if every size up to a bound gives the same graph. It gives those inputs, with the bound.
///
/// Only a trace at a size shows that the block does not branch on it, which is why there is a bound.
pub(super) fn loosen(
    inputs: &[Spec],
    fixed: &mut [Vec<Option<usize>>],
    has_same_graph: HasSameGraph<'_>,
) -> Vec<(usize, usize)> {
    let Some(batch) = given(inputs) else { return Vec::new() };
    let batched: Vec<_> = (0..fixed.len()).filter(|&at| fixed[at].first() == Some(&Some(batch))).collect();
    let largest = batch.max(LARGEST_TRIED);
    let differs = |size| with_batch(inputs, size).and_then(|other| has_same_graph(&other)) == Some(false);
    if batched.is_empty() || (0..=largest).any(differs) {
        return Vec::new();
    }
    batched.iter().for_each(|&at| fixed[at][0] = None);
    batched.into_iter().map(|at| (at, largest)).collect()
}
