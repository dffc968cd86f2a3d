//! Chooses initializers by the parameters' names.

use std::sync::Arc;

use super::Initializer;

/// Initializers for the parameters whose names match patterns, and one for the rest.
///
/// ```
/// use mxrs_gluon::prelude::*;
///
/// let net = nn::Sequential::new().add(nn::Dense::new(8)).add(nn::Dense::new(2));
/// let mixed = init::Mixed::new(init::Xavier::default()).with("1.weight", init::Zero).with(".*bias", init::One);
/// net.parameters().initialize_mixed(&mixed, Context::cpu(0))?;
/// assert_eq!(net.forward(&NDArray::ones([1, 3], Context::cpu(0))?)?.to_vec::<f32>()?, [1.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Mixed {
    pub(crate) choices: Vec<(String, Arc<dyn Initializer>)>,
    pub(crate) otherwise: Arc<dyn Initializer>,
}

impl Mixed {
    /// `otherwise` serves the parameters that match no pattern and have no initializer of their own.
    pub fn new(otherwise: impl Initializer) -> Self {
        Self { choices: Vec::new(), otherwise: Arc::new(otherwise) }
    }

    /// Adds a pattern as [`Parameters::matching`](crate::Parameters::matching) takes it. The first that matches a name counts.
    pub fn with(mut self, pattern: impl Into<String>, initializer: impl Initializer) -> Self {
        self.choices.push((pattern.into(), Arc::new(initializer)));
        self
    }
}
