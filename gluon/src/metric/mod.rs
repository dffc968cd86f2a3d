//! Metrics, with MXNet's formulas and names. As in MXNet, the labels come before the predictions.
//!
//! Each gives the value of all the items together, however they were cut into batches.
//!
//! Labels may have any data type. One that is no class, or a shape that does not fit, is an error and is not counted.
//! An update waits for its arrays. To add a metric of your own, implement [`Metric`]:
//!
//! ```
//! use mxrs_gluon::prelude::*;
//!
//! #[derive(Default)]
//! struct WorstError(f32);
//!
//! impl Metric for WorstError {
//!     fn name(&self) -> &str {
//!         "worst"
//!     }
//!
//!     fn update(&mut self, labels: &NDArray, predictions: &NDArray) -> Result<()> {
//!         self.0 = self.0.max((labels - predictions)?.abs()?.max()?.to_scalar()?);
//!         Ok(())
//!     }
//!
//!     fn get(&self) -> f64 {
//!         self.0.into()
//!     }
//!
//!     fn reset(&mut self) {
//!         self.0 = 0.0;
//!     }
//! }
//!
//! let cpu = Context::cpu(0);
//! let mut metrics = metric::Composite::new().add(metric::Mae::new()).add(WorstError::default());
//! metrics.update(&NDArray::from_slice(&[1.0f32, 3.0], [2], cpu)?, &NDArray::zeros([2], cpu)?)?;
//! assert_eq!(metrics.get(), [("mae", 2.0), ("worst", 3.0)]);
//! # Ok::<(), Error>(())
//! ```

mod batch;
mod binary;
mod classes;
mod regression;
mod running;

pub use binary::{F1, Mcc};
pub use classes::{Accuracy, CrossEntropy, NegativeLogLikelihood, Perplexity, TopKAccuracy};
use mxrs_autograd::{NDArray, Result};
pub use regression::{Loss, Mae, Mse, PearsonCorrelation, Rmse};
pub use running::Average;

/// A number that sums up how good the predictions of many batches were.
pub trait Metric: Send + 'static {
    /// What to print it as.
    fn name(&self) -> &str;
    /// Counts one more batch.
    fn update(&mut self, labels: &NDArray, predictions: &NDArray) -> Result<()>;
    /// The value for the batches since the last reset. The built-in metrics give NaN for none.
    fn get(&self) -> f64;
    /// Forgets all batches.
    fn reset(&mut self);
}

/// Several metrics of the same batches.
#[derive(Default)]
#[must_use]
pub struct Composite(Vec<Box<dyn Metric>>);

impl Composite {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one.
    #[allow(clippy::should_implement_trait, reason = "MXNet's name")]
    pub fn add(mut self, metric: impl Metric) -> Self {
        self.0.push(Box::new(metric));
        self
    }

    /// Updates each in turn, up to the first that fails.
    pub fn update(&mut self, labels: &NDArray, predictions: &NDArray) -> Result<()> {
        self.0.iter_mut().try_for_each(|metric| metric.update(labels, predictions))
    }

    /// The name and the value of each.
    pub fn get(&self) -> Vec<(&str, f64)> {
        self.0.iter().map(|metric| (metric.name(), metric.get())).collect()
    }

    /// Resets each.
    pub fn reset(&mut self) {
        self.0.iter_mut().for_each(|metric| metric.reset());
    }
}
