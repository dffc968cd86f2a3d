//! Runs a small network on a few items at a time, each such group as a network of its own.
//!
//! A thread then takes its items through all layers and products, and nothing but the results leaves its cache. The
//! saved arrays, but for the masks, hold one group after the other. So the groups depend on the sizes alone.

use std::ops::Range;
use std::sync::OnceLock;

use mxrs_base::Result;
use mxrs_base::geometry::rnn::{SAVED, Stack};
use mxrs_base::number::{Float, Number};
use mxrs_base::random::Stream;
use mxrs_engine::{parallel_for, parallelism, sequentially};
use mxrs_storage::Context;

use super::Given;
use super::backward::{self, Gradients};
use super::forward::{self, Results};
use super::parameters::{pack, packed_len};
use crate::machine::cache_bytes;
use crate::memory::{Disjoint, Workspace, even_part};
use crate::partial_sums::PartialSums;
use crate::random::fill_randomly;
use crate::simd::Simd;

/// About how many items a group has. A batch of this size is still cut in two.
const ITEMS: usize = 16;
/// Each group has a gradient of all the parameters.
const MOST_GROUPS: usize = 8;
/// With fewer steps, a group would spend its time on those gradients.
const FEWEST_STEPS: usize = 4;

/// Runs every layer, from the first hidden and cell `states`. An empty one stands for zeros.
pub(crate) fn forward<S: Simd>(
    s: S,
    (context, random): (Context, Stream),
    stack: &Stack,
    (given, states): (Given<'_, S::T>, [&[S::T]; 2]),
    Results { output, states: last_states, mut saved }: Results<'_, S::T>,
) -> Result<()> {
    let ([.., masks], kept) = (&mut saved, 1.0 / (1.0 - stack.dropout));
    fill_randomly(random, masks, |uniform| uniform.map(|u| S::T::from_f64(if u < stack.dropout { 0.0 } else { kept })));
    let groups = count::<S>(stack);
    if groups == 1 {
        return forward::run(s, context, stack, (given, states), Results { output, states: last_states, saved });
    }
    let mut packed = Workspace::new(context, if given.is_packed { 0 } else { packed_len::<S>(stack) })?;
    if !given.is_packed {
        sequentially(|| pack(s, context, stack, given.parameters, &mut packed))?;
    }
    let parameters = if given.is_packed { given.parameters } else { &packed };
    let ([saved @ .., masks], [hidden, cell]) = (saved, last_states);
    let (saved, masks, targets) = (saved.map(Disjoint::new), &*masks, [output, hidden, cell].map(Disjoint::new));
    let [of_data, of_output, of_hidden, of_cell] = widths(stack);

    for_groups(context, (stack, groups), &|group| {
        let (data, mut masks) = (group.gather(given.data, of_data)?, group.gather(masks, of_output)?);
        let first = [group.gather(states[0], of_hidden)?, group.gather(states[1], of_cell)?];
        let [output, hidden, cell] = targets.map(|all| group.workspace(all.len()));
        let (mut output, mut hidden, mut cell) = (output?, hidden?, cell?);
        // SAFETY: each group has its own part.
        let [gates, slots, inner, unprojected, between] =
            saved.map(|all| unsafe { all.slice(group.part(all.len()).start, group.part(all.len()).len()) });
        let saved = [gates, slots, inner, unprojected, between, &mut masks];
        let given = Given { data: &data, parameters, is_packed: true, lengths: &given.lengths[group.items.clone()] };
        let results = Results { output: &mut output, states: [&mut hidden, &mut cell], saved };
        forward::run(s, context, &group.stack(), (given, [&first[0], &first[1]]), results)?;
        for ((own, all), width) in [output, hidden, cell].iter().zip(targets).zip([of_output, of_hidden, of_cell]) {
            // SAFETY: each group has its own items.
            unsafe { group.scatter(own, all, width) };
        }
        Ok(())
    })
}

/// Takes the output's gradient, `head`, back through every layer.
pub(crate) fn backward<S: Simd>(
    s: S,
    context: Context,
    stack: &Stack,
    (given, saved): (Given<'_, S::T>, [&[S::T]; SAVED]),
    head: &[S::T],
    gradients: Gradients<'_, S::T>,
) -> Result<()> {
    let groups = count::<S>(stack);
    if groups == 1 {
        return backward::run(s, context, stack, (given, saved), head, gradients);
    }
    let Gradients { data, parameters, states: [hidden, cell] } = gradients;
    let (len, [of_data, of_output, of_hidden, of_cell]) = (parameters.len(), widths(stack));
    let mut heads = Workspace::new(context, hidden.len() + cell.len())?;
    let mut partial = PartialSums::new(context, groups, parameters)?;
    let last = heads.split_at_mut(hidden.len());
    last.0.copy_from_slice(hidden);
    last.1.copy_from_slice(cell);
    let (targets, sums) = ([data, hidden, cell].map(Disjoint::new), partial.targets());

    for_groups(context, (stack, groups), &|group| {
        let (x, head) = (group.gather(given.data, of_data)?, group.gather(head, of_output)?);
        let (masks, mut data) = (group.gather(saved[SAVED - 1], of_output)?, group.workspace(targets[0].len())?);
        let (mut hidden, mut cell) = (group.gather(last.0, of_hidden)?, group.gather(last.1, of_cell)?);
        let mut saved = saved.map(|all| &all[group.part(all.len())]);
        saved[SAVED - 1] = &masks;
        // SAFETY: each group has its own sums.
        let parameters = unsafe { sums(group.index).slice(0, len) };
        let given = Given { data: &x, lengths: &given.lengths[group.items.clone()], ..given };
        let gradients = Gradients { data: &mut data, parameters, states: [&mut hidden, &mut cell] };
        backward::run(s, context, &group.stack(), (given, saved), &head, gradients)?;
        for ((own, all), width) in [data, hidden, cell].iter().zip(targets).zip([of_data, of_hidden, of_cell]) {
            // SAFETY: each group has its own items.
            unsafe { group.scatter(own, all, width) };
        }
        Ok(())
    })?;
    partial.add_up();
    Ok(())
}

/// It is a power of two, as most numbers of threads are.
fn count<S: Simd>(stack: &Stack) -> usize {
    let bytes = |reads: usize| reads.saturating_mul(stack.gate_width() * size_of::<S::T>());
    let is_small = bytes(stack.outputs()) <= cache_bytes() / 2 && bytes(stack.inputs) <= cache_bytes();
    if !is_small || stack.batch < ITEMS || stack.steps < FEWEST_STEPS || stack.inputs == 0 {
        return 1;
    }
    1 << (stack.batch / ITEMS).clamp(2, MOST_GROUPS).ilog2()
}

/// Of one item's row in the data, the output and the two states.
fn widths(stack: &Stack) -> [usize; 4] {
    [stack.inputs, stack.directions * stack.outputs(), stack.outputs(), stack.units]
}

fn for_groups(
    context: Context,
    (whole, groups): (&Stack, usize),
    body: &(dyn Fn(&Group<'_>) -> Result<()> + Sync),
) -> Result<()> {
    let (failure, alone) = (OnceLock::new(), groups >= parallelism());
    parallel_for(groups, |index| {
        let run = || body(&Group { context, whole, index, items: even_part(whole.batch, groups, index) });
        if let Err(error) = if alone { sequentially(run) } else { run() } {
            let _ = failure.set(error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

struct Group<'a> {
    context: Context,
    whole: &'a Stack,
    index: usize,
    items: Range<usize>,
}

impl Group<'_> {
    fn stack(&self) -> Stack {
        Stack { batch: self.items.len(), ..*self.whole }
    }

    /// Its stretch of an array of this length that holds one group after the other.
    fn part(&self, len: usize) -> Range<usize> {
        let each = len / self.whole.batch;
        self.items.start * each..self.items.end * each
    }

    /// Room for its items of an array of this length.
    fn workspace<T: Float>(&self, len: usize) -> Result<Workspace<T>> {
        Workspace::new(self.context, self.part(len).len())
    }

    /// Its items of an array whose last two axes are the batch and `width`.
    fn gather<T: Float>(&self, all: &[T], width: usize) -> Result<Workspace<T>> {
        let mut own = self.workspace(all.len())?;
        for (own, all) in own.chunks_mut(self.items.len() * width).zip(all.chunks(self.whole.batch * width)) {
            own.copy_from_slice(&all[self.items.start * width..self.items.end * width]);
        }
        Ok(own)
    }

    /// The reverse of [`gather`](Self::gather).
    ///
    /// # Safety
    /// No other thread may use its items of `all`.
    unsafe fn scatter<T: Float>(&self, own: &[T], all: Disjoint<'_, T>, width: usize) {
        for (slot, own) in own.chunks(self.items.len() * width).enumerate() {
            // SAFETY: the caller's promise.
            unsafe { all.slice(self.whole.row(slot, self.items.start) * width, own.len()) }.copy_from_slice(own);
        }
    }
}
