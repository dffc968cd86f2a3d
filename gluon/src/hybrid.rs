use std::sync::{Arc, Mutex};

use mxrs_autograd::{CachedOp, Context, NDArray, PlanStats, Precision, Result, Spec};
use mxrs_engine::fork::lock;

use crate::children::{Children, Visitor};

type Signature = (Context, Vec<Spec>);

/// A block that runs as a compiled plan, from [`Block::hybridize`](crate::Block::hybridize).
///
/// Its `forward` is traced once for each mode, device and input shape. It may branch on those, but cannot read values.
#[derive(Clone)]
pub struct Hybrid<B> {
    block: B,
    cached: Arc<CachedOp>,
    pub(crate) fixed_batch: bool,
    last_inputs: Arc<Mutex<Option<Signature>>>,
}

impl<B> Hybrid<B> {
    pub(crate) fn new(block: B) -> Self {
        Self { block, cached: Arc::default(), fixed_batch: false, last_inputs: Arc::default() }
    }

    /// Whether each plan keeps its arena between calls. Otherwise the arena goes back to the pool.
    #[must_use]
    pub fn static_alloc(self, static_alloc: bool) -> Self {
        Self { cached: Arc::new(self.cached.with_static_alloc(static_alloc)), ..self }
    }

    /// What its convolutions and dense layers multiply, in inference and in training. The parameters stay float32.
    ///
    /// Inside another hybridized block, that block's precision holds. An export does not store it.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { cached: Arc::new(self.cached.with_precision(precision)), ..self }
    }

    /// Lets [`export`](Self::export) write a graph that works only at the last call's batch size, and refuses others.
    #[must_use]
    pub fn fixed_batch(self, fixed_batch: bool) -> Self {
        Self { fixed_batch, ..self }
    }

    /// The block itself, which shares the parameters and runs operator by operator.
    pub fn block(&self) -> &B {
        &self.block
    }

    /// The sizes of the cached plans, of which there are at most [`CachedOp::CAPACITY`] a device. The latest is last.
    pub fn plans(&self) -> Vec<PlanStats> {
        self.cached.plans()
    }

    pub(crate) fn call(
        &self,
        inputs: &[NDArray],
        forward: impl FnMut(&[NDArray]) -> Result<Vec<NDArray>>,
    ) -> Result<Vec<NDArray>> {
        let outputs = self.cached.call(inputs, forward)?;
        let specs = inputs.iter().map(|input| input.spec_for_checks().clone()).collect();
        *lock(&self.last_inputs) = inputs.first().map(|first| (first.context(), specs));
        Ok(outputs)
    }

    pub(crate) fn last_inputs(&self) -> Option<Signature> {
        lock(&self.last_inputs).clone()
    }
}

impl<B: Children> Children for Hybrid<B> {
    fn visit(&self, visitor: &mut Visitor) {
        self.block.visit(visitor);
    }
}
