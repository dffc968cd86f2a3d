//! What MXNet asks of oneDNN: to fuse a graph, which every plan does anyway, and to quantise one.

use std::collections::{HashMap, HashSet};

use mxrs_ops::operator::Attribute;
use mxrs_ops::{Op, op};

use super::prelude::*;
use crate::symbol::{Body, Graph, Placed};

fn for_backend(symbol: &Handle<Symbol>, backend: &Text) -> Result<Symbol> {
    let backend = backend.read()?;
    let is_known = ["default", "MKLDNN", "MKLDNN_QUANTIZE", "ONEDNN", "ONEDNN_QUANTIZE"].contains(&backend);
    ensure!(is_known, "mxrs has no backend {backend:?}");
    Ok(Graph::of(symbol.get()?).copy_without(|_| false))
}

#[unsafe(no_mangle)]
extern "C" fn MXGenBackendSubgraph(symbol: Handle<Symbol>, backend: Text, out: Out<Handle<Symbol>>) -> Status {
    guard(|| out.give(for_backend(&symbol, &backend)?))
}

/// The later arguments tell of the inputs, and count the arrays that a backend has added. Those stay zero.
#[unsafe(no_mangle)]
extern "C" fn MXOptimizeForBackend(
    symbol: Handle<Symbol>,
    backend: Text,
    _device: c_int,
    out: Out<Handle<Symbol>>,
) -> Status {
    guard(|| out.give(for_backend(&symbol, &backend)?))
}

/// The name under which a monitor sees what a node rounds, if that is a convolution's data.
fn calibrated_name(graph: &Graph, placed: &Placed) -> Option<String> {
    let rounding = placed.body.operation()?.as_native()?.downcast::<op::RoundToInt8>()?;
    let [at, output] = *placed.inputs.first().filter(|_| rounding.axis == 1)?;
    Some(graph.nodes[at].body.output_name(output))
}

/// Programs name a layer as oneDNN's fusion would have, too. Those names have the number of the layer among its kind.
fn is_fused_name(excluded: &str, kind: &str, number: usize) -> bool {
    let start = if kind == "Convolution" { "sg_mkldnn_conv_" } else { "sg_mkldnn_fully_connected_" };
    excluded.starts_with(start) && excluded.ends_with(&format!("_{number}"))
}

/// mxrs chooses the types and the granularity itself.
#[unsafe(no_mangle)]
extern "C" fn MXQuantizeSymbol(
    symbol: Handle<Symbol>,
    out: Out<Handle<Symbol>>,
    _device: Opaque,
    layer_count: c_uint,
    layers: List<Text>,
    operator_count: c_uint,
    operators: List<Text>,
    weight_count: c_uint,
    weights: List<Text>,
    _dtype: Text,
    _calibrates: bool,
    _mode: Text,
    _granularity: Text,
    name_count: Out<c_uint>,
    names: Out<List<Text>>,
) -> Status {
    guard(|| {
        let (layers, operators) = (layers.texts(layer_count)?, operators.texts(operator_count)?);
        let (given, weights) = (Graph::of(symbol.get()?), HashSet::<_>::from_iter(weights.texts(weight_count)?));
        let mut excluded: HashSet<_> = layers.iter().copied().collect();
        for (kind, fused) in [("Convolution", "_sg_mkldnn_conv"), ("FullyConnected", "_sg_mkldnn_fully_connected")] {
            let bodies = given.nodes.iter().map(|placed| &*placed.body).filter(|body| body.kind() == kind);
            let is_named = |&(number, _): &(usize, &Body)| {
                operators.contains(&kind)
                    || operators.contains(&fused)
                    || layers.iter().any(|it| is_fused_name(it, kind, number))
            };
            excluded.extend(bodies.enumerate().filter(is_named).map(|(_, body)| body.name.as_str()));
        }
        let plain = mxrs_graph::Symbol::from_json(&symbol.get()?.to_json())?;
        let quantized =
            plain.with_int8_layers(&|name| weights.contains(name), &|name, _: &Op| excluded.contains(name))?;
        let quantized = Symbol::from_json(&quantized.to_json())?;
        let graph = Graph::of(&quantized);
        let calibrated: Vec<_> = graph.nodes.iter().filter_map(|placed| calibrated_name(&graph, placed)).collect();
        name_count.set_count(calibrated.len()).and(names.set(lend_texts(calibrated)))?;
        out.give(quantized)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSetCalibTableToQuantizedSymbol(
    symbol: Handle<Symbol>,
    count: c_uint,
    names: List<Text>,
    lows: List<f32>,
    highs: List<f32>,
    out: Out<Handle<Symbol>>,
) -> Status {
    guard(|| {
        let ends = lows.items(count)?.iter().zip(highs.items(count)?);
        let table: HashMap<_, _> = names.texts(count)?.into_iter().zip(ends).collect();
        let copy = Graph::of(symbol.get()?).copy_without(|_| false);
        let graph = Graph::of(&copy);
        for placed in &graph.nodes {
            let range = calibrated_name(&graph, placed).and_then(|name| table.get(name.as_str()).copied());
            let (Some((&low, &high)), Some((signature, _))) = (range, &placed.body.operator) else { continue };
            placed.node.change(|body| {
                body.attributes.set("range", &vec![f64::from(low), f64::from(high)].write());
                body.operator = Body::operator(signature, body.attributes.clone())
                    .map_err(|it| it.in_node(&body.name))?
                    .operator
                    .take();
                Ok(())
            })?;
        }
        out.give(copy)
    })
}
