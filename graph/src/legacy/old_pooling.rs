//! Until 2016 MXNet's pooling rounded its output's size up, and files of that time do not say so.

use mxrs_ops::op::{PoolConvention, Pooling};
use mxrs_ops::{Error, Op, Result};

use crate::symbol::Symbol;

/// The operator as it was then, if that differs.
fn rounding_up(op: &Op) -> Option<Op> {
    let pooling = op.downcast::<Pooling>()?;
    // No window started past the edge, so one of a single pixel gave the size that it gives today.
    let differs = pooling.kernel.iter().any(|&len| len != 1) && !pooling.stride.is_empty() && !pooling.global_pool;
    (differs && pooling.pooling_convention == PoolConvention::Valid)
        .then(|| pooling.clone().pooling_convention(PoolConvention::Full).into())
}

impl Symbol {
    /// The same graph with every pooling's output size rounded up, as MXNet did until 2016.
    pub fn with_old_pooling(&self) -> Result<Self> {
        self.replace_operators(|op, _| rounding_up(op))
    }

    /// Adds the remedy to an error of inference that the old rounding does not have.
    pub(crate) fn suggest_old_pooling(&self, mut error: Error, infers: impl FnOnce(&Self) -> bool) -> Error {
        if let Error::Operator { reason, .. } = &mut error
            && self.with_old_pooling().is_ok_and(|old| infers(&old))
        {
            *reason += "; the shapes fit if pooling rounds up, as it did until 2016, so for a model of that age \
                        call Symbol::with_old_pooling";
        }
        error
    }
}
