//! Finds as much of every shape in a graph as follows from those that are known.

use mxrs_base::Result;
use mxrs_graph::control::{Flow, Wiring};
use mxrs_ops::{Op, op};
use mxrs_storage::DType;

use super::graph::Graph;
use super::node::Body;
use super::partial::Partial;
use super::probe::Probe;
use super::types::settle_types;
use crate::numpy_shapes;
use crate::operators::Operation;

impl Body {
    /// What it says of its output's shape, if it makes an array and leaves the rest to those who read that.
    pub fn open_shape(&self) -> Option<Partial> {
        let stated = || Partial::parse(self.attributes.text("shape").unwrap_or("None"), numpy_shapes::are_on());
        match self.kind() {
            "_zeros" | "_ones" | "_full" | "_zeros_without_dtype" => {
                Some(stated()).filter(|shape| shape.complete().is_none())
            }
            "_arange"
                if self.attributes.or("infer_range", false).ok()?
                    && self.attributes.get::<f64>("stop").ok()?.is_none() =>
            {
                Some(Partial(Some(vec![None])))
            }
            _ => None,
        }
    }
}

/// `given` has shapes for some variables, by their places. `types` has every output's data type.
pub fn infer_shapes(graph: &Graph, given: &[(usize, Partial)], types: &[Vec<DType>]) -> Result<Vec<Vec<Partial>>> {
    let (mut table, mut open) = (graph.table(Partial::default()), Vec::new());
    given.iter().for_each(|(at, shape)| table[*at][0].clone_from(shape));
    for (at, body) in graph.nodes.iter().map(|placed| &placed.body).enumerate() {
        match (body.operation(), body.open_shape(), body.attributes.text("__shape__")) {
            (None, _, Some(declared)) => table[at][0].fill_from(&Partial::parse(declared, numpy_shapes::are_on())),
            (Some(_), Some(stated), _) => table[at][0] = stated,
            (Some(operation), None, _) => open.push((at, operation, Vec::new())),
            (None, ..) => {}
        }
    }
    // Passes go forwards and backwards in turn. Each skips the nodes about which nothing has been learned.
    let mut has_learned = true;
    while std::mem::take(&mut has_learned) {
        for (at, operation, seen) in &mut open {
            let placed = &graph.nodes[*at];
            let ports = placed.inputs.iter().copied().chain((0..table[*at].len()).map(|output| [*at, output]));
            let mut shapes: Vec<_> = ports.clone().map(|[at, output]| table[at][output].clone()).collect();
            if shapes == *seen {
                continue;
            }
            seen.clone_from(&shapes);
            let types: Vec<_> = placed.inputs.iter().map(|&[at, output]| types[at][output]).collect();
            let blame = |error: mxrs_base::Error| error.in_operator(placed.body.kind(), &[]).in_node(&placed.body.name);
            let is_final = refine(&placed.body, operation, &types, &mut shapes).map_err(blame)?;
            has_learned |= shapes != *seen;
            ports.zip(&shapes).try_for_each(|([at, output], shape)| table[at][output].merge(shape)).map_err(blame)?;
            if is_final {
                *seen = shapes;
            }
        }
        open.reverse();
    }
    Ok(table)
}

fn make_alike(shapes: &mut [Partial]) -> Result<()> {
    let mut common = Partial::default();
    shapes.iter().try_for_each(|shape| common.merge(shape))?;
    shapes.fill(common);
    Ok(())
}

/// `shapes` are the inputs' and then the outputs'. Returns whether the operator has checked them all.
fn refine(body: &Body, operation: &Operation, types: &[DType], shapes: &mut [Partial]) -> Result<bool> {
    let count = types.len();
    match operation {
        Operation::Native(op) => return refine_native(body.kind(), op, types, shapes),
        Operation::Control(wiring) => {
            let mut refined = shapes.to_vec();
            match refine_control(wiring, body, types, &mut refined) {
                Ok(()) => shapes.clone_from_slice(&refined),
                Err(error) if wiring.flow.sequences() > 0 => return Err(error),
                // The other two may change their shapes as they go.
                Err(_) => {}
            }
        }
        Operation::Eager(eager) if count > 0 && shapes.len() > count => {
            if let Some((mut lengths, dropped)) = shapes[0].0.clone().zip(eager.dropped_axes) {
                lengths.truncate(lengths.len().saturating_sub(dropped));
                shapes[count].merge(&Partial(Some(lengths)))?;
            }
        }
        Operation::Custom(custom) if count == 0 || shapes[0].complete().is_some() => {
            let inputs: Vec<_> = shapes[..count].iter().map(|shape| shape.codes().1).collect();
            let inferred = custom.infer_shapes(&inputs)?.concat();
            shapes.iter_mut().zip(inferred).try_for_each(|(shape, codes)| shape.merge(&Partial::from_codes(&codes)))?;
        }
        Operation::Eager(_) | Operation::Custom(_) => {}
    }
    Ok(false)
}

fn refine_control(wiring: &Wiring, body: &Body, types: &[DType], shapes: &mut [Partial]) -> Result<()> {
    let (sequences, (inputs, outputs)) = (wiring.flow.sequences(), shapes.split_at_mut(types.len()));
    let steps = match wiring.flow {
        Flow::While { max_iterations } => Some(max_iterations),
        _ => inputs[..sequences].iter().find_map(|sequence| *sequence.lengths().first()?),
    };
    let stacked = |row: &Partial| Partial(row.0.as_ref().map(|row| [&[steps], &row[..]].concat()));
    for (index, (inner, reads)) in body.subgraphs.iter().map(Graph::of).zip(&wiring.reads).enumerate() {
        let variables = || inner.variables.iter().copied().zip(reads.iter().copied());
        let in_a_step = |input: usize| match inputs[input].lengths() {
            [_] if input < sequences => Partial(Some(vec![Some(1)])),
            [_, row @ ..] if input < sequences => Partial(Some(row.into())),
            _ => inputs[input].clone(),
        };
        let types = settle_types(&inner, &Vec::from_iter(variables().map(|(at, input)| (at, types[input]))))?;
        let table =
            infer_shapes(&inner, &Vec::from_iter(variables().map(|(at, input)| (at, in_a_step(input)))), &types)?;
        for (at, input) in variables() {
            let found = if input < sequences { stacked(&table[at][0]) } else { table[at][0].clone() };
            inputs[input].fill_from(&found);
        }
        let heads = inner.heads.iter().map(|&[at, output]| &table[at][output]).filter(|_| index > 0 || sequences > 0);
        for (place, (output, head)) in outputs.iter_mut().zip(heads).enumerate() {
            output.merge(&if place < wiring.stacked() { stacked(head) } else { head.clone() })?;
        }
    }
    for (&state, last) in wiring.states.iter().zip(&mut outputs[wiring.stacked()..]) {
        inputs[state].merge(last)?;
        last.clone_from(&inputs[state]);
    }
    Ok(())
}

fn refine_native(kind: &str, op: &Op, types: &[DType], shapes: &mut [Partial]) -> Result<bool> {
    let (probe, count) = (Probe { op, types }, types.len());
    if op.properties().decided_by.is_some() {
        return Ok(true);
    }
    let whole = |shapes: &[Partial]| shapes[..count].iter().map(Partial::complete).collect::<Option<Vec<_>>>();
    if whole(shapes).is_none() {
        if op.properties().is_elementwise || op.is::<op::AddN>() || kind == "_identity_with_attr_like_rhs" {
            make_alike(shapes)?;
        } else if op.is::<op::Where>() {
            make_alike(&mut shapes[1..])?;
        } else if let Some(concat) = op.downcast::<op::Concat>() {
            align_parts(shapes, concat.dim, kind == "_rnn_param_concat")?;
        } else if let ([data, result], true) = (&mut *shapes, op.properties().is_reshape) {
            keep_size(data, result);
        } else if let ([left, right, _], "_np_dot" | "_npi_matmul") = (&mut *shapes, kind) {
            align_summed_axes(left, right);
        }
        if op.properties().keeps_shape {
            let mut ends = [shapes[0].clone(), shapes[count].clone()];
            make_alike(&mut ends)?;
            [shapes[0], shapes[count]] = ends;
        }
        if let Some(data) = shapes[0].complete() {
            let weights = op.weight_shapes(&data)?;
            shapes[1..count].iter_mut().zip(&weights).for_each(|(shape, weight)| shape.fill_from(&weight.into()));
        }
    }
    let Some(inputs) = whole(shapes) else {
        probe.refine(shapes, count);
        return Ok(false);
    };
    shapes[count..]
        .iter_mut()
        .zip(probe.outputs(&inputs)?)
        .try_for_each(|(shape, output)| shape.merge(&(&output).into()))?;
    Ok(true)
}

/// The inputs of a concatenation and its output differ only along its axis. The unknown weights of a recurrent layer
/// are those that read its input, so they `are_equal` in length.
fn align_parts(shapes: &mut [Partial], axis: isize, are_equal: bool) -> Result<()> {
    let Some(rank) = shapes.iter().map(|shape| shape.lengths().len()).find(|&rank| rank > 0) else { return Ok(()) };
    let axis = axis.rem_euclid(rank as isize) as usize;
    let mut lengths: Vec<_> = shapes.iter_mut().map(|shape| shape.0.as_mut()?.get_mut(axis)?.take()).collect();
    make_alike(shapes)?;
    if let Some((Some(total), parts)) = lengths.split_last_mut() {
        let (known, missing): (usize, _) =
            (parts.iter().flatten().sum(), parts.iter().filter(|len| len.is_none()).count());
        let each =
            total.checked_sub(known).and_then(|rest| rest.checked_div(missing)).filter(|_| missing == 1 || are_equal);
        parts.iter_mut().for_each(|len| *len = len.or(each));
    }
    shapes.iter_mut().zip(lengths).for_each(|(shape, len)| shape.0.iter_mut().for_each(|lengths| lengths[axis] = len));
    Ok(())
}

/// One unknown length of `data` follows from the size that it is reshaped to.
fn keep_size(data: &mut Partial, result: &Partial) {
    let known: usize = data.lengths().iter().flatten().product();
    let mut unknown: Vec<_> = data.0.iter_mut().flatten().filter(|len| len.is_none()).collect();
    if let ([len], Some(result)) = (&mut unknown[..], result.complete()) {
        **len = result.size().checked_div(known);
    }
}

fn align_summed_axes(left: &mut Partial, right: &mut Partial) {
    let right = right.0.as_mut().and_then(|lengths| lengths.iter_mut().rev().take(2).last());
    if let (Some(left), Some(right)) = (left.0.as_mut().and_then(|lengths| lengths.last_mut()), right) {
        (*left, *right) = (left.or(*right), right.or(*left));
    }
}
