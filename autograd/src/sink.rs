//! What a walk of the tape hands its gradients to.

use std::collections::HashSet;
use std::sync::Arc;

use mxrs_ops::{Array, Delta, Result, op};

use crate::ndarray::NDArray;
use crate::tape::{Leaf, Node};

/// Where the gradients of a walk end up.
pub(crate) trait Sink {
    /// Whether the walk goes on to this node's inputs.
    fn passes_through(&self, _node: &Node) -> bool {
        true
    }

    /// Told of each edge to a leaf before the walk starts, and of whether a gradient will come along it.
    fn expect(&mut self, _leaf: &Arc<Leaf>, _reached: bool) {}

    /// Told the versions of all the arrays that the walk will read, before it starts.
    fn prepare(&mut self, _reads: &HashSet<u64>) -> Result<()> {
        Ok(())
    }

    /// An array that the leaf's only gradient may be written straight to.
    fn target(&mut self, _leaf: &Arc<Leaf>) -> Result<Option<Array>> {
        Ok(None)
    }

    /// Takes one of a leaf's gradients.
    fn receive(&mut self, leaf: &Arc<Leaf>, gradient: Delta<NDArray>) -> Result<()>;

    /// Sees the whole gradients of a node's outputs.
    fn observe(&mut self, _node: &Arc<Node>, _heads: &[Option<NDArray>]) {}
}

/// Adds to a sum, but never in place: an earlier gradient may be another node's too, or the user's own head.
pub(crate) fn add_to(sum: &mut Option<NDArray>, gradient: NDArray) -> Result<()> {
    *sum = Some(match sum.take() {
        Some(sum) => sum.apply(op::Binary::elemwise(op::Arithmetic::Add), &[&gradient])?,
        None => gradient,
    });
    Ok(())
}
