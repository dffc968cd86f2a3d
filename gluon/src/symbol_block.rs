use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use mxrs_autograd::internal::{Call, is_tracing};
use mxrs_autograd::{Context, DType, Error, NDArray, Result, Symbol, evaluate};
use mxrs_base::{ensure, some_of};
use mxrs_graph::Checkpoint;
use mxrs_graph::analysis::Roles;

use crate::block::Block;
use crate::children::{Children, Visitor};
use crate::devices::{Contexts, take_over};
use crate::hybrid::Hybrid;
use crate::notes::parameter_for;
use crate::parameter::Parameter;
use crate::parameters::about;
use crate::reimports::Reimports;

/// A symbol as a block. Its variables are its inputs and its parameters.
#[derive(Clone)]
pub struct SymbolBlock {
    symbol: Symbol,
    inputs: Vec<String>,
    parameters: Vec<(String, Parameter)>,
    positions: HashMap<String, usize>,
    /// The ONNX model that it came from, and the graphs that it has given for other shapes.
    other_shapes: Option<Arc<Reimports>>,
}

impl SymbolBlock {
    /// Opens an exported model or any other checkpoint, hybridized. The two files may be given in either order.
    pub fn imports(
        symbol: impl AsRef<Path>,
        inputs: &[&str],
        params: impl AsRef<Path>,
        contexts: impl Into<Contexts>,
    ) -> Result<Hybrid<Self>> {
        let contexts = Contexts::checked(contexts)?;
        Ok(Self::from_checkpoint(Checkpoint::load_unchecked(symbol, params)?, inputs, contexts)?.hybridize())
    }

    /// Opens an ONNX model, hybridized. It takes the model's inputs in their order, in any shapes that the model does.
    pub fn imports_onnx(path: impl AsRef<Path>, contexts: impl Into<Contexts>) -> Result<Hybrid<Self>> {
        let (contexts, checkpoint) = (Contexts::checked(contexts)?, Checkpoint::load_onnx(path)?);
        let inputs = Roles::of(&checkpoint).inputs;
        Ok(Self::from_checkpoint(checkpoint, &Vec::from_iter(inputs.iter().map(String::as_str)), contexts)?.hybridize())
    }

    /// Takes over a checkpoint's arrays, which must cover every parameter. Arrays that the symbol does not use are
    /// dropped, and those that something else still shares are copied.
    pub fn from_checkpoint(mut checkpoint: Checkpoint, inputs: &[&str], contexts: impl Into<Contexts>) -> Result<Self> {
        let (contexts, mut block) = (Contexts::checked(contexts)?, Self::new(&checkpoint.symbol, inputs)?);
        block.other_shapes = checkpoint.origin().cloned().map(|origin| Reimports::new(origin).into());
        let missing: Vec<_> = block
            .parameters
            .iter()
            .map(|(name, _)| name)
            .filter(|name| !checkpoint.arrays.contains_key(*name))
            .collect();
        ensure!(
            missing.is_empty(),
            "the checkpoint has no array for {}; if it is an input, name it as one",
            some_of(missing)
        );
        for (name, parameter) in &block.parameters {
            parameter.check_shape(checkpoint.arrays[name].shape()).map_err(|error| about(name, error))?;
        }
        checkpoint.check_shapes()?;
        for (name, parameter) in &block.parameters {
            if let Some(array) = checkpoint.arrays.remove(name) {
                let dtype = array.dtype();
                parameter.replace(take_over(array, dtype, &contexts)?)?;
            }
        }
        Ok(block)
    }

    /// A block whose parameters are still to be initialised or loaded. Labels that are not among `inputs` are left out.
    pub fn new(symbol: &Symbol, inputs: &[&str]) -> Result<Self> {
        let inputs: Vec<_> = inputs.iter().map(|&name| name.to_owned()).collect();
        let labels = symbol.list_labels();
        let symbol = symbol.without_labels(|name| {
            labels.iter().any(|label| label == name) && !inputs.iter().any(|input| input == name)
        })?;
        let arguments = symbol.list_arguments();
        for (index, name) in inputs.iter().enumerate() {
            ensure!(
                arguments.contains(name),
                "the symbol has no input {name:?}; its arguments are {}",
                some_of(&arguments)
            );
            ensure!(!inputs[..index].contains(name), "input {name:?} is named twice");
        }
        let states: HashSet<_> = symbol.list_auxiliary_states().into_iter().collect();
        let (mut parameters, precise) = (Vec::new(), kept_in_full_precision(&symbol)?);
        for variable in symbol.variables() {
            let name = variable.list_outputs().concat();
            if !inputs.contains(&name) {
                let parameter = parameter_for(&variable, &name, states.contains(&name), precise.contains(&name))?;
                parameters.push((name, parameter));
            }
        }
        let positions = parameters.iter().enumerate().map(|(at, (name, _))| (name.clone(), at)).collect();
        Ok(Self { symbol, inputs, parameters, positions, other_shapes: None })
    }

    /// The graph.
    pub fn symbol(&self) -> &Symbol {
        &self.symbol
    }

    /// Checks the weights against the inputs, so that an error names them, and settles the shapes that are open.
    fn settle_shapes(&self, inputs: &[NDArray], context: Context) -> Result<()> {
        let stored =
            self.parameters.iter().filter_map(|(name, parameter)| Some((name, parameter.stored()?.spec().clone())));
        let inferred = self
            .symbol
            .infer(self.inputs.iter().zip(inputs.iter().map(|input| input.spec_for_checks().clone())).chain(stored))?;
        for (name, spec) in inferred.arguments.iter().chain(&inferred.auxiliary_states) {
            if let Some(&at) = self.positions.get(name) {
                self.parameters[at].1.data_for(spec.shape(), context).map_err(|error| about(name, error))?;
            }
        }
        Ok(())
    }
}

/// The variables that stay float32 in a float16 network, because an operator such as BatchNorm wants them so.
fn kept_in_full_precision(symbol: &Symbol) -> Result<HashSet<String>> {
    let mut kept = HashSet::new();
    symbol.evaluate(
        |name| Ok(Some(name.to_owned())),
        |_, op, inputs| {
            let are_wider = op.properties().weight_type.given(DType::F16) == DType::F32;
            kept.extend(inputs.iter().skip(1).flatten().filter(|_| are_wider).cloned());
            Ok(vec![None; op.ports().output_count])
        },
    )?;
    Ok(kept)
}

impl Children for SymbolBlock {
    fn visit(&self, visitor: &mut Visitor) {
        self.parameters.iter().for_each(|(name, parameter)| visitor.child(name, parameter));
    }
}

impl Block for SymbolBlock {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        ensure!(
            inputs.len() == self.inputs.len(),
            "the block takes the inputs {:?}, but got {}",
            self.inputs,
            inputs.len()
        );
        let _call = Call::begin();
        let own = || self.parameters.iter().find_map(|(_, parameter)| parameter.context());
        let context = inputs.first().map(NDArray::context).or_else(own).unwrap_or_default();
        let other = self.other_shapes.as_ref().map(|all| all.for_inputs(&self.inputs, inputs, context));
        let other = other.transpose()?.flatten();
        let is_unsettled = is_tracing() || self.parameters.iter().any(|(_, parameter)| parameter.stored().is_none());
        if is_unsettled && other.is_none() {
            self.settle_shapes(inputs, context)?;
        }
        evaluate(other.as_ref().map_or(&self.symbol, |other| &other.symbol), context, |name| {
            if let Some(constant) = other.as_ref().and_then(|other| other.constants.get(name)) {
                return Ok(constant.clone());
            }
            match (self.positions.get(name), self.inputs.iter().position(|input| input == name)) {
                (Some(&at), _) => self.parameters[at].1.data_on(context).map_err(|error| about(name, error)),
                (_, Some(at)) => Ok(inputs[at].clone()),
                _ => Err(Error::Invalid(format!("the symbol's variable {name:?} is neither an input nor a parameter"))),
            }
        })
    }

    fn input_names(&self) -> Option<&[String]> {
        Some(&self.inputs)
    }
}
