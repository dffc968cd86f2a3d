//! Infers a model's shapes from those of its inputs and its stored weights.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use mxrs_ops::{Result, op};
use mxrs_storage::{DType, Shape, Spec};

use crate::analysis::roles::{Roles, is_label};
use crate::checkpoint::Checkpoint;
use crate::infer::Inferred;
use crate::symbol::Symbol;

/// Shapes and data types by variable.
pub type Specs = BTreeMap<String, Spec>;

/// A graph with what is known about it before it has inputs.
pub struct Fitting {
    symbol: Symbol,
    variables: BTreeSet<String>,
    stored: Specs,
    /// The begin states that inference cannot reach, with `None` for the batch's length.
    states: Vec<(String, Vec<Option<usize>>, DType)>,
    /// The inputs that are labels by their names. Where inference cannot reach one, it has a number for each item.
    labels: Vec<(String, DType)>,
}

impl Fitting {
    /// For `symbol`, which is the checkpoint's or a part of it.
    pub fn new(symbol: Symbol, checkpoint: &Checkpoint, roles: &Roles) -> Self {
        let (mut variables, mut stored, mut states) = (BTreeSet::new(), Specs::new(), Vec::new());
        let (dense_weights, mut labels) = (dense_weights(&symbol), Vec::new());
        for variable in symbol.variables() {
            let (name, declared) = (variable.list_outputs().concat(), variable.declared_shape());
            let dtype = variable.declared_dtype().unwrap_or(DType::F32);
            if let Some(array) = checkpoint.arrays.get(&name) {
                stored.insert(name.clone(), array.spec().clone());
            } else if roles.begin_states.contains(&name) {
                let weight = dense_weights.get(&name).and_then(|weight| checkpoint.arrays.get(weight));
                let as_read = weight.map(|weight| (vec![None, weight.shape().last().copied()], weight.dtype()));
                let state = as_read.or(declared.map(|lengths| (lengths, dtype)));
                states.extend(state.map(|(lengths, dtype)| (name.clone(), lengths, dtype)));
            } else if !roles.inputs.contains(&name) && !roles.labels.contains(&name) {
                let spec =
                    declared.and_then(|lengths| Spec::new(lengths.into_iter().collect::<Option<Shape>>()?, dtype).ok());
                stored.extend(spec.map(|spec| (name.clone(), spec)));
            } else if roles.inputs.len() > 1 && roles.inputs.contains(&name) && is_label(&name) {
                labels.push((name.clone(), dtype));
            }
            variables.insert(name);
        }
        Self { symbol, variables, stored, states, labels }
    }

    /// The graph.
    pub fn symbol(&self) -> &Symbol {
        &self.symbol
    }

    /// The stored shape of a weight, or else the declared one.
    pub fn stored(&self, name: &str) -> Option<&Spec> {
        self.stored.get(name)
    }

    /// Everything's shape, if the inputs fit. Inputs that this graph does not have are passed over.
    pub fn try_infer(&self, inputs: &Specs) -> Option<Inferred> {
        self.candidates(inputs).find_map(|specs| self.symbol.try_infer(specs))
    }

    /// The same, with the reason if they do not.
    pub fn infer(&self, inputs: &Specs) -> Result<Inferred> {
        let unknown = inputs.iter().filter(|(name, _)| !self.variables.contains(*name));
        let unknown: Vec<_> = unknown.map(|(name, spec)| (name.as_str(), spec.clone())).collect();
        match self.try_infer(inputs).filter(|_| unknown.is_empty()) {
            Some(inferred) => Ok(inferred),
            None => self.symbol.infer(self.candidates(inputs).next().into_iter().flatten().chain(unknown)),
        }
    }

    /// A batch lies along an input's first axis, or along the second if the first is time.
    fn candidates<'a>(&'a self, inputs: &'a Specs) -> impl Iterator<Item = Vec<(&'a str, Spec)>> {
        let along = |axis: usize| inputs.values().filter_map(move |spec| spec.shape().get(axis).copied());
        let mut batches: Vec<_> = along(0).chain(along(1)).chain([1]).collect();
        batches.dedup();
        let label_ends: &[&[usize]] = if self.labels.is_empty() { &[] } else { &[&[], &[1]] };
        let guesses = label_ends.iter().flat_map(|&end| batches.iter().map(move |&batch| (batch, Some(end))));
        let plain = batches.iter().take(if self.states.is_empty() { 1 } else { usize::MAX });
        let tries: Vec<_> = plain.map(|&batch| (batch, None)).chain(guesses).collect();
        tries.into_iter().map(move |(batch, label_end)| {
            let states = self.states.iter().filter_map(move |(name, lengths, dtype)| {
                let shape: Shape = lengths.iter().map(|len| len.unwrap_or(batch)).collect();
                Some((name.as_str(), Spec::new(shape, *dtype).ok()?))
            });
            let labels = self.labels.iter().filter_map(move |(name, dtype)| {
                Some((name.as_str(), Spec::new([&[batch], label_end?].concat(), *dtype).ok()?))
            });
            let given = inputs.iter().filter(|(name, _)| self.variables.contains(*name));
            // Of two shapes for one name, the later counts.
            let known = self.stored.iter().chain(given).map(|(name, spec)| (name.as_str(), spec.clone()));
            states.chain(labels).chain(known).collect()
        })
    }
}

/// For each variable that a dense layer reads, that layer's weight.
fn dense_weights(symbol: &Symbol) -> HashMap<String, String> {
    let mut weights = HashMap::new();
    // Neither function fails.
    let _ = symbol.evaluate(
        |name| Ok(Some(name.to_owned())),
        |_, op, inputs| {
            if let (true, [Some(data), Some(weight), ..]) = (op.is::<op::FullyConnected>(), inputs) {
                weights.insert(data.clone(), weight.clone());
            }
            Ok(vec![None; op.ports().output_count])
        },
    );
    weights
}
