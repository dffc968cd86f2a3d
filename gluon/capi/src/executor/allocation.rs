//! Makes the arrays of an executor from the shapes of some of them, and takes over those that it is to share.

use std::collections::BTreeMap;
use std::sync::Arc;

use mxrs_base::{Result, bail, ensure};
use mxrs_graph::GradReq;
use mxrs_storage::{DType, Spec, StorageType};

use super::passes::{Bound, Executor};
use crate::device::Device;
use crate::runner::Runner;
use crate::sparse::stype_of;
use crate::symbol::{Graph, Partial, Symbol, infer_shapes, settle_types};
use crate::tensor::Value;

/// What `simple_bind` is told, by the variables' names.
pub struct Request<'a> {
    pub device: Device,
    /// By the name of the group.
    pub groups: BTreeMap<&'a str, Device>,
    pub shapes: BTreeMap<&'a str, Partial>,
    pub types: BTreeMap<&'a str, DType>,
    pub stypes: BTreeMap<&'a str, StorageType>,
    /// For each argument, in their order.
    pub grad_reqs: Vec<GradReq>,
}

/// The arrays that other executors have, as the buckets of a module share them.
pub struct Sharing<'a> {
    pub executor: Option<&'a Executor>,
    /// The arguments that are its own arrays. The states always are.
    pub weights: Vec<&'a str>,
    /// Memory for the other arguments. It gets what is newly made.
    pub buffers: Option<BTreeMap<String, Value>>,
}

fn by_place<T: Clone>(graph: &Graph, named: &BTreeMap<&str, T>) -> Vec<(usize, T)> {
    graph.variables.iter().filter_map(|&at| Some((at, named.get(graph.name(at))?.clone()))).collect()
}

/// The variables' shapes and data types.
fn specs(graph: &Graph, shapes: &BTreeMap<&str, Partial>, types: &[(usize, DType)]) -> Result<Vec<Spec>> {
    let types = settle_types(graph, types)?;
    let shapes = infer_shapes(graph, &by_place(graph, shapes), &types)?;
    let spec = |&at: &usize| match shapes[at][0].complete() {
        Some(shape) => Ok(Spec::new(shape, types[at][0])?),
        None => bail!(
            "the shape of {:?} does not follow from those that were given; it is {}",
            graph.name(at),
            shapes[at][0]
        ),
    };
    graph.variables.iter().map(spec).collect()
}

/// The start of a dense array's memory, if that is large enough.
fn carved_from(value: &Value, spec: &Spec) -> Result<Option<Value>> {
    if value.spec() == spec {
        return value.detached().map(Some);
    }
    let (size, fits) = (value.spec().size(), value.spec().dtype() == spec.dtype() && value.sparse.is_none());
    let carve = || {
        Ok(Value {
            device: value.device,
            ..value.memory()?.reshape([size])?.slice(0..spec.size())?.reshape(spec.shape())?.into()
        })
    };
    (fits && size >= spec.size()).then(carve).transpose()
}

impl Sharing<'_> {
    fn array(&mut self, key: String, spec: &Spec, device: Device, stype: StorageType) -> Result<Value> {
        let old = self.buffers.as_ref().and_then(|buffers| buffers.get(&key)).filter(|old| old.stype() == stype);
        if let Some(carved) = old.map(|old| carved_from(old, spec)).transpose()?.flatten() {
            return Ok(carved);
        }
        let new = Value::zeros(spec.shape(), spec.dtype(), device, stype)?;
        self.buffers.as_mut().map(|buffers| buffers.insert(key, new.clone()));
        Ok(new)
    }
}

/// The device of a node's group. A variable without a group goes with the first node that reads it.
fn device_of(graph: &Graph, at: usize, request: &Request<'_>) -> Device {
    let readers = graph.nodes.iter().filter(|placed| !request.groups.is_empty() && placed.inputs.contains(&[at, 0]));
    let mut groups =
        [&graph.nodes[at]].into_iter().chain(readers).filter_map(|placed| placed.body.attributes.text("ctx_group"));
    groups.next().and_then(|group| request.groups.get(group).copied()).unwrap_or(request.device)
}

/// The gradient of a weight that only sparse products or look-ups read is row-sparse.
fn gradient_type(graph: &Graph, at: usize, stypes: &[StorageType]) -> StorageType {
    let is_sparse = |placed: &&crate::symbol::Placed| {
        let data_is_csr = graph
            .variables
            .iter()
            .zip(stypes)
            .any(|(&data, &stype)| placed.inputs[0] == [data, 0] && stype == StorageType::Csr);
        placed.inputs.get(1) == Some(&[at, 0])
            && match placed.body.kind() {
                "Embedding" => placed.body.attributes.or("sparse_grad", false).unwrap_or(false),
                "dot" => data_is_csr && !placed.body.attributes.or("transpose_a", false).unwrap_or(false),
                kind => kind == "_contrib_SparseEmbedding",
            }
    };
    let readers: Vec<_> = graph.nodes.iter().filter(|placed| placed.inputs.contains(&[at, 0])).collect();
    if !readers.is_empty() && readers.iter().all(is_sparse) { StorageType::RowSparse } else { StorageType::Dense }
}

impl Executor {
    pub fn allocate(symbol: &Symbol, request: &Request<'_>, sharing: &mut Sharing<'_>) -> Result<Self> {
        let runner = Arc::new(Runner::new(symbol, true)?);
        let graph = &runner.graph;
        let specs = specs(graph, &request.shapes, &by_place(graph, &request.types))?;
        let stype = |&at: &usize| match request.stypes.get(graph.name(at)) {
            Some(&stype) => Ok(stype),
            None => stype_of(graph.nodes[at].body.attributes.or("__storage_type__", 0)?.max(0)),
        };
        let stypes: Vec<_> = graph.variables.iter().map(stype).collect::<Result<_>>()?;
        let (mut grad_reqs, mut bound) = (request.grad_reqs.iter().copied(), Vec::new());
        for ((&at, spec), &stype) in graph.variables.iter().zip(&specs).zip(&stypes) {
            let (name, is_state, device) = (graph.name(at), graph.nodes[at].is_state, device_of(graph, at, request));
            let grad_req = if is_state { None } else { grad_reqs.next().filter(|&req| req != GradReq::Null) };
            let is_own = is_state || sharing.weights.contains(&name);
            let shared = sharing.executor.filter(|_| is_own).and_then(|it| it.bound_to(name));
            let value = match shared {
                Some(Bound { value, .. }) if value.spec() == spec => value.clone(),
                Some(Bound { value, .. }) => {
                    bail!("{name:?} must be {spec}, but the shared executor's is {}", value.spec())
                }
                None if is_own => Value::zeros(spec.shape(), spec.dtype(), device, stype)?,
                None => sharing.array(name.into(), spec, device, stype)?,
            };
            let mut gradient = || match shared.and_then(|shared| shared.gradient.as_ref()) {
                Some((gradient, _)) => Ok(gradient.clone()),
                None if is_own => Value::zeros(spec.shape(), spec.dtype(), device, gradient_type(graph, at, &stypes)),
                None => sharing.array(format!("grad of {name}"), spec, device, gradient_type(graph, at, &stypes)),
            };
            bound.push(Bound {
                value,
                gradient: grad_req.map(|req| gradient().map(|gradient| (gradient, req))).transpose()?,
            });
        }
        Self::new(symbol, runner, request.device, bound)
    }

    fn bound_to(&self, name: &str) -> Option<&Bound> {
        let graph = &self.runner.graph;
        graph.variables.iter().position(|&at| graph.name(at) == name).map(|index| &self.bound[index])
    }

    /// One for other shapes, which uses this one's memory where that is large enough, and its plans.
    pub fn reshaped(&self, shapes: &BTreeMap<&str, Partial>, may_change_others: bool, may_grow: bool) -> Result<Self> {
        let graph = &self.runner.graph;
        let types: Vec<_> =
            graph.variables.iter().zip(&self.bound).map(|(&at, old)| (at, old.value.spec().dtype())).collect();
        let rebound = |((&at, old), spec): ((&usize, &Bound), Spec)| {
            let (name, was) = (graph.name(at), old.value.spec());
            let is_allowed = may_change_others || shapes.contains_key(name) || *was == spec;
            ensure!(is_allowed, "{name:?} would change from {was} to {spec}; set partial_shaping=True to allow that");
            let fitted = |old: &Value| match carved_from(old, &spec)? {
                Some(carved) => Ok(carved),
                None if may_grow => Value::zeros(spec.shape(), spec.dtype(), old.device, old.stype()),
                None => bail!("{name:?} would grow from {was} to {spec}; set allow_up_sizing=True to allow that"),
            };
            let gradient =
                old.gradient.as_ref().map(|(gradient, req)| fitted(gradient).map(|gradient| (gradient, *req)));
            Ok(Bound { value: fitted(&old.value)?, gradient: gradient.transpose()? })
        };
        let bound = graph.variables.iter().zip(&self.bound).zip(specs(graph, shapes, &types)?).map(rebound);
        Self::new(&self.symbol, self.runner.clone(), self.device, bound.collect::<Result<_>>()?)
    }
}
