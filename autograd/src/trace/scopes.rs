//! Traces the subgraphs of a loop or a branch. Inside one, a variable stands for each value that comes from outside.

use mxrs_base::ensure;
use mxrs_graph::Symbol;
use mxrs_graph::control::{Control, Flow, Subgraph, Wiring};
use mxrs_ops::{Result, op};
use mxrs_storage::Spec;

use super::tracer::{Index, Scope, Tracer};
use crate::ndarray::NDArray;

impl Tracer {
    /// Begins a subgraph, and gives the stand-ins for the node's inputs as a step sees them.
    pub(super) fn open_scope(&mut self, inputs: &[Index], specs: &[Spec]) -> Vec<NDArray> {
        self.scopes.push(Scope { start: self.watched.len(), ordered: self.ordered.len(), outer: Vec::new() });
        inputs.iter().zip(specs).map(|(&input, spec)| self.stand_in_for_step(input, spec)).collect()
    }

    /// Ends it, and gives the input that each of its variables stands for. What it has found outside joins `inputs`,
    /// after the `given` ones.
    pub(super) fn close_scope(
        &mut self,
        outputs: Result<Vec<NDArray>>,
        given: &[NDArray],
        inputs: &mut Vec<Index>,
    ) -> Result<(Subgraph, Vec<usize>)> {
        let names: Result<Vec<_>> =
            given.iter().map(|input| Ok(self.symbol_for(input)?.list_outputs().concat())).collect();
        // MXNet wants each output of a subgraph to be a node of its own.
        let mut copy = |output: &NDArray| {
            let source = self.symbol_for(output)?;
            Symbol::apply(&self.names.unique("copy", true), op::Identity::new(), &[&source])
        };
        let outputs = outputs.and_then(|outputs| outputs.iter().map(&mut copy).collect::<Result<Vec<_>>>());
        let (Scope { outer, .. }, effects) = self.end_scope();
        let (names, symbol) = (names?, Symbol::group(effects.iter().chain(&outputs?)));
        let mut reads = Vec::new();
        for name in symbol.variables().iter().flat_map(Symbol::list_outputs) {
            let found = outer.iter().find(|(_, variable)| variable.list_outputs().contains(&name));
            inputs.extend(found.map(|&(index, _)| index).filter(|index| !inputs[given.len()..].contains(index)));
            let among_found = found.and_then(|(index, _)| inputs.iter().rposition(|input| input == index));
            reads.extend(among_found.or_else(|| names.iter().position(|own| *own == name)));
        }
        Ok((Subgraph { symbol, effects: effects.len() }, reads))
    }

    /// Adds the node itself.
    pub(super) fn apply_control(
        &mut self,
        flow: Flow,
        inputs: &[Index],
        states: &[usize],
        traced: Vec<(Subgraph, Vec<usize>)>,
    ) -> Result<Vec<NDArray>> {
        let (subgraphs, reads): (Vec<Subgraph>, _) = traced.into_iter().unzip();
        let output_count = subgraphs.last().map_or(0, |last| last.symbol.list_outputs().len() - last.effects);
        let wiring = Wiring { flow, input_count: inputs.len(), output_count, reads, states: states.into() };
        ensure!(output_count > 0, "it must have an output or a state");
        ensure!(
            !self.for_export || wiring.fits_a_file(),
            "its body passes over a sequence or a state, which a symbol file cannot say; use that one, or leave it out"
        );
        let (control, order) = Control::new(wiring, subgraphs)?;
        let op = if self.for_export { control } else { control.in_any_mode() }.into();
        let operands: Vec<_> = order.iter().map(|&at| self.stand_in_at(inputs[at])).collect();
        self.apply(None, (&op, false), self.context, &Vec::from_iter(&operands))
    }
}
