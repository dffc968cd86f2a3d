//! What an export needs to know about a model's inputs.

use std::collections::BTreeMap;

use mxrs_base::{bail, ensure};
use mxrs_ops::Result;
use mxrs_storage::{DType, Shape, Spec};

use super::lengths::Symbolic;
use crate::symbol::Symbol;

/// The inputs and settings of [`Checkpoint::export_onnx`](crate::Checkpoint::export_onnx).
///
/// By default the model takes any batch size. The batch is axis 0 of the first input, or the `N` of the layout that it
/// declares, or axis 1 if recurrent layers take that as their batch. The other inputs' batch axes follow from it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OnnxOptions {
    inputs: Vec<(String, Shape)>,
    dtypes: BTreeMap<String, DType>,
    /// `None` guesses the batch axis.
    symbolic: Option<Vec<Symbolic>>,
    external_data: bool,
}

impl OnnxOptions {
    /// No inputs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an input, with a shape at which the graph works. The model takes its inputs in this order.
    pub fn input(mut self, name: impl Into<String>, shape: impl Into<Shape>) -> Self {
        self.inputs.push((name.into(), shape.into()));
        self
    }

    /// Sets an input's data type. The default is the one that the graph declares, or else float32, or the weights'
    /// type if the graph works only with that.
    pub fn dtype(mut self, input: impl Into<String>, dtype: DType) -> Self {
        self.dtypes.insert(input.into(), dtype);
        self
    }

    /// Lets an axis of an input have any length, under a name such as `batch`, `time` or `height`. Axes of one name
    /// have one length.
    ///
    /// Only the axes that are named in this way are then symbolic, and it is an error if one of them cannot be.
    pub fn symbolic_axis(mut self, input: impl Into<String>, axis: usize, name: impl Into<String>) -> Self {
        let (all, name, place) = (self.symbolic.get_or_insert_default(), name.into(), (input.into(), axis));
        match all.iter_mut().find(|symbolic| symbolic.name == name) {
            Some(symbolic) => symbolic.axes.push(place),
            None => all.push(Symbolic { name, axes: vec![place] }),
        }
        self
    }

    /// Makes no axis symbolic, so that the model takes exactly the shapes that were given.
    pub fn fixed_shapes(self) -> Self {
        Self { symbolic: Some(Vec::new()), ..self }
    }

    /// Writes the weights to `PATH.data`. Past 2 GiB, which is the most that an ONNX file holds, they go there anyway.
    pub fn external_data(self, external_data: bool) -> Self {
        Self { external_data, ..self }
    }

    pub(super) fn wants_external_data(&self) -> bool {
        self.external_data
    }

    pub(super) fn has_input(&self, name: &str) -> bool {
        self.shape_of(name).is_some()
    }

    fn shape_of(&self, name: &str) -> Option<&Shape> {
        self.inputs.iter().find(|(input, _)| input == name).map(|(_, shape)| shape)
    }

    pub(super) fn check(&self, symbol: &Symbol) -> Result<()> {
        let variables = symbol.variable_names(|_| true);
        for (at, (name, _)) in self.inputs.iter().enumerate() {
            let first = &variables[..variables.len().min(5)];
            ensure!(variables.contains(name), "the graph has no variable named {name:?}; its first are {first:?}");
            ensure!(self.inputs[..at].iter().all(|(earlier, _)| earlier != name), "input {name:?} is named twice");
        }
        if let Some(name) = self.dtypes.keys().find(|name| !self.has_input(name)) {
            bail!("{name:?} has a data type, but is not among the inputs");
        }
        let mut named = Vec::new();
        for Symbolic { name, axes } in self.symbolic.iter().flatten() {
            ensure!(!name.is_empty(), "a symbolic axis needs a name");
            let mut first = None;
            for place @ (input, axis) in axes {
                let Some(shape) = self.shape_of(input) else {
                    bail!("{input:?} has a symbolic axis, but is not among the inputs")
                };
                let Some(len) = shape.get(*axis) else { bail!("input {input:?} of shape {shape} has no axis {axis}") };
                let first = *first.get_or_insert(len);
                ensure!(len == first, "the axes named {name:?} have different lengths: {first} and {len}");
                ensure!(!named.contains(&place), "axis {axis} of input {input:?} is named twice");
                named.push(place);
            }
        }
        Ok(())
    }

    /// The inputs that `symbol` reads, which leaves out labels.
    pub(super) fn specs(&self, symbol: &Symbol, default: DType) -> Result<Vec<(String, Spec)>> {
        let spec = |(name, shape): &(String, Shape)| {
            let variable = variable(symbol, name)?;
            let dtype = self.dtypes.get(name).copied().or(variable.declared_dtype()).unwrap_or(default);
            Some(Spec::new(shape, dtype).map(|spec| (name.clone(), spec)))
        };
        Ok(self.inputs.iter().filter_map(spec).collect::<Result<_, _>>()?)
    }

    /// Those that were chosen among these inputs, unless the batch is to be guessed.
    pub(super) fn symbolic_axes(&self, inputs: &[(String, Spec)]) -> Option<Vec<Symbolic>> {
        let mut all = self.symbolic.clone()?;
        for symbolic in &mut all {
            symbolic.axes.retain(|(name, _)| inputs.iter().any(|(input, _)| input == name));
        }
        all.retain(|symbolic| !symbolic.axes.is_empty());
        Some(all)
    }
}

pub(super) fn variable(symbol: &Symbol, name: &str) -> Option<Symbol> {
    symbol.variables().into_iter().find(|variable| variable.list_outputs() == [name])
}
