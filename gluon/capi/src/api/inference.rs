//! Shapes and data types that follow from others. The partial functions always say that they are complete.

use mxrs_storage::DType;

use super::prelude::*;
use crate::symbol::{Graph, Partial, infer_shapes, infer_types, settle_types};

/// Each of `given` with the variables that it is for: those of its name, or without names the argument in its place.
fn placed<T: Clone>(graph: &Graph, keys: &List<Text>, given: Vec<T>) -> Result<Vec<(usize, T)>> {
    // Python gives a list that is empty, and not null, with values in order.
    let first = if keys.is_null() || given.is_empty() { None } else { keys.items(1)?[0].optional()? };
    if first.is_none() {
        return Ok(graph.arguments().into_iter().zip(given).collect());
    }
    let mut all = Vec::new();
    for (key, value) in keys.texts(given.len())?.into_iter().zip(given) {
        let before = all.len();
        all.extend(graph.variables.iter().filter(|&&at| graph.name(at) == key).map(|&at| (at, value.clone())));
        let names = || graph.arguments().into_iter().map(|at| graph.name(at)).take(20).collect::<Vec<_>>();
        ensure!(all.len() > before, "the symbol has no variable {key:?}; its arguments are {:?}", names());
    }
    Ok(all)
}

/// What a table has for the arguments, the outputs and the states.
fn in_groups<'a, T>(graph: &Graph, table: &'a [Vec<T>]) -> [Vec<&'a T>; 3] {
    let variables = |places: Vec<usize>| places.into_iter().map(|at| &table[at][0]).collect();
    [
        variables(graph.arguments()),
        graph.heads.iter().map(|&[at, output]| &table[at][output]).collect(),
        variables(graph.states()),
    ]
}

type ShapeGroup = (Out<c_uint>, Out<List<c_int>>, Out<List<List<c_int>>>);

#[track_caller]
fn give_group(shapes: &[&Partial], (count, ranks, lengths): &ShapeGroup) -> Result<()> {
    let (all_ranks, all_lengths) = shapes.iter().map(|shape| shape.codes()).unzip();
    count.set_count(shapes.len()).and(ranks.set(lend(all_ranks))).and(lengths.set(lend_lists(all_lengths)))
}

/// Returns whether all are known.
fn give_shapes(symbol: &Symbol, keys: &List<Text>, given: &[&[c_int]], groups: [ShapeGroup; 3]) -> Result<bool> {
    let graph = Graph::composed(symbol)?;
    let given = placed(&graph, keys, given.iter().map(|lengths| Partial::from_codes(lengths)).collect())?;
    let table = infer_shapes(&graph, &given, &settle_types(&graph, &[])?)?;
    let shapes = in_groups(&graph, &table);
    give_group(&shapes[0], &groups[0])?;
    give_group(&shapes[1], &groups[1])?;
    give_group(&shapes[2], &groups[2])?;
    Ok(table.iter().flatten().all(|shape| shape.complete().is_some()))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolInferShapeEx(
    symbol: Handle<Symbol>,
    count: c_uint,
    keys: List<Text>,
    starts: List<c_uint>,
    lengths: List<c_int>,
    argument_count: Out<c_uint>,
    argument_ranks: Out<List<c_int>>,
    argument_shapes: Out<List<List<c_int>>>,
    output_count: Out<c_uint>,
    output_ranks: Out<List<c_int>>,
    output_shapes: Out<List<List<c_int>>>,
    state_count: Out<c_uint>,
    state_ranks: Out<List<c_int>>,
    state_shapes: Out<List<List<c_int>>>,
    is_complete: Out<c_int>,
) -> Status {
    guard(|| {
        let groups = [
            (argument_count, argument_ranks, argument_shapes),
            (output_count, output_ranks, output_shapes),
            (state_count, state_ranks, state_shapes),
        ];
        let known = give_shapes(symbol.get()?, &keys, &ragged(&lengths, &starts, count)?, groups)?;
        is_complete.set(known.into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolInferShapePartialEx(
    symbol: Handle<Symbol>,
    count: c_uint,
    keys: List<Text>,
    starts: List<c_uint>,
    lengths: List<c_int>,
    argument_count: Out<c_uint>,
    argument_ranks: Out<List<c_int>>,
    argument_shapes: Out<List<List<c_int>>>,
    output_count: Out<c_uint>,
    output_ranks: Out<List<c_int>>,
    output_shapes: Out<List<List<c_int>>>,
    state_count: Out<c_uint>,
    state_ranks: Out<List<c_int>>,
    state_shapes: Out<List<List<c_int>>>,
    is_complete: Out<c_int>,
) -> Status {
    guard(|| {
        let groups = [
            (argument_count, argument_ranks, argument_shapes),
            (output_count, output_ranks, output_shapes),
            (state_count, state_ranks, state_shapes),
        ];
        give_shapes(symbol.get()?, &keys, &ragged(&lengths, &starts, count)?, groups)?;
        is_complete.set(1)
    })
}

type TypeGroup = (Out<c_uint>, Out<List<c_int>>);

#[track_caller]
fn give_codes(types: &[&Option<DType>], (count, codes): &TypeGroup) -> Result<()> {
    count.set_count(types.len()).and(codes.set(lend(types.iter().map(|dtype| dtype.map_or(-1, DType::code)).collect())))
}

fn give_types(symbol: &Symbol, keys: &List<Text>, given: &[c_int], groups: [TypeGroup; 3]) -> Result<bool> {
    let graph = Graph::composed(symbol)?;
    let given = placed(&graph, keys, given.to_vec())?.into_iter().filter(|&(_, code)| code != -1);
    let table = infer_types(&graph, &given.map(|(at, code)| Ok((at, dtype_of(code)?))).collect::<Result<Vec<_>>>()?)?;
    let types = in_groups(&graph, &table);
    give_codes(&types[0], &groups[0])?;
    give_codes(&types[1], &groups[1])?;
    give_codes(&types[2], &groups[2])?;
    Ok(table.iter().flatten().all(Option::is_some))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolInferType(
    symbol: Handle<Symbol>,
    count: c_uint,
    keys: List<Text>,
    codes: List<c_int>,
    argument_count: Out<c_uint>,
    argument_types: Out<List<c_int>>,
    output_count: Out<c_uint>,
    output_types: Out<List<c_int>>,
    state_count: Out<c_uint>,
    state_types: Out<List<c_int>>,
    is_complete: Out<c_int>,
) -> Status {
    guard(|| {
        let groups = [(argument_count, argument_types), (output_count, output_types), (state_count, state_types)];
        let known = give_types(symbol.get()?, &keys, codes.items(count)?, groups)?;
        is_complete.set(known.into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolInferTypePartial(
    symbol: Handle<Symbol>,
    count: c_uint,
    keys: List<Text>,
    codes: List<c_int>,
    argument_count: Out<c_uint>,
    argument_types: Out<List<c_int>>,
    output_count: Out<c_uint>,
    output_types: Out<List<c_int>>,
    state_count: Out<c_uint>,
    state_types: Out<List<c_int>>,
    is_complete: Out<c_int>,
) -> Status {
    guard(|| {
        let groups = [(argument_count, argument_types), (output_count, output_types), (state_count, state_types)];
        give_types(symbol.get()?, &keys, codes.items(count)?, groups)?;
        is_complete.set(1)
    })
}
