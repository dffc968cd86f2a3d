//! The end of a backward pass that returns the gradients of some arrays, and leaves the attached ones alone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use mxrs_base::bail;
use mxrs_ops::{Delta, Result};

use crate::ndarray::NDArray;
use crate::sink::{Sink, add_to};
use crate::tape::{Leaf, Link, Node};

pub(crate) struct Returned {
    /// By [`Link::id`].
    sums: HashMap<(usize, usize), Option<NDArray>>,
    /// The orders of the nodes that have a wanted array among or behind their inputs.
    leading: HashSet<u64>,
}

impl Returned {
    /// Fails unless the record leads from `starts` to each of the `wanted`.
    pub(crate) fn new<'a>(starts: impl Iterator<Item = &'a Link>, wanted: &[Link]) -> Result<Self> {
        let (returned, unreached) = Self::of_any(starts, wanted);
        unreached.map_or(Ok(returned), |index| bail!("the outputs were not computed from variable {index} of grad"))
    }

    /// Also gives the first of the `wanted` that the record does not lead to.
    pub(crate) fn of_any<'a>(starts: impl Iterator<Item = &'a Link>, wanted: &[Link]) -> (Self, Option<usize>) {
        let sums: HashMap<_, _> = wanted.iter().map(|link| (link.id(), None)).collect();
        // No node can lead to an array that was made after it.
        let oldest = wanted.iter().map(|link| link.node().map(|node| node.order)).min().flatten();
        let (mut pending, mut seen): (Vec<_>, _) = (starts.cloned().collect(), HashSet::new());
        let mut bodies = BTreeMap::new();
        while let Some(link) = pending.pop() {
            seen.insert(link.id());
            if let Some(node) =
                link.node().filter(|node| Some(node.order) > oldest && !bodies.contains_key(&node.order))
            {
                let body = node.body();
                pending.extend(body.iter().flat_map(|body| body.inputs.iter().flatten().cloned()));
                bodies.insert(node.order, body);
            }
        }
        // The walk reports a node that has been freed, behind which anything may lie.
        let is_whole = bodies.values().all(Option::is_some);
        let unreached = wanted.iter().position(|link| is_whole && !seen.contains(&link.id()));
        let mut leading = HashSet::new();
        for (order, body) in bodies {
            let leads = |link: &Link| {
                sums.contains_key(&link.id()) || link.node().is_some_and(|node| leading.contains(&node.order))
            };
            if body.is_none_or(|body| body.inputs.iter().flatten().any(leads)) {
                leading.insert(order);
            }
        }
        (Self { sums, leading }, unreached)
    }

    /// `None` stands for zeros.
    pub(crate) fn gradient(&self, link: &Link) -> Option<&NDArray> {
        self.sums.get(&link.id())?.as_ref()
    }
}

impl Sink for Returned {
    fn passes_through(&self, node: &Node) -> bool {
        self.leading.contains(&node.order)
    }

    fn receive(&mut self, leaf: &Arc<Leaf>, gradient: Delta<NDArray>) -> Result<()> {
        self.sums.get_mut(&Link::Leaf(leaf.clone()).id()).map_or(Ok(()), |sum| add_to(sum, gradient.into_dense()?))
    }

    fn observe(&mut self, node: &Arc<Node>, heads: &[Option<NDArray>]) {
        for (output, head) in heads.iter().enumerate() {
            self.sums.entry(Link::Node(node.clone(), output).id()).and_modify(|sum| sum.clone_from(head));
        }
    }
}
