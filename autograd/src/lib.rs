//! Arrays that remember how they were computed.
//!
//! ```
//! use mxrs_autograd::{Context, GradReq, NDArray, record};
//!
//! let x = NDArray::from_slice(&[1.0f32, 2.0, 3.0], [3], Context::cpu(0))?;
//! x.attach_grad(GradReq::Write)?;
//! record(|| (&x * &x)? + 1.0)?.backward()?;
//! assert_eq!(x.grad()?.to_vec::<f32>()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), mxrs_autograd::Error>(())
//! ```

#![forbid(unsafe_code)]

mod arithmetic;
mod attached;
mod backward;
mod cached;
mod chained;
pub mod control;
mod creation;
mod display;
mod files;
pub mod front_end;
mod function;
mod indexing;
mod integers;
mod invoke;
mod methods;
mod mode;
mod ndarray;
mod numpy;
mod observe;
mod operand;
mod replay;
mod returned;
mod rule;
mod sink;
mod slicing;
pub mod sparse;
mod tape;
mod trace;
mod turns;
mod unroll;
mod variable;
mod views;
mod walk;

pub use backward::{Backward, backward, grad};
pub use cached::CachedOp;
pub use chained::Chained;
pub use files::{load, save};
pub use function::Function;
pub use invoke::evaluate;
pub use mode::{is_recording, is_training, pause, predict_mode, record, train_mode};
pub use mxrs_graph::{GradReq, PlanStats, Symbol};
pub use mxrs_ops::{Array, Error, Op, Precision, Result, allow_tf32, instruction_set, op, random, wait_all};
pub use mxrs_storage::{Context, DType, Element, Shape, Spec, bf16, f16};
pub use ndarray::NDArray;
pub use operand::{Operand, Whole};
pub use slicing::{AxisIndex, Index};

/// What `mxrs-gluon` and the `mxrs` command need. Not for users.
#[doc(hidden)]
pub mod internal {
    pub use mxrs_cpu::machine::peak_flops;

    pub use crate::invoke::join_weights;
    pub use crate::mode::is_tracing;
    pub use crate::observe::{Observed, observe};
    pub use crate::trace::{Captured, GRAD_REQ_NOTE, Trace, untraced};
    pub use crate::turns::{Call, Change};
    pub use crate::variable::Variable;
}
