//! The graphs of an ONNX model for the shapes that its first one does not take.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use mxrs_autograd::{Context, NDArray, Result, Shape, Symbol};
use mxrs_engine::fork::lock;
use mxrs_graph::Origin;

/// A hybridized block keeps its plans itself, so only calls without a plan come back for a graph.
const KEPT: usize = 4;

pub(crate) struct Reimport {
    shapes: Vec<(String, Shape)>,
    context: Context,
    pub(crate) symbol: Symbol,
    /// What it reads besides the block's parameters.
    pub(crate) constants: HashMap<String, NDArray>,
}

pub(crate) struct Reimports {
    origin: Origin,
    latest: Mutex<VecDeque<Arc<Reimport>>>,
}

impl Reimports {
    pub(crate) fn new(origin: Origin) -> Self {
        Self { origin, latest: Mutex::default() }
    }

    /// `None` if the first graph takes these inputs.
    pub(crate) fn for_inputs(
        &self,
        names: &[String],
        inputs: &[NDArray],
        context: Context,
    ) -> Result<Option<Arc<Reimport>>> {
        let shapes: Vec<_> =
            names.iter().cloned().zip(inputs.iter().map(|it| it.spec_for_checks().shape().clone())).collect();
        let known = lock(&self.latest).iter().find(|it| it.shapes == shapes && it.context == context).cloned();
        let found = match known {
            Some(known) => known,
            None => {
                let Some((symbol, arrays)) = self.origin.import(&shapes)? else { return Ok(None) };
                let constant =
                    |(name, array): (String, mxrs_autograd::Array)| Ok((name, array.copy_to(context)?.into()));
                let constants = arrays.into_iter().map(constant).collect::<Result<_>>()?;
                let new = Arc::new(Reimport { shapes, context, symbol, constants });
                let mut latest = lock(&self.latest);
                latest.truncate(KEPT - 1);
                latest.push_front(new.clone());
                new
            }
        };
        Ok(Some(found))
    }
}
