//! Makes a checkpoint of a draft, with its constants worked out.

use std::collections::{BTreeMap, HashSet};

use mxrs_ops::operator::Attribute;
use mxrs_ops::{Array, Op, Result, op};
use mxrs_storage::{Context, DType, Spec};

use super::draft::Draft;
use super::general::General;
use super::graph::{Id, Made, Reads};
use super::model::Model;
use super::names::Names;
use crate::checkpoint::Checkpoint;
use crate::limits::POSITION_NOTE;
use crate::symbol::Symbol;

/// A larger constant is computed in each call, and so takes no room in files.
const LARGEST_FOLDED: usize = 1 << 22;
/// For all of them together.
const MOST_FOLDED: usize = 1 << 28;

/// For each of the model's inputs, the lengths that it must have.
pub(super) type Fixed = Vec<Vec<Option<usize>>>;

struct Assembly<'a> {
    model: &'a Model,
    draft: &'a Draft,
    /// Each constant's values.
    folded: Vec<Option<Array>>,
    symbols: Vec<Option<Symbol>>,
    arrays: BTreeMap<String, Array>,
    names: Names,
    used_inputs: HashSet<Id>,
}

/// The checkpoint lacks the arrays of those tensors that the draft lacks.
pub(super) fn assemble(model: &Model, draft: &Draft, general: &[General], fixed: &Fixed) -> Result<Checkpoint> {
    let (folded, symbols) = (fold(draft, general)?, vec![None; draft.slots.len()]);
    let (arrays, mut names, used_inputs): (_, Names, _) = Default::default();
    let variables = model.inputs.iter().map(|input| &input.name).chain(model.tensors.iter().map(|it| &it.name));
    variables.for_each(|name| drop(names.unique(name)));
    let mut assembly = Assembly { model, draft, folded, symbols, arrays, names, used_inputs };
    for (at, (input, lengths)) in model.inputs.iter().zip(fixed).enumerate() {
        let variable = typed(&input.name, input.dtype)?.with_attr(POSITION_NOTE, at.to_string())?;
        assembly.symbols[at] = Some(variable.with_fixed_shape(lengths)?);
    }
    // The outputs' names come before those of other nodes.
    let output_names: Vec<_> = draft.outputs.iter().map(|&id| assembly.name_of(id)).collect();
    for (id, general) in general.iter().enumerate().filter(|(id, _)| !draft.outputs.contains(id)) {
        assembly.add(id, general)?;
    }
    let mut outputs = Vec::new();
    for &id in &draft.outputs {
        if let Made::Applied(_, inputs) = &draft.slots[id].made {
            outputs.push(assembly.symbol(inputs[0])?);
        }
    }
    // Callers give every input, so one that only the import has read must still be a variable.
    for unused in (0..model.inputs.len()).filter(|input| !assembly.used_inputs.contains(input)).collect::<Vec<_>>() {
        let nothing = op::ReshapeLike::new().lhs_end(0).rhs_end(0);
        let (name, input) = (assembly.names.unique("unused"), assembly.symbol(unused)?);
        outputs[0] = Symbol::apply(&name, nothing, &[&outputs[0], &input])?;
    }
    let named = |(output, name): (&Symbol, &String)| Symbol::apply(name, op::Identity::new(), &[output]);
    let outputs: Vec<_> = outputs.iter().zip(&output_names).map(named).collect::<Result<_>>()?;
    Ok(Checkpoint::new(Symbol::group(&outputs), assembly.arrays))
}

/// The values of the steps that are the same at every size and in every call.
fn fold(draft: &Draft, general: &[General]) -> Result<Vec<Option<Array>>> {
    let (mut folded, mut total) = (vec![None::<Array>; draft.slots.len()], 0);
    for (id, (slot, general)) in draft.slots.iter().zip(general).enumerate() {
        let is_small = slot.spec.bytes() <= LARGEST_FOLDED && total <= MOST_FOLDED;
        match (&slot.made, general) {
            (Made::Literal, _) => folded[id].clone_from(&slot.array),
            (Made::Stored(_), _) if slot.reads == Reads::Constants => folded[id].clone_from(&slot.array),
            (Made::Applied(op, inputs), General::Same) if slot.reads == Reads::Constants && is_small => {
                let inputs: Option<Vec<_>> = inputs.iter().map(|&input| folded[input].as_ref()).collect();
                let Some(inputs) = inputs else { continue };
                for (at, output) in op.in_mode(false).invoke_on(Context::default(), &inputs)?.into_iter().enumerate() {
                    output.wait().map_err(|error| error.in_node(&slot.name))?;
                    total += output.spec().bytes();
                    folded[id + at] = Some(output);
                }
            }
            _ => {}
        }
    }
    Ok(folded)
}

fn typed(name: &str, dtype: DType) -> Result<Symbol> {
    Symbol::variable(name).with_attr("__dtype__", dtype.code().to_string())
}

/// With the notes that tell a checkpoint's array from an input.
fn stored(name: &str, spec: &Spec, is_learned: bool) -> Result<Symbol> {
    let notes =
        [("__shape__", spec.shape().to_vec().write()), ("__lr_mult__", "1".into()), ("__wd_mult__", "1".into())];
    let mut notes = notes.into_iter().chain((!is_learned).then(|| ("__grad_req__", "null".into())));
    notes.try_fold(typed(name, spec.dtype())?, |variable, (key, text)| variable.with_attr(key, text))
}

impl Assembly<'_> {
    fn name_of(&mut self, id: Id) -> String {
        let slot = &self.draft.slots[id];
        match &slot.made {
            Made::Applied(op, _) if !slot.is_result => {
                self.names.unique(&format!("{}_{}", slot.name, op.name().trim_start_matches('_')))
            }
            _ => self.names.unique(&slot.name),
        }
    }

    /// Constants are added when something reads them.
    fn add(&mut self, id: Id, general: &General) -> Result<()> {
        let slot = &self.draft.slots[id];
        let (Made::Applied(op, inputs), None) = (&slot.made, &self.folded[id]) else { return Ok(()) };
        let (name, mut inputs) = (self.name_of(id), self.symbols_of(op, inputs)?);
        let outputs = match general {
            General::Same => Symbol::apply(&name, op, &Vec::from_iter(&inputs))?,
            General::Like(steps) => {
                for (at, (op, like)) in (1..).zip(steps) {
                    inputs.extend(like.map(|like| self.symbol(like)).transpose()?);
                    let name = if at == steps.len() { name.clone() } else { self.names.unique(&name) };
                    inputs = vec![Symbol::apply(&name, op, &Vec::from_iter(&inputs))?];
                }
                inputs.swap_remove(0)
            }
            General::Counts(range, like) => {
                let (cast, like) = (op::Cast::new(slot.spec.dtype()), self.symbol(*like)?);
                Symbol::apply(&name, range.clone(), &[&Symbol::apply(&self.names.unique(&name), cast, &[&like])?])?
            }
        };
        self.symbols[id..].iter_mut().zip(outputs.outputs()).for_each(|(place, output)| *place = Some(output));
        Ok(())
    }

    /// An operator's states must be variables.
    fn symbols_of(&mut self, op: &Op, inputs: &[Id]) -> Result<Vec<Symbol>> {
        let first_state = inputs.len() - op.ports().state_count;
        let symbol = |(at, &id): (usize, &Id)| match &self.folded[id] {
            Some(array) if at >= first_state && !matches!(self.draft.slots[id].made, Made::Stored(_)) => {
                self.variable(id, array.clone())
            }
            Some(_) if op.name() == "_npi_where" && at > 0 => self.uniform(id)?.map_or_else(|| self.symbol(id), Ok),
            _ => self.symbol(id),
        };
        inputs.iter().enumerate().map(symbol).collect()
    }

    fn symbol(&mut self, id: Id) -> Result<Symbol> {
        let slot = &self.draft.slots[id];
        let symbol = match (self.symbols[id].clone(), &slot.made, self.folded[id].clone()) {
            (Some(symbol), ..) => symbol,
            (None, &Made::Stored(at), _) => {
                let tensor = &self.model.tensors[at];
                self.arrays.extend(slot.array.clone().map(|array| (tensor.name.clone(), array)));
                stored(&tensor.name, &tensor.spec, tensor.is_learned())?
            }
            (None, _, Some(array)) => self.uniform(id)?.map_or_else(|| self.variable(id, array), Ok)?,
            (None, ..) => mxrs_base::bail!("the node {:?} reads a sequence as a tensor", slot.name),
        };
        self.used_inputs.insert(id);
        Ok(self.symbols[id].insert(symbol).clone())
    }

    /// A constant with one value throughout, as an operator. A plan can see that value.
    fn uniform(&mut self, id: Id) -> Result<Option<Symbol>> {
        let Some(array) = self.folded[id].clone() else { return Ok(None) };
        let is_uniform = Array::read_all(&[&array], |views| {
            let (bytes, size) = (views[0].bytes(), array.dtype().size());
            Ok(bytes.chunks(size).all(|element| *element == bytes[..size]))
        })?;
        if !is_uniform || array.spec().size() == 0 {
            return Ok(None);
        }
        let first = array.reshape([array.spec().size()])?.slice(0..1)?;
        let value = Op::from(op::Cast::new(DType::F64)).invoke(&[&first])?[0].to_vec::<f64>()?[0];
        let is_exact = array.dtype() != DType::I64 || value.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64;
        let full = op::Full::new(array.shape().to_vec(), value).dtype(array.dtype());
        is_exact.then(|| Symbol::apply(&self.name_of(id), full, &[])).transpose()
    }

    fn variable(&mut self, id: Id, array: Array) -> Result<Symbol> {
        let name = self.names.unique(&format!("{}_constant", self.draft.slots[id].name));
        let variable = stored(&name, array.spec(), false);
        self.arrays.insert(name, array);
        variable
    }
}
