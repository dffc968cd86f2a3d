//! Makes a front end's loop or branch into the operator that a plan can hold.

use mxrs_base::{Result, bail, ensure};
use mxrs_graph::control::{Control, Subgraph, Wiring};
use mxrs_ops::Op;

use crate::operators::Operation;
use crate::symbol::{Body, Graph, Symbol};

/// The operator for a node, and its inputs in the order in which that takes them. It fails for one that runs eagerly.
pub fn step<T: Clone>(operation: &Operation, body: &Body, inputs: &[T]) -> Result<(Op, Vec<T>)> {
    match operation {
        Operation::Native(op) => Ok((op.clone(), inputs.into())),
        Operation::Control(wiring) => {
            let subgraphs = body.subgraphs.iter().map(subgraph).collect::<Result<_>>()?;
            let (control, order) = Control::new(Wiring::clone(wiring), subgraphs)?;
            Ok((control.into(), order.iter().map(|&input| inputs[input].clone()).collect()))
        }
        Operation::Eager(_) | Operation::Custom(_) => bail!("it runs eagerly"),
    }
}

fn subgraph(symbol: &Symbol) -> Result<Subgraph> {
    let graph = Graph::composed(symbol)?;
    let variables = graph.variables.iter().map(|at| mxrs_graph::Symbol::variable(format!("{}#{at}", graph.name(*at))));
    let heads = graph.evaluate(variables.clone(), |at, inputs| {
        let body = &graph.nodes[at].body;
        let Some(operation) = body.operation().filter(|_| body.open_shape().is_none()) else {
            bail!("its shape is open")
        };
        let (op, inputs) = step(operation, body, inputs)?;
        Ok(mxrs_graph::Symbol::apply(&body.name, op, &Vec::from_iter(&inputs))?.outputs())
    })?;
    // The variables come in the order in which the outputs need them, which a loop inside may have changed.
    let order: Vec<_> = variables.collect();
    ensure!(!heads.is_empty(), "a subgraph has no outputs");
    Ok(Subgraph { symbol: mxrs_graph::Symbol::group(order.iter().chain(&heads)), effects: order.len() })
}
