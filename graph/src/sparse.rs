//! Sparse arrays as a graph's inputs.

use std::collections::HashMap;
use std::sync::Arc;

use mxrs_ops::{Op, Result, SparseArray, op};

use crate::flat::Flat;
use crate::symbol::{Entry, Node, Symbol};

impl Symbol {
    /// The same graph, in which each `dot` whose first input is one of these matrices holds it instead of reading it.
    pub(crate) fn with_sparse_products(&self, matrices: &HashMap<&str, &SparseArray>) -> Result<Self> {
        if matrices.is_empty() {
            return Ok(self.clone());
        }
        let rebuild = |node: &Arc<Node>, inputs: &[Entry]| {
            if let Some(dot) = node.op.as_ref().and_then(Op::downcast::<op::Dot>)
                && let [lhs, rhs] = inputs
                && let Some(matrix) = matrices.get(lhs.node.name.as_str()).filter(|_| lhs.node.op.is_none())
                && matrix.spec().shape().len() == 2
                && !dot.transpose_b
            {
                return node.rebuilt(Some(matrix.dot_operator(dot.transpose_a)?), vec![rhs.clone()]);
            }
            node.rebuilt(node.op.clone(), inputs.to_vec())
        };
        Ok(Self { entries: Flat::new(self).evaluate(rebuild)? })
    }
}
