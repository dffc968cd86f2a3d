//! Build and train neural networks. This crate re-exports all that it takes.
//!
//! ```
//! use mxrs_gluon::prelude::*;
//!
//! struct Residual {
//!     body: nn::Sequential,
//! }
//!
//! children!(Residual { body });
//!
//! impl Block for Residual {
//!     fn forward(&self, x: &NDArray) -> Result<NDArray> {
//!         (self.body.forward(x)? + x)?.relu()
//!     }
//! }
//!
//! let body = nn::Sequential::new().add(nn::Conv2D::new(3, 3).padding(1)).add(nn::BatchNorm::new());
//! let net = nn::Sequential::new().add(Residual { body }).add(nn::Dense::new(2)).hybridize();
//! let cpu = Context::cpu(0);
//! net.initialize(init::Xavier::default(), cpu)?; // input sizes come from the first batch
//!
//! let x = NDArray::normal(0.0, 1.0, [4, 3, 8, 8], cpu)?;
//! let y = NDArray::from_slice(&[0, 1, 1, 0], [4], cpu)?;
//! let loss = loss::SoftmaxCrossEntropyLoss::new();
//! let mut trainer = Trainer::new(net.parameters(), optim::Adam::new(1e-2));
//! for _ in 0..50 {
//!     autograd::record(|| loss.forward(&net.forward(&x)?, &y))?.backward()?;
//!     trainer.step(4)?;
//! }
//! assert!(loss.forward(&net.forward(&x)?, &y)?.mean()?.to_scalar::<f32>()? < 0.1);
//! # Ok::<(), Error>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]

mod block;
mod calibration;
mod children;
pub mod data;
mod debug;
mod devices;
mod export;
mod hybrid;
pub mod init;
mod kvstore;
mod loading;
pub mod loss;
pub mod metric;
pub mod nn;
mod notes;
pub mod optim;
mod parameter;
mod parameters;
mod reimports;
pub mod rnn;
pub mod schedule;
mod shapes;
mod stateless;
mod summary;
mod symbol_block;
mod trainer;

pub use block::{Block, expect_inputs};
pub use calibration::{recalibrate, recalibrate_with};
pub use children::{Children, Visitor};
pub use devices::{Contexts, split_and_load, split_and_load_along};
pub use hybrid::Hybrid;
pub use kvstore::KVStore;
pub use loading::LoadOptions;
pub use mxrs_autograd as autograd;
pub use mxrs_autograd::{Error, Result};
pub use mxrs_engine as engine;
pub use mxrs_graph as graph;
pub use mxrs_ops::{Op, custom};
pub use mxrs_storage as storage;
pub use parameter::Parameter;
pub use parameters::Parameters;
pub use stateless::Stateless;
pub use summary::{Summary, SummaryRow};
pub use symbol_block::SymbolBlock;
pub use trainer::Trainer;

/// What most programs use.
pub mod prelude {
    pub use mxrs_autograd::{
        AxisIndex, Chained as _, Context, DType, Error, GradReq, NDArray, Op, Precision, Result, Shape, Symbol,
        control, op, random, wait_all,
    };

    pub use crate::data::{DataLoader, Dataset};
    pub use crate::metric::Metric;
    pub use crate::{
        Block, Hybrid, KVStore, Parameter, Parameters, SymbolBlock, Trainer, expect_inputs, split_and_load,
    };
    pub use crate::{autograd, children, custom, data, init, loss, metric, nn, optim, rnn, schedule};
}
