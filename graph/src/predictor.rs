//! A model that is made ready for inference at one input size.

use std::collections::HashMap;
use std::fmt;

use mxrs_base::{bail, ensure};
use mxrs_ops::{Array, Precision, Result};
use mxrs_plan::{Plan, PlanInput, PlanOptions};
use mxrs_storage::{Context, Shape, Spec};

use crate::checkpoint::Checkpoint;

/// Runs a checkpoint on inputs of fixed shapes, from any number of threads.
///
/// It keeps the weights only in their packed form, so it takes half the memory of a block or an executor, which keep
/// both. In return its weights cannot be read, changed or saved.
///
/// ```
/// use mxrs_graph::{Array, Checkpoint, Context, Predictor, Symbol, op};
///
/// let (cpu, layer) = (Context::cpu(0), op::FullyConnected::new(1).no_bias(true));
/// let symbol = Symbol::apply("fc", layer, &[&Symbol::variable("data")])?;
/// let weight = Array::from_slice(&[2.0f32, 3.0], [1, 2], cpu)?;
/// let checkpoint = Checkpoint::new(symbol, [("fc_weight".into(), weight)]);
///
/// let predictor = Predictor::new(checkpoint, [("data", [1, 2])], cpu)?;
/// let outputs = predictor.forward(&[&Array::from_slice(&[1.0f32, 10.0], [1, 2], cpu)?])?;
/// assert_eq!(outputs[0].to_vec::<f32>()?, [32.0]);
/// # Ok::<(), mxrs_graph::Error>(())
/// ```
pub struct Predictor {
    plan: Plan,
    context: Context,
    /// Each with its position among the variables.
    inputs: Vec<(String, Spec, usize)>,
    /// The variables that are read as they are.
    unpacked: Vec<Option<Array>>,
    packed: Vec<Array>,
}

impl Predictor {
    /// Compiles the checkpoint for `inputs`, which are names with shapes. Labels may be left out.
    ///
    /// It takes the arrays over, and copies those that something else still shares.
    pub fn new<S: Into<Shape>>(
        checkpoint: Checkpoint,
        inputs: impl IntoIterator<Item = (impl Into<String>, S)>,
        context: Context,
    ) -> Result<Self> {
        Self::with_precision(checkpoint, inputs, context, Precision::F32)
    }

    /// The same with a choice of what convolutions and dense layers multiply. In bfloat16 their weights take half the
    /// memory.
    pub fn with_precision<S: Into<Shape>>(
        checkpoint: Checkpoint,
        inputs: impl IntoIterator<Item = (impl Into<String>, S)>,
        context: Context,
        precision: Precision,
    ) -> Result<Self> {
        let shapes = inputs.into_iter().map(|(name, shape)| (name.into(), shape.into())).collect();
        Self::compile(checkpoint, shapes, PlanOptions { context, precision, static_alloc: true, ..Default::default() })
    }

    fn compile(checkpoint: Checkpoint, shapes: Vec<(String, Shape)>, options: PlanOptions) -> Result<Self> {
        let context = options.context;
        context.check()?;
        let again = checkpoint.origin().map(|origin| origin.import(&shapes)).transpose()?.flatten();
        let Checkpoint { mut symbol, mut arrays, origin } = checkpoint;
        // It shares some of the arrays, which would have to be copied.
        drop(origin);
        if let Some((other, constants)) = again {
            symbol = other;
            arrays.extend(constants);
        }
        let is_input = |name: &str| shapes.iter().any(|(input, _)| input == name);
        arrays.retain(|name, _| !is_input(name));
        let symbol = symbol.without_labels(|label| !arrays.contains_key(label) && !is_input(label))?;
        let names: Vec<_> = symbol.variables().iter().flat_map(|variable| variable.list_outputs()).collect();
        if let Some(name) = names.iter().find(|name| !arrays.contains_key(*name) && !is_input(name)) {
            bail!("{name:?} is neither in the checkpoint nor among the inputs");
        }

        let stored = names.iter().filter_map(|name| Some((name, arrays.get(name)?.spec())));
        let stored = stored.map(|(name, spec)| (name, (spec.shape().clone(), Some(spec.dtype()))));
        let inferred =
            symbol.infer_from(stored.chain(shapes.iter().map(|(name, shape)| (name, (shape.clone(), None)))))?;
        let specs: HashMap<_, _> = inferred.arguments.into_iter().chain(inferred.auxiliary_states).collect();
        let mut inputs: Vec<(String, Spec, usize)> = Vec::new();
        for (name, _) in shapes {
            ensure!(inputs.iter().all(|input| input.0 != name), "input {name:?} is named twice");
            inputs.extend(
                names.iter().position(|known| *known == name).map(|at| (name.clone(), specs[&name].clone(), at)),
            );
        }

        let described = names.iter().map(|name| PlanInput { spec: specs[name].clone(), wants_gradient: false });
        let described: Vec<_> = described.collect();
        let mut plan = symbol.compile(0, &described, options)?;
        // An input that serves as a weight is new in every call.
        if inputs.iter().any(|input| plan.packs(input.2)) {
            plan = symbol.compile(0, &described, PlanOptions { packs_in_passing: true, ..options })?;
        }
        let here =
            |array: Array| if array.context() == context { array.into_unshared() } else { array.copy_to(context) };
        let mut unpacked: Vec<_> =
            names.iter().map(|name| arrays.remove(name).map(here).transpose()).collect::<Result<_>>()?;
        let packed = plan.pack_and_drop(&mut unpacked)?;
        Ok(Self { plan, context, inputs, unpacked, packed })
    }

    /// Each input's name, shape and data type.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, &Spec)> {
        self.inputs.iter().map(|(name, spec, _)| (name.as_str(), spec))
    }

    /// Pushes a forward pass on the inputs, in the order in which they were named, and returns its outputs.
    pub fn forward(&self, inputs: &[&Array]) -> Result<Vec<Array>> {
        ensure!(
            inputs.len() == self.inputs.len(),
            "the model takes {} inputs, not {}",
            self.inputs.len(),
            inputs.len()
        );
        for (array, (name, spec, _)) in inputs.iter().zip(&self.inputs) {
            let fits = array.spec() == spec && array.context() == self.context;
            ensure!(fits, "input {name:?} must be {spec} on {}, but is {array:?}", self.context);
        }
        let given = |variable: usize| self.inputs.iter().position(|input| input.2 == variable).map(|at| inputs[at]);
        let array = |variable: usize| self.unpacked[variable].as_ref().or_else(|| given(variable));
        self.plan.forward_packed(&array, &self.packed)
    }
}

impl fmt::Debug for Predictor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.inputs.iter().map(|(name, spec, _)| (name, spec))).finish()
    }
}
