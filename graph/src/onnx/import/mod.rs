//! Import from ONNX.
//!
//! A model is [read](read) once. For inputs of certain shapes, a [walk](walk) over its nodes then builds a
//! [draft](draft) from mxrs's own operators, with all arithmetic on shapes worked out. Drafts for several
//! [sizes](sizes) show which lengths can stay open, and the result is [assembled](assemble) into a checkpoint.

mod assemble;
mod draft;
mod general;
mod graph;
mod model;
mod names;
mod node;
mod operators;
mod read;
mod refusals;
mod sizes;
mod support;
mod tensor;
mod value;
mod walk;
mod wire;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mxrs_base::{bail, ensure};
use mxrs_ops::{Array, Error, Result};
use mxrs_storage::{Context, Error as FileError, Shape};

use self::model::Model;
pub use self::model::OnnxInput;
use self::sizes::Importer;
use crate::checkpoint::{Checkpoint, Origin};

/// A checkpoint remembers its model's vectors and the tensors up to this size, for an import at other shapes.
const LARGEST_REMEMBERED: usize = 4096;

/// An ONNX file that has been read, and that becomes a [`Checkpoint`] once its inputs' shapes are settled.
///
/// [`Checkpoint::load_onnx`] does both in one call.
pub struct OnnxModel {
    path: PathBuf,
    model: Arc<Model>,
    arrays: Vec<Option<Array>>,
    data_files: Vec<PathBuf>,
}

fn about(path: &Path) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Storage(FileError::File { .. }) => error,
        error => FileError::file(path, error).into(),
    }
}

impl OnnxModel {
    /// Reads a model of opset 7 to 29, and its external data. One error lists all the operators that mxrs lacks.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (model, arrays, data_files) = read::read(path).map_err(about(path))?;
        support::check(&model).map_err(about(path))?;
        Ok(Self { path: path.into(), model: model.into(), arrays: arrays.into_iter().map(Some).collect(), data_files })
    }

    /// What it takes, in order.
    pub fn inputs(&self) -> &[OnnxInput] {
        &self.model.inputs
    }

    /// The names of what it gives, in order.
    pub fn output_names(&self) -> &[String] {
        &self.model.body.outputs
    }

    /// The version of the standard's operators that it uses.
    pub fn opset(&self) -> i64 {
        self.model.opset
    }

    /// The files beside the model that its weights came from.
    pub fn data_files(&self) -> &[PathBuf] {
        &self.data_files
    }

    /// The model as a graph that takes these shapes. Lengths that are open and not given are guessed.
    ///
    /// The graph also takes other lengths where it is the same for those, and refuses the rest. A
    /// [`Predictor`](crate::Predictor) and a `SymbolBlock` then import it again, so they take all that the model does.
    pub fn import<S: Into<Shape>>(
        &self,
        shapes: impl IntoIterator<Item = (impl Into<String>, S)>,
    ) -> Result<Checkpoint> {
        let shapes = shapes.into_iter().map(|(name, shape)| (name.into(), shape.into()));
        let imported = self.importer().in_order(shapes).and_then(|shapes| self.importer().openly(&shapes));
        let mut checkpoint = imported.map_err(about(&self.path))?;
        checkpoint.origin = Some(self.origin_of(&checkpoint));
        Ok(checkpoint)
    }

    /// The model as a graph that is right for these arrays, and need be for no others.
    ///
    /// This also takes a model in which an input's values decide a shape, or how often a loop runs.
    pub fn import_for_arrays(
        &self,
        inputs: impl IntoIterator<Item = (impl Into<String>, Array)>,
    ) -> Result<Checkpoint> {
        let import = || {
            let mut arrays = self.importer().in_order(inputs.into_iter().map(|(name, array)| (name.into(), array)))?;
            for (input, array) in self.inputs().iter().zip(&mut arrays) {
                let Some(array) = array else { bail!("no array is given for the input {:?}", input.name) };
                ensure!(array.dtype() == input.dtype, "the input {:?} takes {input}, not {}", input.name, array.spec());
                if array.context() != Context::default() {
                    *array = array.copy_to(Context::default())?;
                }
            }
            let shapes: Vec<_> = arrays.iter().map(|array| Some(array.as_ref()?.shape().clone())).collect();
            self.importer().exactly(&shapes, &arrays)
        };
        import().map_err(about(&self.path))
    }

    fn importer(&self) -> Importer<'_> {
        Importer { model: &self.model, arrays: &self.arrays }
    }

    fn origin_of(&self, checkpoint: &Checkpoint) -> Origin {
        // Those that the checkpoint does not have may be needed at another size.
        let remembered = |(tensor, array): (&model::Tensor, &Option<Array>)| {
            let is_small = tensor.spec.shape().len() < 2 || tensor.spec.size() <= LARGEST_REMEMBERED;
            array.clone().filter(|_| is_small || !checkpoint.arrays.contains_key(&tensor.name))
        };
        let arrays: Vec<_> = self.model.tensors.iter().zip(&self.arrays).map(remembered).collect();
        let (model, path) = (self.model.clone(), self.path.clone());
        let weights = model.tensors.iter().map(|tensor| &tensor.name);
        let weights: Vec<_> = weights.filter(|name| checkpoint.arrays.contains_key(*name)).cloned().collect();
        Origin::new(checkpoint.symbol.clone(), move |shapes| {
            let importer = Importer { model: &model, arrays: &arrays };
            let imported = importer.in_order(shapes.iter().cloned()).and_then(|shapes| importer.exactly(&shapes, &[]));
            let mut checkpoint = imported.map_err(about(&path))?;
            weights.iter().for_each(|name| drop(checkpoint.arrays.remove(name)));
            Ok((checkpoint.symbol, checkpoint.arrays))
        })
    }
}

impl fmt::Debug for OnnxModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OnnxModel").field(&self.path).finish()
    }
}

impl Checkpoint {
    /// Reads an ONNX model onto `cpu(0)`. [`OnnxModel`] has more choices.
    ///
    /// ```
    /// use mxrs_graph::{Array, Checkpoint, Context, OnnxOptions, Predictor, Symbol, op};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.onnx");
    /// # let twice = op::Scalar::new(op::ScalarKind::Mul, 2.0);
    /// # let doubled = Symbol::apply("twice", twice, &[&Symbol::variable("data")])?;
    /// # Checkpoint::new(doubled, []).export_onnx(&path, &OnnxOptions::new().input("data", [1, 2]))?;
    /// let cpu = Context::cpu(0);
    /// let predictor = Predictor::new(Checkpoint::load_onnx(&path)?, [("data", [3, 2])], cpu)?;
    /// let outputs = predictor.forward(&[&Array::from_slice(&[1.0f32; 6], [3, 2], cpu)?])?;
    /// assert_eq!(outputs[0].to_vec::<f32>()?, [2.0; 6]);
    /// # Ok::<(), mxrs_graph::Error>(())
    /// ```
    pub fn load_onnx(path: impl AsRef<Path>) -> Result<Self> {
        OnnxModel::load(path)?.import::<Shape>(std::iter::empty::<(String, _)>())
    }
}
