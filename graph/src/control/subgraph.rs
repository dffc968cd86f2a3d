//! A graph inside a node.

use mxrs_base::bail;
use mxrs_ops::{Error, Op, Result};
use mxrs_storage::Spec;

use crate::flat::Flat;
use crate::symbol::Symbol;

/// A loop's body or its condition, or a branch.
#[derive(Clone, Debug)]
pub struct Subgraph {
    /// Its outputs follow the `effects`.
    pub symbol: Symbol,
    /// How many of the symbol's first outputs only keep random and stateful nodes, in their order.
    pub effects: usize,
}

impl From<Symbol> for Subgraph {
    fn from(symbol: Symbol) -> Self {
        Self { symbol, effects: 0 }
    }
}

impl Subgraph {
    /// Computes the outputs on any kind of value, from those of the node's inputs that it `reads`.
    pub fn evaluate<T: Clone>(
        &self,
        reads: &[usize],
        inputs: &[T],
        apply: impl FnMut(&str, &Op, &[T]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut reads = reads.iter();
        let variable = |name: &str| {
            let input = reads.next().ok_or_else(|| Error::Invalid(format!("no input is given for {name:?}")));
            input.map(|&input| inputs[input].clone())
        };
        Ok(self.symbol.evaluate(variable, apply)?.split_off(self.effects))
    }

    pub(super) fn operators(&self) -> Vec<Op> {
        Flat::new(&self.symbol).nodes.iter().filter_map(|flat| flat.node.op.clone()).collect()
    }

    /// How many variables and outputs it has.
    pub(super) fn counts(&self) -> [usize; 2] {
        [self.symbol.variables().len(), self.symbol.entries.len() - self.effects]
    }

    /// The node's inputs that some operator inside updates.
    pub(super) fn updated(&self, reads: &[usize], input_count: usize) -> Result<Vec<usize>> {
        let mut updated = Vec::new();
        self.evaluate(reads, &Vec::from_iter((0..input_count).map(Some)), |_, op, inputs| {
            updated.extend(inputs.iter().rev().take(op.ports().updated_count).flatten());
            Ok(vec![None; op.ports().output_count])
        })?;
        Ok(updated)
    }

    /// Its outputs, and its floating-point operations.
    pub(super) fn infer(&self, reads: &[usize], inputs: &[Spec]) -> Result<(Vec<Spec>, f64)> {
        let mut flops = 0.0;
        let outputs = self.evaluate(reads, inputs, |name, op, inputs| {
            if op.properties().decided_by.is_some() {
                bail!(
                    "the shape of {} (node {name:?}) depends on values, which none in a loop or a branch may",
                    op.name()
                );
            }
            let inputs: Vec<_> = inputs.iter().collect();
            let outputs = op.outputs(&inputs)?;
            flops += op.flops(&inputs);
            Ok(outputs.into_vec())
        })?;
        Ok((outputs, flops))
    }
}
