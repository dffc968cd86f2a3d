//! Tells a graph's inputs from its labels, weights and states, which a symbol file does not.

use std::collections::HashSet;

use mxrs_ops::operator::Role;
use mxrs_storage::DType;

use crate::checkpoint::Checkpoint;
use crate::limits::POSITION_NOTE;
use crate::symbol::Symbol;

/// In the names that `mx.rnn`, Gluon and MXNet's examples give the begin states of unrolled cells.
const STATE_NAMES: [&str; 4] = ["begin_state", "init_state", "_init_h", "_init_c"];

/// A model's variables, each in one list.
#[derive(Debug, Default)]
pub struct Roles {
    /// What it must be given.
    pub inputs: Vec<String>,
    /// Inputs of recurrent layers that are zero at the start of a sequence.
    pub begin_states: Vec<String>,
    /// What only loss heads read.
    pub labels: Vec<String>,
    /// What it learns.
    pub weights: Vec<String>,
    /// What its operators keep.
    pub states: Vec<String>,
}

impl Roles {
    /// By the operators that read each variable, its name, and whether it is stored.
    pub fn of(Checkpoint { symbol, arrays, .. }: &Checkpoint) -> Self {
        let (mut weights, mut begin_states) = (HashSet::<_>::from_iter(symbol.list_weights()), HashSet::new());
        // Neither function fails.
        let _ = symbol.evaluate(
            |name| Ok(Some(name.to_owned())),
            |_, op, inputs| {
                for (role, variable) in op.ports().roles().zip(inputs) {
                    weights.extend(variable.clone().filter(|_| role == Role::Weight));
                    begin_states.extend(variable.clone().filter(|_| role == Role::BeginState));
                }
                Ok(vec![None; op.ports().output_count])
            },
        );
        let labels: HashSet<_> = symbol.list_labels().into_iter().collect();
        let mut roles = Self { states: symbol.list_auxiliary_states(), ..Self::default() };
        // An ONNX model says what its inputs are, and in which order.
        let positioned =
            |it: &Symbol| Some((it.attr(POSITION_NOTE)?.parse::<usize>().ok()?, it.list_outputs().concat()));
        let mut declared: Vec<_> = symbol.variables().iter().filter_map(positioned).collect();
        declared.sort();
        let declared: Vec<_> = declared.into_iter().map(|(_, name)| name).collect();
        roles.states.retain(|name| !declared.contains(name));
        for name in symbol.list_arguments().into_iter().filter(|name| !declared.contains(name)) {
            if labels.contains(&name) {
                roles.labels.push(name);
            } else if arrays.contains_key(&name) || weights.contains(&name) {
                roles.weights.push(name);
            } else if begin_states.contains(&name) || STATE_NAMES.iter().any(|part| name.contains(part)) {
                roles.begin_states.push(name);
            } else {
                roles.inputs.push(name);
            }
        }
        for names in [&mut roles.inputs, &mut roles.begin_states, &mut roles.labels] {
            sort_numbered(names, |name| name);
        }
        roles.inputs.splice(..0, declared);
        roles
    }

    /// Whether the variable is data of some kind, and no part of the model.
    pub fn is_fed(&self, name: &str) -> bool {
        [&self.inputs, &self.begin_states, &self.labels].into_iter().flatten().any(|fed| fed == name)
    }
}

/// Puts `data0`, `data1` and so on in the order in which their block took them, and leaves the others in their places.
///
/// A graph lists its variables in the order in which it first uses them.
pub fn sort_numbered<T: Clone>(items: &mut [T], name: impl Fn(&T) -> &str) {
    let number = |item: &T| name(item).strip_prefix("data")?.parse::<u64>().ok();
    let mut sorted: Vec<_> = items.iter().filter(|item| number(item).is_some()).cloned().collect();
    sorted.sort_by_key(number);
    items.iter_mut().filter(|item| number(item).is_some()).zip(sorted).for_each(|(place, item)| *place = item);
}

/// A loss that is spelled out in operators reads its label as it would any input, so only the name tells.
pub fn is_label(name: &str) -> bool {
    name.contains("label")
}

/// The type that the graph declares for a variable, or else float32.
pub fn dtype_of(symbol: &Symbol, name: &str) -> DType {
    let variable = symbol.variables().into_iter().find(|variable| variable.list_outputs() == [name]);
    variable.and_then(|variable| variable.declared_dtype()).unwrap_or(DType::F32)
}
