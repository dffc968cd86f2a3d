//! Blocks that arrange other blocks.

use std::ops::RangeBounds;
use std::sync::Arc;

use mxrs_autograd::internal::Call;
use mxrs_autograd::{Error, NDArray, Result};
use mxrs_base::bail;

use crate::block::Block;
use crate::children::{Children, Visitor};

/// Ends an operator's error with the positions of its layer, from the outermost container inwards.
fn in_layer(mut error: Error, index: usize) -> Error {
    const IN_LAYER: &str = "; in layer ";
    if let Error::Operator { reason, .. } = &mut error {
        *reason = match reason.rsplit_once(IN_LAYER) {
            Some((cause, inner)) => format!("{cause}{IN_LAYER}{index}.{inner}"),
            None => format!("{reason}{IN_LAYER}{index}"),
        };
    }
    error
}

/// Blocks one after the other. Their parameters are named by position: `0.weight`, `2.gamma`.
#[derive(Clone, Default)]
#[doc(alias = "HybridSequential")]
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

    /// How many blocks it has.
    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    /// Whether it has no blocks, and so gives its input.
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    /// The block at this position, if there is one.
    pub fn get(&self, index: usize) -> Option<&Arc<dyn Block>> {
        self.blocks.get(index)
    }

    /// Each block, and what adds its position to an error.
    fn numbered(&self) -> impl Iterator<Item = (&Arc<dyn Block>, impl Fn(Error) -> Error)> {
        self.blocks.iter().enumerate().map(|(index, block)| (block, move |error| in_layer(error, index)))
    }

    /// Some of the blocks, with the same parameters, numbered from zero.
    ///
    /// ```
    /// # use mxrs_gluon::prelude::*;
    /// let trained = nn::Sequential::new().add(nn::Dense::new(64)).add(nn::Dense::new(1000));
    /// let fine_tuned = trained.slice(..trained.len() - 1)?.add(nn::Dense::new(10));
    /// assert_eq!(fine_tuned.len(), 2);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn slice(&self, range: impl RangeBounds<usize> + std::fmt::Debug) -> Result<Self> {
        let Some(blocks) = self.blocks.get((range.start_bound().cloned(), range.end_bound().cloned())) else {
            bail!("a Sequential of {} blocks has no blocks {range:?}", self.len());
        };
        Ok(Self { blocks: blocks.to_vec() })
    }
}

impl<B: Block + 'static> Extend<B> for Sequential {
    fn extend<I: IntoIterator<Item = B>>(&mut self, blocks: I) {
        blocks.into_iter().for_each(|block| self.push(block));
    }
}

impl<B: Block + 'static> FromIterator<B> for Sequential {
    fn from_iter<I: IntoIterator<Item = B>>(blocks: I) -> Self {
        blocks.into_iter().fold(Self::new(), Self::add)
    }
}

impl Children for Sequential {
    fn visit(&self, visitor: &mut Visitor) {
        self.blocks.visit(visitor);
    }
}

impl Block for Sequential {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        let _call = Call::begin();
        self.numbered().try_fold(x.clone(), |x, (block, name)| block.forward(&x).map_err(name))
    }

    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let _call = Call::begin();
        self.numbered().try_fold(inputs.to_vec(), |arrays, (block, name)| block.forward_many(&arrays).map_err(name))
    }
}

/// Blocks side by side on one input, with their outputs joined along an axis.
#[derive(Clone)]
#[doc(alias = "Concurrent")]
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
        let _call = Call::begin();
        let outputs: Vec<_> =
            self.branches.numbered().map(|(branch, name)| branch.forward(x).map_err(name)).collect::<Result<_>>()?;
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
