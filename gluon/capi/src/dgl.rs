//! DGL's operators, which read the elements that a CSR matrix stores, zeros too.

use mxrs_autograd::NDArray;
use mxrs_base::{Result, bail, ensure};
use mxrs_ops::{Adjacency, Array, Sampling, SparseArray};
use mxrs_storage::{Context, DType};

use crate::attributes::Attributes;
use crate::tensor::{Value, numbers};

fn graph(value: &Value) -> Result<Adjacency> {
    let Some(sparse) = &value.sparse else { bail!("a graph must be a CSR matrix, not a dense one") };
    Adjacency::new(&sparse.parts(&value.array)?)
}

fn vertices(value: &Value) -> Result<Vec<usize>> {
    let all = numbers(&value.array)?;
    ensure!(all.iter().all(|&vertex| vertex >= 0.0), "a vertex cannot be negative");
    Ok(all.into_iter().map(|vertex| vertex as usize).collect())
}

fn held(matrix: SparseArray) -> Result<Value> {
    let value = Value::from(matrix.to_dense(Context::default())?).stored_as(matrix.host().stype());
    value.sparse.iter().try_for_each(|sparse| sparse.remember(&value.array, Ok(matrix.clone()))).map(|()| value)
}

/// With zeros after the values.
fn padded(values: impl Iterator<Item = f64>, len: usize, dtype: DType) -> Result<NDArray> {
    let values: Vec<_> = values.chain(std::iter::repeat(0.0)).take(len).collect();
    NDArray::from_slice(&values, [len], Context::default())?.astype(dtype)
}

/// Each graph with its edges numbered from zero, and then, on request, each with the values that they had.
fn renumbered(graphs: &[Adjacency], a: &Attributes) -> Result<Vec<Value>> {
    let new =
        |graph: &Adjacency| graph.matrix_of(padded((0..).map(f64::from), graph.edge_count(), DType::I64)?.array()?);
    let mapped = if a.require("return_mapping")? { graphs } else { &[] };
    graphs.iter().map(new).chain(mapped.iter().map(Adjacency::matrix)).map(|matrix| held(matrix?)).collect()
}

fn samples(whole: &Value, weights: Option<&Value>, seeds: &[Value], a: &Attributes) -> Result<Vec<Value>> {
    let (whole, weights) = (graph(whole)?, weights.map(|it| numbers(&it.array)).transpose()?);
    let (hops, neighbors, most) = (a.or("num_hops", 1)?, a.or("num_neighbor", 2)?, a.or("max_num_vertices", 100)?);
    let mut kinds: [Vec<Value>; 4] = Default::default();
    for seeds in seeds {
        let sampling = Sampling { hops, neighbors, vertices: most, weights: weights.as_deref() };
        let (reached, edges) = whole.sample(&vertices(seeds)?, sampling)?;
        // Their number comes last.
        let listed = reached.keys().copied().chain(std::iter::repeat(0)).take(most).chain([reached.len()]);
        kinds[0].push(padded(listed.map(|vertex| vertex as f64), most + 1, DType::I64)?.into());
        kinds[1].push(held(edges.matrix()?)?);
        if let Some(weights) = &weights {
            let weight = |&vertex: &usize| weights.get(vertex).copied().unwrap_or(0.0);
            kinds[2].push(padded(reached.keys().map(weight), most, DType::F32)?.into());
        }
        kinds[3].push(padded(reached.values().map(|&hops| hops as f64), most, DType::I64)?.into());
    }
    Ok(kinds.concat())
}

pub fn is_for_graphs(name: &str) -> bool {
    name == "_contrib_edge_id" || name.starts_with("_contrib_dgl_")
}

pub fn run(name: &str, a: &Attributes, inputs: &[Value]) -> Result<Vec<Value>> {
    match (name, inputs) {
        ("_contrib_edge_id", [whole, from, to]) => {
            ensure!(from.spec().shape() == to.spec().shape(), "it needs as many starts as ends");
            Ok(vec![graph(whole)?.values_between(vertices(from)?.into_iter().zip(vertices(to)?))?.into()])
        }
        ("_contrib_dgl_adjacency", [whole]) => {
            let whole = graph(whole)?;
            Ok(vec![held(whole.matrix_of(&Array::full(
                [whole.edge_count()],
                1.0,
                DType::F32,
                Context::default(),
            )?)?)?])
        }
        ("_contrib_dgl_subgraph", [whole, sets @ ..]) => {
            let whole = graph(whole)?;
            renumbered(&sets.iter().map(|set| whole.subgraph(&vertices(set)?)).collect::<Result<Vec<_>>>()?, a)
        }
        ("_contrib_dgl_graph_compact", _) => {
            let (graphs, lists) = inputs.split_at(inputs.len() / 2);
            let compact = |(sample, list): (&Value, &Value)| match vertices(list)?.split_last() {
                Some((&count, listed)) if count <= listed.len() => graph(sample)?.compacted(&listed[..count]),
                _ => bail!("a list of vertices must end with their number"),
            };
            renumbered(&graphs.iter().zip(lists).map(compact).collect::<Result<Vec<_>>>()?, a)
        }
        ("_contrib_dgl_csr_neighbor_uniform_sample", [whole, seeds @ ..]) => samples(whole, None, seeds, a),
        ("_contrib_dgl_csr_neighbor_non_uniform_sample", [whole, weights, seeds @ ..]) => {
            samples(whole, Some(weights), seeds, a)
        }
        _ => bail!("it cannot take {} inputs", inputs.len()),
    }
}
