//! Blocks that arrange other blocks.

use std::sync::Arc;

use mxrs_autograd::{NDArray, Result};

use crate::block::Block;
use crate::children::{Children, Visitor};

/// Blocks one after the other. Their parameters are named by position: `0.weight`, `2.gamma`.
#[derive(Clone, Default)]
#[must_use]
pub struct Sequential {
    blocks: Vec<Arc<dyn Block>>,
}

impl Sequential {
    /// No blocks yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// With one more block at the end.
    #[allow(clippy::should_implement_trait, reason = "Gluon's name")]
    pub fn add(mut self, block: impl Block + 'static) -> Self {
        self.push(block);
        self
    }

    /// Appends a block.
    pub fn push(&mut self, block: impl Block + 'static) {
        self.blocks.push(Arc::new(block));
    }

    /// The blocks, in order.
    pub fn blocks(&self) -> &[Arc<dyn Block>] {
        &self.blocks
    }
}

impl Children for Sequential {
    fn visit(&self, visitor: &mut Visitor) {
        self.blocks.visit(visitor);
    }
}

impl Block for Sequential {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        self.blocks.iter().try_fold(x.clone(), |x, block| block.forward(&x))
    }

    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        self.blocks.iter().try_fold(inputs.to_vec(), |arrays, block| block.forward_many(&arrays))
    }
}

/// Blocks side by side on one input, with their outputs joined along an axis.
#[derive(Clone)]
#[must_use]
pub struct Concatenate {
    branches: Sequential,
    axis: isize,
}

impl Concatenate {
    /// No branches yet.
    pub fn new(axis: isize) -> Self {
        Self { branches: Sequential::new(), axis }
    }

    /// With one more branch.
    #[allow(clippy::should_implement_trait, reason = "Gluon's name")]
    pub fn add(self, branch: impl Block + 'static) -> Self {
        Self { branches: self.branches.add(branch), ..self }
    }
}

impl Children for Concatenate {
    fn visit(&self, visitor: &mut Visitor) {
        self.branches.visit(visitor);
    }
}

impl Block for Concatenate {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        let outputs: Vec<_> = self.branches.blocks.iter().map(|branch| branch.forward(x)).collect::<Result<_>>()?;
        NDArray::concat(&outputs.iter().collect::<Vec<_>>(), self.axis)
    }
}

/// A block with the `prefix` and name scope that it had in Gluon 1.x.
///
/// It matters only for loading what Gluon's `export` wrote, where a weight is called `net0_stage1_conv0_weight`.
#[derive(Clone)]
pub struct Prefixed<B> {
    prefix: String,
    block: B,
}

impl<B: Block> Prefixed<B> {
    /// With a prefix such as `stage1_`.
    pub fn new(prefix: impl Into<String>, block: B) -> Self {
        Self { prefix: prefix.into(), block }
    }
}

impl<B: Children> Children for Prefixed<B> {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.in_scope(&self.prefix, |visitor| self.block.visit(visitor));
    }
}

impl<B: Block> Block for Prefixed<B> {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        self.block.forward(x)
    }

    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        self.block.forward_many(inputs)
    }
}
