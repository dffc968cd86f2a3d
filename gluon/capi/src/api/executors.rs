//! Binding symbols, and running what is bound.

use std::collections::BTreeMap;
use std::sync::Arc;

use mxrs_graph::GradReq;

use super::prelude::*;
use crate::executor::{Bound, Executor, Request, Sharing};
use crate::runner::{Monitor, Runner};
use crate::sparse::stype_of;
use crate::symbol::{Graph, Partial};

/// Each name with what `read` makes of the item in its place.
fn named<S, T>(
    names: &List<Text>,
    items: impl IntoIterator<Item = S, IntoIter: ExactSizeIterator>,
    read: impl Fn(S) -> Result<T>,
) -> Result<BTreeMap<&str, T>> {
    let items = items.into_iter();
    names.texts(items.len())?.into_iter().zip(items).map(|(name, item)| Ok((name, read(item)?))).collect()
}

/// The arguments, their gradients and the states, each with its count but for the gradients.
fn give_arrays(
    executor: &Executor,
    counts: [Out<c_uint>; 2],
    [arguments, gradients, states]: [Out<Tensors>; 3],
) -> Result<()> {
    let graph = &executor.runner.graph;
    let (of_states, of_arguments): (Vec<_>, Vec<_>) =
        executor.bound.iter().zip(&graph.variables).partition(|(_, at)| graph.nodes[**at].is_state);
    counts[0].set_count(of_arguments.len()).and(counts[1].set_count(of_states.len()))?;
    arguments.set(lend_tensors(of_arguments.iter().map(|(bound, _)| bound.value.clone())))?;
    gradients.set(lend_tensors(
        of_arguments.iter().map(|(bound, _)| bound.gradient.as_ref().map(|(gradient, _)| gradient.clone())),
    ))?;
    states.set(lend_tensors(of_states.iter().map(|(bound, _)| bound.value.clone())))
}

/// The graph runs on its own device, so the groups' devices say only where the caller has put its arrays.
#[unsafe(no_mangle)]
extern "C" fn MXExecutorBindEX(
    symbol: Handle<Symbol>,
    kind: c_int,
    id: c_int,
    _group_count: c_uint,
    _groups: Opaque,
    _group_kinds: Opaque,
    _group_ids: Opaque,
    count: c_uint,
    arguments: Tensors,
    gradients: Tensors,
    requests: List<c_uint>,
    state_count: c_uint,
    states: Tensors,
    _shared: Opaque,
    out: Out<Handle<Executor>>,
) -> Status {
    guard(|| {
        let runner = Runner::new(symbol.get()?, true)?;
        let (graph, given) = (&runner.graph, [count as usize, state_count as usize]);
        let needed = [graph.arguments().len(), graph.states().len()];
        ensure!(given == needed, "the symbol has {needed:?} arguments and states, but was given {given:?}");
        let argument = |((value, gradient), &request): ((Value, &Handle<Tensor>), &c_uint)| {
            let request = Some(grad_req_of(request)?).filter(|&request| request != GradReq::Null);
            Ok(Bound { value, gradient: gradient.optional().map(Tensor::value).zip(request) })
        };
        let mut arguments = values(&arguments, count)?
            .into_iter()
            .zip(gradients.items(count)?)
            .zip(requests.items(count)?)
            .map(argument);
        let mut states = values(&states, state_count)?.into_iter().map(|value| Ok(Bound { value, gradient: None }));
        let bound = graph
            .variables
            .iter()
            .filter_map(|&at| if graph.nodes[at].is_state { states.next() } else { arguments.next() });
        let bound = bound.collect::<Result<_>>()?;
        out.give(Executor::new(symbol.get()?, runner.into(), Device::new(kind, id)?, bound)?)
    })
}

/// One request for all the arguments, one for each in their order, or some by name.
fn grad_reqs(symbol: &Symbol, count: c_uint, names: &List<Text>, requests: &List<Text>) -> Result<Vec<GradReq>> {
    let parse = |text: &str| match text {
        "null" => Ok(GradReq::Null),
        "write" => Ok(GradReq::Write),
        "add" => Ok(GradReq::Add),
        _ => bail!("grad_req must be null, write or add, not {text:?}"),
    };
    let (graph, texts) = (Graph::of(symbol), requests.texts(if requests.is_null() { 0 } else { count.max(1) })?);
    let (arguments, by_name) =
        (graph.arguments(), if names.is_null() { None } else { Some(named(names, &texts, |it| Ok(*it))?) });
    ensure!(
        by_name.is_some() || count == 0 || texts.len() == arguments.len(),
        "a list of grad_req needs one for each argument"
    );
    let text = |(index, at): (usize, usize)| match &by_name {
        Some(by_name) => by_name.get(graph.name(at)).copied(),
        None => texts.get(if count == 0 { 0 } else { index }).copied(),
    };
    arguments.into_iter().enumerate().map(|argument| parse(text(argument).unwrap_or("null"))).collect()
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorSimpleBindEx(
    symbol: Handle<Symbol>,
    kind: c_int,
    id: c_int,
    group_count: c_uint,
    groups: List<Text>,
    group_kinds: List<c_int>,
    group_ids: List<c_int>,
    request_count: c_uint,
    request_names: List<Text>,
    requests: List<Text>,
    shape_count: c_uint,
    shape_names: List<Text>,
    lengths: List<c_int>,
    starts: List<c_uint>,
    type_count: c_uint,
    type_names: List<Text>,
    types: List<c_int>,
    stype_count: c_uint,
    stype_names: List<Text>,
    stypes: List<c_int>,
    weight_count: c_uint,
    weights: List<Text>,
    buffer_count: Out<c_int>,
    buffer_names: List<Text>,
    buffers: Tensors,
    new_buffer_names: Out<List<Text>>,
    new_buffers: Out<Tensors>,
    count: Out<c_uint>,
    arguments: Out<Tensors>,
    gradients: Out<Tensors>,
    state_count: Out<c_uint>,
    states: Out<Tensors>,
    shared: Handle<Executor>,
    out: Out<Handle<Executor>>,
) -> Status {
    guard(|| {
        let devices = group_kinds.items(group_count)?.iter().zip(group_ids.items(group_count)?);
        let request = Request {
            device: Device::new(kind, id)?,
            groups: named(&groups, devices, |(&kind, &id)| Device::new(kind, id))?,
            shapes: named(&shape_names, ragged(&lengths, &starts, shape_count)?, |lengths| {
                Ok(Partial::from_codes(lengths))
            })?,
            types: named(&type_names, types.items(type_count)?, |&code| dtype_of(code))?,
            stypes: named(&stype_names, stypes.items(stype_count)?, |&code| stype_of(code))?,
            grad_reqs: grad_reqs(symbol.get()?, request_count, &request_names, &requests)?,
        };
        let old = |count| {
            Ok::<_, Error>(
                buffer_names.texts(count)?.into_iter().map(str::to_owned).zip(values(&buffers, count)?).collect(),
            )
        };
        let buffers = Some(buffer_count.given()?).filter(|&count| count >= 0).map(old).transpose()?;
        let mut sharing = Sharing { executor: shared.optional(), weights: weights.texts(weight_count)?, buffers };
        let executor = Executor::allocate(symbol.get()?, &request, &mut sharing)?;
        if let Some(buffers) = sharing.buffers {
            buffer_count.set_count(buffers.len()).and(new_buffer_names.set(lend_texts(buffers.keys())))?;
            new_buffers.set(lend_tensors(buffers.into_values()))?;
        }
        give_arrays(&executor, [count, state_count], [arguments, gradients, states])?;
        out.give(executor)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorReshapeEx(
    may_change_others: c_int,
    may_grow: c_int,
    _kind: c_int,
    _id: c_int,
    _group_count: c_uint,
    _groups: Opaque,
    _group_kinds: Opaque,
    _group_ids: Opaque,
    shape_count: c_uint,
    shape_names: List<Text>,
    lengths: List<c_int>,
    starts: List<c_uint>,
    count: Out<c_uint>,
    arguments: Out<Tensors>,
    gradients: Out<Tensors>,
    state_count: Out<c_uint>,
    states: Out<Tensors>,
    old: Handle<Executor>,
    out: Out<Handle<Executor>>,
) -> Status {
    guard(|| {
        let shapes =
            named(&shape_names, ragged(&lengths, &starts, shape_count)?, |lengths| Ok(Partial::from_codes(lengths)))?;
        let executor = old.get()?.reshaped(&shapes, may_change_others != 0, may_grow != 0)?;
        give_arrays(&executor, [count, state_count], [arguments, gradients, states])?;
        out.give(executor)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorFree(executor: Owned<Executor>) -> Status {
    guard(|| executor.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorForward(executor: Handle<Executor>, training: c_int) -> Status {
    guard(|| executor.get()?.forward(training != 0))
}

/// The pass differentiates what ran, so it has no use for a mode.
#[unsafe(no_mangle)]
extern "C" fn MXExecutorBackwardEx(
    executor: Handle<Executor>,
    count: c_uint,
    heads: Tensors,
    _training: c_int,
) -> Status {
    guard(|| executor.get()?.backward(&values(&heads, count)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorOutputs(executor: Handle<Executor>, count: Out<c_uint>, out: Out<Tensors>) -> Status {
    guard(|| {
        let outputs = executor.get()?.outputs();
        count.set_count(outputs.len()).and(out.set(lend_tensors(outputs)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorPrint(executor: Handle<Executor>, text: Out<Text>) -> Status {
    guard(|| text.set(lend_text(&executor.get()?.describe())))
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorGetOptimizedSymbol(executor: Handle<Executor>, out: Out<Handle<Symbol>>) -> Status {
    guard(|| out.give(executor.get()?.symbol.clone()))
}

type Callback = extern "C" fn(Text, Handle<Tensor>, Opaque);

#[unsafe(no_mangle)]
extern "C" fn MXExecutorSetMonitorCallbackEX(
    executor: Handle<Executor>,
    callback: Option<Callback>,
    state: Opaque,
    with_inputs: bool,
) -> Status {
    guard(|| {
        let monitor = |callback: Callback| Monitor {
            show: Arc::new(move |name, _, array| callback(lend_text(name), Handle::new(array.clone().into()), state)),
            with_inputs,
            names_variables: true,
        };
        executor.get().map(|executor| executor.runner.set_monitor(callback.map(monitor)))
    })
}
