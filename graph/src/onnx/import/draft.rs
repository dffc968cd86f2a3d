//! A model's graph for inputs of certain shapes, with only what its outputs need.

use mxrs_base::{bail, ensure};
use mxrs_ops::{Array, Result, op};
use mxrs_storage::Spec;

use super::graph::{Graph, Id, Made, Reads, Slot};
use super::model::Model;
use super::walk::walk;

pub(super) struct Draft {
    /// The model's inputs come first. The others are in the order in which a walk from the outputs finishes them, so
    /// that two graphs of one form have them in the same places.
    pub(super) slots: Vec<Slot>,
    pub(super) outputs: Vec<Id>,
}

impl Draft {
    /// `inputs` has each of the model's, with its values if those are known. The bytes that it takes are added to
    /// `spent`, also if it fails.
    pub(super) fn new(
        model: &Model,
        arrays: &[Option<Array>],
        inputs: &[(Spec, Option<Array>)],
        spent: &mut usize,
    ) -> Result<Self> {
        let graph = Graph::new(model, arrays);
        let outputs = Self::outputs_of(&graph, inputs);
        *spent = spent.saturating_add(graph.spent_bytes());
        Ok(Self::reachable(&graph.into_slots(), inputs.len(), &outputs?))
    }

    fn outputs_of<'g>(graph: &'g Graph<'g>, inputs: &[(Spec, Option<Array>)]) -> Result<Vec<Id>> {
        let model = graph.model;
        let add = |(at, (spec, array)): (_, &(Spec, Option<Array>))| {
            Ok(graph.value(graph.add(spec.clone(), Made::Input(at), Reads::Inputs, array.clone())?))
        };
        let inputs: Vec<_> = inputs.iter().enumerate().map(add).collect::<Result<_>>()?;
        let (mut outputs, declared) = (Vec::new(), model.body.outputs.iter().zip(&model.output_dtypes));
        for (output, (name, declared)) in walk(graph, &inputs)?.into_iter().zip(declared) {
            ensure!(output.items().is_none(), "the output {name:?} is a sequence, and mxrs gives only tensors");
            if let Some(declared) = declared.filter(|&dtype| dtype != output.dtype()) {
                bail!("the output {name:?} is declared as {declared}, but its node gives {}", output.dtype());
            }
            // This gives it its name, and costs nothing in a plan.
            graph.begin_node(name);
            outputs.push(output.map(op::Identity::new())?.id);
        }
        outputs.iter().for_each(|&output| graph.mark_result(output));
        Ok(outputs)
    }

    fn reachable(all: &[Slot], inputs: usize, outputs: &[Id]) -> Self {
        let (mut places, mut slots) = (vec![None; all.len()], Vec::new());
        let mut pending: Vec<_> = outputs.iter().copied().rev().chain((0..inputs).rev()).collect();
        while let Some(&id) = pending.last() {
            let needed = match &all[id].made {
                Made::Applied(_, inputs) => &inputs[..],
                Made::Beside(first) => std::slice::from_ref(first),
                _ => &[],
            };
            let before = pending.len();
            pending.extend(needed.iter().rev().filter(|&&input| places[input].is_none()));
            if pending.len() > before || places[pending.swap_remove(before - 1)].is_some() {
                continue;
            }
            let (first, mut slot) = (slots.len(), all[id].clone());
            let Made::Applied(op, inputs) = &mut slot.made else {
                places[id] = Some(first);
                slots.push(slot);
                continue;
            };
            *inputs = inputs.iter().filter_map(|&input| places[input]).collect();
            let count = op.ports().output_count;
            slots.push(slot);
            slots.extend(all[id + 1..id + count].iter().map(|slot| Slot { made: Made::Beside(first), ..slot.clone() }));
            (0..count).for_each(|output| places[id + output] = Some(first + output));
        }
        Self { slots, outputs: outputs.iter().filter_map(|&output| places[output]).collect() }
    }
}
