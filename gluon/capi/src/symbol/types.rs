//! Finds the data types in a graph without knowing its shapes.

use mxrs_base::Result;
use mxrs_ops::Op;
use mxrs_ops::operator::{Role, WeightType};
use mxrs_storage::{DType, Shape, Spec};

use super::graph::Graph;
use super::node::Body;
use crate::operators::Operation;

type Table = Vec<Vec<Option<DType>>>;

/// `given` has types for some variables, by their places.
pub fn infer_types(graph: &Graph, given: &[(usize, DType)]) -> Result<Table> {
    let mut table = graph.table(None);
    for &at in &graph.variables {
        table[at][0] = graph.nodes[at].body.attributes.get("__dtype__").ok().flatten().and_then(DType::from_code);
    }
    given.iter().for_each(|&(at, dtype)| table[at][0] = Some(dtype));
    propagate(graph, &mut table, false).map(|()| table)
}

/// The same, with float32 for what does not follow.
pub fn settle_types(graph: &Graph, given: &[(usize, DType)]) -> Result<Vec<Vec<DType>>> {
    let mut table = infer_types(graph, given)?;
    propagate(graph, &mut table, true)?;
    Ok(table
        .into_iter()
        .map(|outputs| outputs.into_iter().map(|dtype| dtype.unwrap_or(DType::F32)).collect())
        .collect())
}

fn propagate(graph: &Graph, table: &mut Table, assumes_floats: bool) -> Result<()> {
    let (mut order, mut has_learned) = (Vec::from_iter(0..graph.nodes.len()), true);
    while std::mem::take(&mut has_learned) {
        for &at in &order {
            let placed = &graph.nodes[at];
            let ports = placed.inputs.iter().copied().chain((0..table[at].len()).map(|output| [at, output]));
            let mut types: Vec<_> = ports.clone().map(|[at, output]| table[at][output]).collect();
            let (Some(operation), true) = (placed.body.operation(), types.contains(&None)) else { continue };
            let (inputs, outputs) = types.split_at_mut(placed.inputs.len());
            inputs.iter_mut().take(assumes_floats.into()).for_each(|data| _ = data.get_or_insert(DType::F32));
            refine(&placed.body, operation, inputs, outputs)?;
            for ([at, output], dtype) in ports.zip(types).filter(|(_, dtype)| dtype.is_some()) {
                has_learned |= table[at][output].is_none();
                table[at][output] = table[at][output].or(dtype);
            }
        }
        order.reverse();
    }
    Ok(())
}

fn fill(types: &mut [Option<DType>], known: impl IntoIterator<Item = Option<DType>>) {
    types.iter_mut().zip(known).for_each(|(dtype, known)| *dtype = dtype.or(known));
}

fn refine(
    body: &Body,
    operation: &Operation,
    inputs: &mut [Option<DType>],
    outputs: &mut [Option<DType>],
) -> Result<()> {
    let data = inputs.first().copied().flatten();
    match operation {
        Operation::Native(op) => refine_native(body, op, inputs, outputs),
        Operation::Control(wiring) => {
            for (index, (inner, reads)) in body.subgraphs.iter().map(Graph::of).zip(&wiring.reads).enumerate() {
                let variables = || inner.variables.iter().copied().zip(reads.iter().copied());
                let table = infer_types(
                    &inner,
                    &Vec::from_iter(variables().filter_map(|(at, input)| Some((at, inputs[input]?)))),
                )?;
                variables().for_each(|(at, input)| inputs[input] = inputs[input].or(table[at][0]));
                if index > 0 || wiring.reads.len() == 1 {
                    fill(outputs, inner.heads.iter().map(|&[at, output]| table[at][output]));
                }
            }
        }
        Operation::Custom(custom) if data.is_some() || inputs.is_empty() => {
            let codes: Vec<_> = inputs.iter().map(|dtype| dtype.map_or(-1, DType::code)).collect();
            let [of_inputs, of_outputs] = custom.infer_types(&codes)?;
            fill(inputs, of_inputs.into_iter().map(DType::from_code));
            fill(outputs, of_outputs.into_iter().map(DType::from_code));
        }
        Operation::Custom(_) | Operation::Eager(_) => fill(outputs, std::iter::repeat(data)),
    }
    Ok(())
}

fn refine_native(body: &Body, op: &Op, inputs: &mut [Option<DType>], outputs: &mut [Option<DType>]) {
    let (ports, weights) = (op.ports(), op.properties().weight_type);
    let stated = body.attributes.get::<DType>("dtype").ok().flatten();
    // The type of a condition, of positions and of what gives only a shape says nothing about the others.
    let is_like_data = |index: usize| {
        !matches!(ports.role(index), Role::Indices | Role::Shape) && ports.inputs.get(index) != Some(&"condition")
    };
    let alike: Vec<_> = (0..inputs.len()).filter(|&index| is_like_data(index)).collect();
    let telling = alike.iter().take(if weights == WeightType::LikeData { usize::MAX } else { 1 });
    let from_output =
        outputs.first().copied().flatten().filter(|_| stated.is_none() && !matches!(weights, WeightType::Fixed(_)));
    let data = telling.filter_map(|&index| inputs[index]).next().or(from_output);
    for &index in &alike {
        let fixed =
            if let WeightType::Fixed(dtype) = weights { Some(dtype) } else { data.map(|data| weights.given(data)) };
        inputs[index] = inputs[index].or(if index == 0 { data } else { fixed });
    }
    let known: Vec<_> = inputs.iter().map(|dtype| dtype.unwrap_or(DType::F32)).collect();
    if data.is_some() || !inputs.contains(&None) {
        fill(outputs, try_small_arrays(op, &known).unwrap_or_default().into_iter().map(Some));
    }
    let fixed = if let WeightType::Fixed(dtype) = weights { Some(dtype) } else { None };
    fill(outputs, std::iter::repeat(stated.or(fixed).or(data).or(inputs.is_empty().then_some(DType::F32))));
}

/// The outputs' types, if the operator takes arrays of one element.
fn try_small_arrays(op: &Op, types: &[DType]) -> Option<Vec<DType>> {
    (1..=4).find_map(|rank| {
        let specs: Vec<_> =
            types.iter().map(|&dtype| Spec::new(Shape::from(vec![1; rank]), dtype).ok()).collect::<Option<_>>()?;
        Some(op.outputs(&specs.iter().collect::<Vec<_>>()).ok()?.iter().map(Spec::dtype).collect())
    })
}
