//! What a checkpoint remembers of the ONNX model that it came from.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use mxrs_ops::{Array, Result};
use mxrs_storage::Shape;

use crate::limits::Limits;
use crate::symbol::Symbol;

/// A graph, and the arrays that it needs besides the weights of the first import.
pub type Reimported = (Symbol, BTreeMap<String, Array>);
type Import = dyn Fn(&[(String, Shape)]) -> Result<Reimported> + Send + Sync;

/// Imports the model again, for shapes that its first graph does not take.
#[derive(Clone)]
pub struct Origin {
    first: Symbol,
    limits: Arc<Limits>,
    import: Arc<Import>,
}

impl Origin {
    pub(crate) fn new(
        first: Symbol,
        import: impl Fn(&[(String, Shape)]) -> Result<Reimported> + Send + Sync + 'static,
    ) -> Self {
        Self { limits: first.limits().into(), first, import: Arc::new(import) }
    }

    /// Whether the graph is still the one that was imported.
    pub(super) fn gave(&self, symbol: &Symbol) -> bool {
        let mut pairs = self.first.entries.iter().zip(&symbol.entries);
        self.first.entries.len() == symbol.entries.len() && pairs.all(|(a, b)| Arc::ptr_eq(&a.node, &b.node))
    }

    /// `None` if the first graph takes these shapes.
    pub fn import(&self, shapes: &[(String, Shape)]) -> Result<Option<Reimported>> {
        let fits = shapes.iter().all(|(name, shape)| self.limits.check_shape(name, shape).is_ok());
        (!fits).then(|| (self.import)(shapes)).transpose()
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ONNX")
    }
}
