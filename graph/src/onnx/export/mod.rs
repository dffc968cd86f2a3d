//! Export to ONNX.

mod batch;
mod forms;
mod graph;
mod lengths;
mod node;
mod options;
mod steps;
mod translate;
mod value;
mod write;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use mxrs_base::{ensure, some_of};
use mxrs_ops::{Array, Result};
use mxrs_storage::DType;
use translate::{translate, with_weights};

use crate::checkpoint::Checkpoint;
use crate::symbol::Symbol;
pub use options::OnnxOptions;

/// What [`Checkpoint::export_onnx`] wrote.
#[derive(Debug)]
#[non_exhaustive]
pub struct OnnxReport {
    /// The file that holds the weights, if the model does not. The two must stay in one folder.
    pub external_data: Option<PathBuf>,
    /// Why the model takes only the batch size that was given, if it was meant to take any.
    pub fixed_batch_reason: Option<String>,
}

impl Checkpoint {
    /// Writes the model, as it runs in inference, to an ONNX file of opset 21. A failure leaves an older file whole.
    ///
    /// Inputs, weights and outputs keep their names. Loss heads need no labels. If some nodes have no ONNX form, the
    /// error lists them all.
    ///
    /// ```
    /// use mxrs_graph::{Array, Checkpoint, Context, OnnxOptions, Symbol, op};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.onnx");
    /// let symbol = Symbol::apply("fc", op::FullyConnected::new(1).no_bias(true), &[&Symbol::variable("data")])?;
    /// let weight = Array::from_slice(&[2.0f32, 3.0], [1, 2], Context::cpu(0))?;
    /// let checkpoint = Checkpoint::new(symbol, [("fc_weight".into(), weight)]);
    ///
    /// let report = checkpoint.export_onnx(&path, &OnnxOptions::new().input("data", [1, 2]))?;
    /// assert_eq!(report.fixed_batch_reason, None); // it takes any batch size
    /// # Ok::<(), mxrs_graph::Error>(())
    /// ```
    pub fn export_onnx(&self, path: impl AsRef<Path>, options: &OnnxOptions) -> Result<OnnxReport> {
        options.check(&self.symbol)?;
        let symbol = self.symbol.without_labels(|_| true)?;
        let weights = self.weights_of(&symbol, options)?;

        let inputs = options.specs(&symbol, input_dtype(&symbol, options, &weights))?;
        let variables = with_weights(&inputs, &weights);
        let translate = |symbolic: &[_]| translate(&symbol, &inputs, &weights, symbolic);
        let (model, fixed_batch_reason) = match options.symbolic_axes(&inputs) {
            Some(symbolic) => (translate(&symbolic)?, None),
            None => match batch::guess(&symbol, &inputs, &variables).and_then(|batch| translate(batch.as_slice())) {
                Ok(model) => (model, None),
                Err(reason) => (translate(&[])?, Some(reason.to_string())),
            },
        };
        let external_data = write::write(&model, path.as_ref(), options.wants_external_data())?;
        Ok(OnnxReport { external_data, fixed_batch_reason })
    }

    /// The arrays of the variables that are not inputs.
    fn weights_of(&self, symbol: &Symbol, options: &OnnxOptions) -> Result<BTreeMap<String, Array>> {
        let names = symbol.variable_names(|_| true).into_iter().filter(|name| !options.has_input(name));
        let (stored, missing): (Vec<_>, Vec<_>) = names.partition(|name| self.arrays.contains_key(name));
        ensure!(missing.is_empty(), "these are neither in the checkpoint nor among the inputs: {}", some_of(&missing));
        Ok(stored.into_iter().map(|name| (name.clone(), self.arrays[&name].clone())).collect())
    }
}

/// The type of inputs that have none: float32, unless the graph works only with the type of some weights.
fn input_dtype(symbol: &Symbol, options: &OnnxOptions, weights: &BTreeMap<String, Array>) -> DType {
    let stored: HashSet<_> = weights.values().map(Array::dtype).collect();
    let works =
        |dtype| options.specs(symbol, dtype).is_ok_and(|inputs| symbol.infer(with_weights(&inputs, weights)).is_ok());
    let other = [DType::F16, DType::F64]
        .into_iter()
        .find(|dtype| stored.contains(dtype) && !works(DType::F32) && works(*dtype));
    other.unwrap_or(DType::F32)
}
