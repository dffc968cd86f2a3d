//! Whole computations: symbols, MXNet's JSON, shape inference, and the compiled plans that run them.
//!
//! ```
//! use mxrs_graph::{Array, Context, GradReq, Symbol, op};
//!
//! let hidden = Symbol::apply("fc", op::FullyConnected::new(3), &[&Symbol::variable("data")])?;
//! assert_eq!(hidden.list_arguments(), ["data", "fc_weight", "fc_bias"]);
//!
//! let cpu = Context::cpu(0);
//! let mut executor = hidden.simple_bind(cpu, [("data", [1, 2])], GradReq::Write)?;
//! executor.argument("data")?.assign(&Array::from_slice(&[1.0f32, 2.0], [1, 2], cpu)?)?;
//! executor.argument("fc_weight")?.fill(0.5)?;
//! assert_eq!(executor.forward(true)?[0].to_vec::<f32>()?, [1.5; 3]);
//!
//! executor.backward(&[])?;
//! assert_eq!(executor.gradient("data")?.to_vec::<f32>()?, [1.5; 2]);
//! # Ok::<(), mxrs_graph::Error>(())
//! ```

#![forbid(unsafe_code)]

pub mod analysis;
mod checkpoint;
mod compile;
#[doc(hidden)]
pub mod control;
mod executor;
mod file_node;
mod flat;
mod infer;
mod json;
mod layers;
mod legacy;
mod limits;
mod onnx;
mod predictor;
mod quantize;
mod roles;
mod sparse;
mod symbol;

pub use checkpoint::Checkpoint;
#[doc(hidden)]
pub use checkpoint::{Origin, Reimported};
pub use executor::{Bindings, Executor, GradReq};
pub use file_node::OLD_NOTES;
pub use infer::{Inferred, Layer};
pub use json::{ListedNode, Listing, Unsupported};
#[doc(hidden)]
pub use limits::Limits;
pub use mxrs_ops::{Array, Error, Op, Precision, Result, SparseArray, op};
pub use mxrs_plan::PlanStats;
pub use mxrs_storage::{Context, DType, Shape, Spec, StorageType};
pub use onnx::{OnnxInput, OnnxModel, OnnxOptions, OnnxReport};
pub use predictor::Predictor;
#[doc(hidden)]
pub use quantize::entropy::entropy_threshold;
pub use quantize::{Agreement, QuantizeOptions, Quantized};
pub use symbol::{Symbol, is_note};
