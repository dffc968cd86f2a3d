//! A classifier as a block of one input, whatever recurrent layers it has.

use mxrs_autograd::{NDArray, Result};
use mxrs_graph::Checkpoint;
use mxrs_graph::analysis::{Roles, classifier_input};

use crate::block::Block;
use crate::children::{Children, Visitor};
use crate::symbol_block::SymbolBlock;

/// A classifier that starts its recurrent layers from zeros in each call.
#[derive(Debug)]
pub struct Stateless {
    /// The model, which takes the begin states too.
    pub block: SymbolBlock,
    /// The images, and then the begin states.
    inputs: Vec<String>,
}

impl Stateless {
    /// `make` gets the checkpoint and the names of all its inputs.
    pub fn new(checkpoint: Checkpoint, make: impl FnOnce(Checkpoint, &[&str]) -> Result<SymbolBlock>) -> Result<Self> {
        let inputs = [vec![classifier_input(&checkpoint)?], Roles::of(&checkpoint).begin_states].concat();
        let block = make(checkpoint, &inputs.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(Self { block, inputs })
    }
}

impl Children for Stateless {
    fn visit(&self, visitor: &mut Visitor) {
        self.block.visit(visitor);
    }
}

impl Block for Stateless {
    fn forward(&self, images: &NDArray) -> Result<NDArray> {
        let mut arrays = vec![images.clone()];
        if self.inputs.len() > 1 {
            let specs = self.block.symbol().infer([(&self.inputs[0], images.spec().clone())])?.arguments;
            for (_, spec) in self.inputs[1..].iter().filter_map(|name| specs.iter().find(|(known, _)| known == name)) {
                arrays.push(NDArray::full(spec.shape(), 0.0, spec.dtype(), images.context())?);
            }
        }
        Ok(self.block.forward_many(&arrays)?.swap_remove(0))
    }
}
