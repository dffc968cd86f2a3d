//! Finds the inputs' axes that decide the lengths which a block reads, by tracing the block at others.
//!
//! A length inside a graph never falls as an input's grows. If it is the same at both ends, it is so in between.

use std::collections::{BTreeMap, BTreeSet};

use mxrs_autograd::Spec;
use mxrs_graph::analysis::{other_lengths, resized};

/// An input's position, and one of its axes.
type Axis = (usize, usize);

/// Every subset of so many axes of one length is tried.
const MOST_COMBINED: usize = 6;

/// For each input, the lengths that it must keep, and `None` for an axis that is shown to be free.
///
/// `is_alike` tells whether the block reads the same lengths for other inputs, and `None` if the block does not take them.
pub(super) fn fixed_lengths(inputs: &[Spec], is_alike: &dyn Fn(&[Spec]) -> Option<bool>) -> Vec<Vec<Option<usize>>> {
    let search = Search { inputs, is_alike };
    let axes_of = |(input, spec): (usize, &Spec)| (0..spec.shape().len()).map(move |axis| (input, axis));
    let axes: Vec<Axis> = inputs.iter().enumerate().flat_map(axes_of).collect();
    let mut is_free: BTreeMap<_, _> = axes.iter().filter_map(|&axis| Some((axis, search.frees(&[axis])?))).collect();

    // Some axes can only change together, as a sequence's and its mask's do.
    let mut by_length = BTreeMap::<_, Vec<_>>::new();
    for &axis in axes.iter().filter(|axis| is_free.get(axis) != Some(&false)) {
        by_length.entry(search.given(axis)).or_default().push(axis);
    }
    for group in by_length.values().flat_map(|alike| groups(alike)) {
        let verdicts: Vec<_> = group.iter().map(|axis| is_free.get(axis).copied()).collect();
        if verdicts.contains(&None)
            && !verdicts.contains(&Some(false))
            && let Some(verdict) = search.frees(&group)
        {
            is_free.extend(group.into_iter().map(|axis| (axis, verdict)));
        }
    }

    // A length may follow the shortest of several axes.
    let mut free: Vec<_> = axes.into_iter().filter(|axis| is_free.get(axis) == Some(&true)).collect();
    if [2, 16, 256].into_iter().any(|times| search.at(&free, |len| len.saturating_mul(times)) == Some(false)) {
        free.clear();
    }
    let fixed = |axis| (!free.contains(&axis)).then(|| search.given(axis));
    inputs.iter().enumerate().map(|input| axes_of(input).map(fixed).collect()).collect()
}

/// The ways in which several of these axes may belong together, the smallest first.
fn groups(axes: &[Axis]) -> Vec<Vec<Axis>> {
    let chosen = |is_in: &dyn Fn(usize) -> bool| (0..axes.len()).filter(|&at| is_in(at)).map(|at| axes[at]).collect();
    let groups: BTreeSet<Vec<_>> = if axes.len() <= MOST_COMBINED {
        (0..1 << axes.len()).map(|bits: usize| chosen(&|at| bits >> at & 1 == 1)).collect()
    } else {
        axes.iter().map(|&(_, axis)| chosen(&|at| axes[at].1 == axis)).chain([axes.to_vec()]).collect()
    };
    let mut groups: Vec<_> = groups.into_iter().filter(|group| group.len() > 1).collect();
    groups.sort_by_key(Vec::len);
    groups
}

struct Search<'a> {
    inputs: &'a [Spec],
    is_alike: &'a dyn Fn(&[Spec]) -> Option<bool>,
}

impl Search<'_> {
    fn given(&self, (input, axis): Axis) -> usize {
        self.inputs[input].shape()[axis]
    }

    /// Whether the block reads the same when these axes have other lengths.
    fn at(&self, axes: &[Axis], other: impl Fn(usize) -> usize) -> Option<bool> {
        let spec = |(at, spec): (usize, &Spec)| {
            let own = axes.iter().filter(|(input, _)| *input == at);
            resized(spec, own.map(|&axis| (axis.1, other(self.given(axis))))).ok()
        };
        (self.is_alike)(&self.inputs.iter().enumerate().map(spec).collect::<Option<Vec<_>>>()?)
    }

    /// Whether these axes of one length may have any, or `None` if the block takes none that would tell.
    fn frees(&self, axes: &[Axis]) -> Option<bool> {
        let given = self.given(axes[0]);
        let mut is_shown = false;
        for len in other_lengths(given) {
            match self.at(axes, |_| len) {
                Some(false) => return Some(false),
                // A length of one may work only because it broadcasts.
                Some(true) => is_shown |= len > 1,
                None => {}
            }
        }
        // These come last, when the block is known to make no arrays that grow with the length.
        let mut far = [1 << 20, 1 << 28].into_iter();
        is_shown.then(|| far.all(|times| self.at(axes, |len| len.saturating_mul(times)) != Some(false)))
    }
}
