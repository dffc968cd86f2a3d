//! Losses, with Gluon's formulas and defaults. Each gives one value for each item of the batch, unless it says
//! otherwise.
//!
//! Each has `forward`, and `forward_weighted` for sample weights. Each is also a [`Block`](crate::Block) that takes the
//! same arrays, so it can be hybridized and exported alone or inside another. Labels and weights may have any data
//! type. Float16 predictions are compared in float32.
//!
//! A loss of your own is any function of arrays. [`conform`] and [`Weighting`] make it behave as these do:
//!
//! ```
//! use mxrs_gluon::prelude::*;
//!
//! /// Its minimum is at a quantile of the labels.
//! fn pinball(predictions: &NDArray, labels: &NDArray, quantile: f64) -> Result<NDArray> {
//!     let error = (loss::conform(labels, predictions)? - predictions)?;
//!     let each = (&error * quantile)?.maximum(&(&error * (quantile - 1.0))?)?;
//!     loss::Weighting::new().mean(&each, None)
//! }
//!
//! let cpu = Context::cpu(0);
//! let (predictions, labels) = (NDArray::ones([2, 1], cpu)?, NDArray::from_slice(&[5, -3], [2], cpu)?);
//! assert_eq!(pinball(&predictions, &labels, 0.75)?.to_vec::<f32>()?, [3.0, 1.0]);
//! assert_eq!(loss::L1Loss::new().forward(&predictions, &labels)?.to_vec::<f32>()?, [4.0, 4.0]);
//! # Ok::<(), Error>(())
//! ```

mod binary;
mod classes;
mod ctc;
mod declare;
mod embedding;
mod regression;
mod weighting;

pub use binary::{HingeLoss, LabelFormat, LogisticLoss, SigmoidBinaryCrossEntropyLoss, SquaredHingeLoss};
pub use classes::{KlDivLoss, SoftmaxCrossEntropyLoss};
pub use ctc::{CtcLoss, LabelLayout};
pub use embedding::{CosineEmbeddingLoss, TripletLoss};
pub use regression::{HuberLoss, L1Loss, L2Loss, PoissonNllLoss};
pub use weighting::{Weighting, conform};

/// Keeps a logarithm or a quotient finite.
const TINY: f64 = 1e-12;

pub use crate::rnn::Layout;
